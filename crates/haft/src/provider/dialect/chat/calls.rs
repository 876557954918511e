//! Chat Completions: puts calls together from their fragments.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::provider::{
    arguments::{Arguments, value_of, without_drafts},
    assembly::{Assembly, MAX_CALLS, Replay},
    dialect::{Decoded, Text, parse},
    failure::Failure,
    json::Json,
};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Fragment<'a> {
    index: Option<i64>,
    id: Text<'a>,
    #[serde(borrow)]
    function: Option<Function<'a>>,
    /// A free-text tool's call. Haft offers none, so the model will be told that.
    custom: Option<Function<'a>>,
    extra_content: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Function<'a> {
    name: Text<'a>,
    /// A string of JSON or, from some servers, the JSON itself.
    #[serde(borrow)]
    arguments: Option<&'a RawValue>,
}

impl Function<'_> {
    /// Some servers fill every field that they do not use with empty strings.
    pub fn is_blank(&self) -> bool {
        self.name.is_empty() && self.arguments.is_none_or(|arguments| arguments.get() == r#""""#)
    }
}

impl<'a> From<Function<'a>> for Fragment<'a> {
    fn from(function: Function<'a>) -> Self {
        Self { function: Some(function), ..Self::default() }
    }
}

#[derive(Default)]
pub struct Calls {
    slots: Vec<Slot>,
    /// What the assembly has of the first slots.
    reported: Vec<Reported>,
}

/// The fragments that belong together by their labels. That is one call, unless the server labels
/// several alike.
#[derive(Default)]
struct Slot {
    index: Option<i64>,
    id: String,
    name: String,
    /// How many fragments have had the name.
    times_named: usize,
    arguments: Arguments,
    extra_content: Option<Box<RawValue>>,
}

struct Reported {
    id: String,
    name: String,
    arguments: String,
    replay: Replay,
}

impl Calls {
    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// Takes a fragment of a stream or, if `whole`, a call of a finished message.
    pub fn push(&mut self, fragment: Fragment, whole: bool, out: &mut Assembly) -> Decoded {
        let Fragment { index, id, function, custom, extra_content } = fragment;
        let Function { name, arguments } = function.or(custom).unwrap_or_default();
        let arguments: Cow<str> = match arguments.map(RawValue::get) {
            Some(string) if string.starts_with('"') => parse::<Text>(string)?.0,
            other => other.unwrap_or_default().into(),
        };
        let continued = if whole { None } else { self.continued(index, &id, &name, &arguments) };
        let at = continued.unwrap_or(self.slots.len());
        if at == MAX_CALLS {
            return Err(Failure::too_large(format_args!("{MAX_CALLS} calls")).into());
        }
        if continued.is_none() {
            let index = if whole { Some(at as i64) } else { index };
            self.slots.push(Slot { index, ..Slot::default() });
        }
        let slot = &mut self.slots[at];
        slot.label(&id, &name);
        if let Some(extra) = extra_content {
            slot.extra_content = Some(extra.to_owned());
        }
        slot.arguments.push(&arguments);

        while !whole
            && let Some(slot) = self.slots.get(self.reported.len())
            && slot.arguments.is_closed()
            && !slot.name.is_empty()
        {
            self.reported.push(slot.report(slot.arguments.as_sent().to_owned(), out));
        }
        Ok(())
    }

    /// The slot that a fragment belongs to. Servers omit the index, reuse it, repeat the id and
    /// change it.
    fn continued(
        &self,
        index: Option<i64>,
        id: &str,
        name: &str,
        arguments: &str,
    ) -> Option<usize> {
        let by_id = || self.slots.iter().rposition(|slot| !id.is_empty() && slot.id == id);
        let at = match index {
            Some(_) => self.slots.iter().rposition(|slot| slot.index == index),
            None => by_id().or(self.slots.len().checked_sub(1)),
        };
        let Some(at) = at else { return by_id().filter(|_| name.is_empty()) };
        let slot = &self.slots[at];
        let differs = |kept: &str, new: &str| !kept.is_empty() && !new.is_empty() && kept != new;
        if differs(&slot.id, id)
            && let Some(owner) = by_id().filter(|at| !differs(&self.slots[*at].name, name))
        {
            return Some(owner);
        }
        let is_new = match (differs(&slot.id, id), differs(&slot.name, name)) {
            // The name may come in pieces, before the arguments.
            (false, true) => slot.id.is_empty() || !slot.arguments.is_blank(),
            (true, true) => true,
            (true, false) => {
                !name.is_empty()
                    && (slot.arguments.is_closed()
                        || arguments.is_empty() && slot.arguments.is_blank())
            }
            (false, false) => false,
        };
        (!is_new).then_some(at)
    }

    /// Settles the calls, and writes them as items of `tool_calls`.
    pub fn finish(&mut self, native: &mut Json, out: &mut Assembly) {
        let mut calls: Vec<(&Slot, String)> = Vec::new();
        for slot in &self.slots {
            for arguments in slot.calls() {
                let mut earlier =
                    calls.iter().filter(|(earlier, _)| slot.may_repeat(earlier)).peekable();
                let value = earlier.peek().map(|_| value_of(&arguments));
                if !earlier.any(|(_, earlier)| Some(value_of(earlier)) == value) {
                    calls.push((slot, arguments));
                }
            }
        }
        let still_holds = |((slot, arguments), reported): &(&(&Slot, String), &Reported)| {
            reported.name == slot.name && reported.arguments == *arguments
        };
        let kept = calls.iter().zip(&self.reported).take_while(still_holds).count();
        self.reported.truncate(kept);
        out.keep_calls(kept);

        let mut reported = self.reported.drain(..);
        for (slot, arguments) in calls {
            let call = reported.next().unwrap_or_else(|| slot.report(arguments, out));
            let extra_content = slot.extra_content.as_deref().map(RawValue::get);
            let arguments = call.replay.or(&call.arguments);
            super::write_call(native, &call.id, &call.name, arguments, extra_content);
        }
    }
}

impl Slot {
    fn label(&mut self, id: &str, name: &str) {
        if self.id.is_empty() {
            self.id.push_str(id);
        }
        if name.starts_with(&self.name) && !name.is_empty() {
            name.clone_into(&mut self.name);
            self.times_named += 1;
        } else if self.arguments.is_blank() {
            self.name.push_str(name);
        }
    }

    /// The arguments of each call that it holds.
    fn calls(&self) -> Vec<String> {
        let mut versions = self.arguments.versions();
        if !self.id.is_empty() || self.times_named < versions.len() {
            versions = without_drafts(versions);
        }
        if versions.len() > self.times_named.max(1) {
            return vec![self.arguments.as_sent().to_owned()];
        }
        versions
    }

    /// Whether nothing but the arguments could tell it from an earlier one.
    fn may_repeat(&self, earlier: &Self) -> bool {
        let is_unlabelled = self.id.is_empty() && self.index.is_none();
        let shares_id = !self.id.is_empty() && self.id == earlier.id;
        !std::ptr::eq(self, earlier) && self.name == earlier.name && (is_unlabelled || shares_id)
    }

    fn report(&self, arguments: String, out: &mut Assembly) -> Reported {
        let id = out.unique_id(&self.id);
        let replay = out.call(id.clone(), &self.name, &arguments);
        Reported { id, name: self.name.clone(), arguments, replay }
    }
}
