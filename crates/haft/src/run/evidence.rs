//! What rules know of a run: the user's words, the values that tools vouch for, and each rule's uses.
//!
//! All of it follows from the records. They are read once, and only if a toolbox has rules.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;

use super::{Entry, Record, Run};
use crate::{
    CallId, Content, Rule,
    text::phrases::{comparable, fold_case, has_phrase},
};

/// A longer value is no name, address or link.
const MAX_VALUE_BYTES: usize = 2048;
/// For each source. Past this its values are forgotten, which can only cost a question.
const MAX_VALUES: usize = 250_000;

/// What [rules](Rule) have learned. A run keeps its own. Where each call is a run of its own, as
/// in a server, keep one of these for each caller, and give it to [`Run::with_evidence`].
#[derive(Clone, Debug, Default)]
pub struct Evidence(Arc<Mutex<Known>>);

#[derive(Clone, Debug, Default)]
pub(crate) struct Known {
    /// The user's prompts, in folded case.
    prompts: HashSet<String>,
    /// By source, such as `find_contact.email`.
    values: HashMap<Arc<str>, HashSet<String>>,
    /// By rule, the calls that it has allowed in this turn.
    uses: HashMap<Arc<str>, HashSet<(Arc<str>, CallId)>>,
}

/// A run's evidence, and how far it has read.
#[derive(Debug, Default)]
pub(super) struct Reader {
    state: Mutex<ReaderState>,
    shared: Option<Evidence>,
}

#[derive(Clone, Debug, Default)]
struct ReaderState {
    own: Known,
    position: usize,
    sources: Option<Arc<[Arc<str>]>>,
}

impl Clone for Reader {
    fn clone(&self) -> Self {
        Self { state: Mutex::new(self.state.lock().clone()), shared: self.shared.clone() }
    }
}

impl Reader {
    /// For when the records have been dropped.
    pub fn restart(&mut self) {
        self.state.get_mut().position = 0;
    }
}

impl Evidence {
    /// Lets each rule allow its number of calls again.
    pub fn begin_turn(&self) {
        self.0.lock().uses.clear();
    }
}

impl Run {
    /// Has a new run share what rules know with its caller's other runs. That is not stored.
    #[must_use]
    pub fn with_evidence(mut self, evidence: &Evidence) -> Self {
        self.evidence.shared = Some(evidence.clone());
        self
    }

    /// Calls `consult` with all that the records say, of these sources.
    pub(crate) fn consult_evidence<T>(
        &self,
        sources: &Arc<[Arc<str>]>,
        consult: impl FnOnce(&mut Known) -> T,
    ) -> T {
        let mut state = self.evidence.state.lock();
        if !state.sources.as_ref().is_some_and(|known| Arc::ptr_eq(known, sources)) {
            state.sources = Some(sources.clone());
            state.position = 0;
        }
        let unread = std::mem::replace(&mut state.position, self.entries.len())..self.entries.len();
        let mut known = match &self.evidence.shared {
            Some(shared) => MutexGuard::map(shared.0.lock(), |known| known),
            None => MutexGuard::map(state, |state| &mut state.own),
        };
        for position in unread {
            self.read_entry(position, sources, &mut known);
        }
        consult(&mut known)
    }

    fn read_entry(&self, position: usize, sources: &[Arc<str>], known: &mut Known) {
        match &self.entries[position].record {
            Record::Prompted(content) => {
                known.uses.clear();
                // Later pieces are attachments.
                let typed = content.iter().find_map(Content::as_text);
                if let Some(typed) = typed.filter(|_| !self.is_marked_untrusted(position)) {
                    known.prompts.insert(fold_case(typed));
                }
            }
            // Runs that share their evidence count each use as they make it.
            Record::Ruled { call, rule } if self.evidence.shared.is_none() => {
                known.count_use(rule, &self.id, *call)
            }
            Record::Finished { call, result, execution } if !result.is_error() => {
                if let Some(call) = self.call(*call) {
                    let shown = result.content.iter().filter_map(Content::as_text);
                    for text in execution.uncut.as_deref().into_iter().chain(shown) {
                        known.add_result(&call.name, text, sources);
                    }
                }
            }
            _ => {}
        }
    }

    /// An application marks a prompt just before it gives it, or just after.
    fn is_marked_untrusted(&self, position: usize) -> bool {
        let is_mark = |entry: &&Entry| matches!(entry.record, Record::Distrusted(_));
        let passes_over =
            |entry: &&Entry| matches!(entry.record, Record::Prompted(_) | Record::SawPrivate(_));
        let before = self.entries[..position].iter().rfind(|entry| !passes_over(entry));
        let after = self.entries[position..].iter().find(|entry| !passes_over(entry));
        before.iter().chain(&after).any(is_mark)
    }
}

impl Known {
    /// Whether a [`comparable`] value came from this source.
    pub fn has(&self, source: &str, value: &str) -> bool {
        if source == Rule::PROMPT {
            return self.prompts.iter().any(|prompt| has_phrase(prompt, value));
        }
        self.values.get(source).is_some_and(|values| values.contains(value))
    }

    pub fn has_prompt(&self) -> bool {
        !self.prompts.is_empty()
    }

    /// How many calls other than this one the rule has allowed in this turn.
    pub fn other_uses(&self, rule: &str, run: &Arc<str>, call: CallId) -> usize {
        let Some(uses) = self.uses.get(rule) else { return 0 };
        uses.len() - usize::from(uses.contains(&(run.clone(), call)))
    }

    pub fn count_use(&mut self, rule: &Arc<str>, run: &Arc<str>, call: CallId) {
        self.uses.entry(rule.clone()).or_default().insert((run.clone(), call));
    }

    fn add_result(&mut self, tool: &str, text: &str, sources: &[Arc<str>]) {
        let wanted: Vec<_> = sources
            .iter()
            .filter_map(|source| Some((source, Rule::field_of(source, tool)?)))
            .collect();
        if wanted.is_empty() {
            return;
        }
        let value = serde_json::from_str(text).unwrap_or_else(|_| Value::from(text.trim()));
        for (source, field) in &wanted {
            let values = self.values.entry(Arc::clone(source)).or_default();
            if values.len() > MAX_VALUES {
                values.clear();
            }
            if field.is_empty() {
                add_members(&value, values);
            } else {
                add_fields(&value, field, values);
            }
        }
    }
}

fn add_fields(value: &Value, name: &str, values: &mut HashSet<String>) {
    match value {
        Value::Array(items) => {
            for item in items {
                add_fields(item, name, values);
            }
        }
        Value::Object(fields) => {
            for (key, field) in fields {
                if key == name {
                    add_members(field, values);
                }
                add_fields(field, name, values);
            }
        }
        _ => {}
    }
}

fn add_members(value: &Value, values: &mut HashSet<String>) {
    match value {
        Value::Array(items) => {
            for item in items {
                add_members(item, values);
            }
        }
        Value::String(text) if text.len() > MAX_VALUE_BYTES => {}
        value => values.extend(comparable_value(value)),
    }
}

/// The form in which [`Known::has`] takes a text, a number or a boolean.
pub(crate) fn comparable_value(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(comparable(text)),
        // Rust writes 10.0 as 10.
        Value::Number(number) if number.is_f64() => Some(number.as_f64()?.to_string()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}
