//! What a run has seen and been told that bears on approval.

use std::sync::Arc;

use super::Round;
use crate::{Definition, Outcome, Pending};

#[derive(Clone, Debug, Default)]
pub(crate) struct Trust {
    /// The first untrusted text from each root, and from outside any.
    sources: Vec<Source>,
    /// Tools whose latest call has an unknown outcome.
    in_doubt: Vec<String>,
    /// The questions that a person answered with "always".
    standing: Vec<Arc<Pending>>,
}

#[derive(Clone, Debug)]
struct Source {
    root: Option<Arc<str>>,
    description: String,
}

impl Trust {
    /// Names the untrusted text that could have steered a call of this tool.
    pub fn untrusted_source(&self, tool: &Definition) -> Option<&str> {
        let harmless =
            |source: &Source| source.root.is_some() && source.root == tool.root && !tool.outbound;
        self.sources.iter().find(|source| !harmless(source)).map(|s| s.description.as_str())
    }

    pub fn is_untrusted(&self) -> bool {
        !self.sources.is_empty()
    }

    pub fn doubts(&self, tool: &str) -> bool {
        self.in_doubt.iter().any(|name| name == tool)
    }

    /// The question about this tool that was last answered with "always".
    pub fn standing_approval(&self, tool: &str) -> Option<&Pending> {
        self.standing.iter().rfind(|asked| asked.name == tool).map(|asked| &**asked)
    }

    pub(super) fn distrust(&mut self, root: Option<&Arc<str>>, describe: impl FnOnce() -> String) {
        if self.sources.iter().all(|source| source.root.as_ref() != root) {
            self.sources.push(Source { root: root.cloned(), description: describe() });
        }
    }

    pub(super) fn always_approve(&mut self, asked: Arc<Pending>) {
        self.standing.push(asked);
    }

    pub(super) fn learn_from(&mut self, round: &Round) {
        for (id, call, slot) in round.calls() {
            if slot.untrusted {
                let describe = || format!("the result of call {id} (`{}`)", call.name);
                self.distrust(slot.root.as_ref(), describe);
            }
            // A doubt lasts the whole round, so that approving one call does not let its twin run.
            match slot.result().map(|result| result.outcome) {
                Some(Outcome::Unknown) => self.in_doubt.push(call.name.clone()),
                Some(Outcome::Succeeded) => self.in_doubt.retain(|name| *name != call.name),
                _ => {}
            }
        }
    }
}
