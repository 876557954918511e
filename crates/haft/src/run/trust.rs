//! What a run has seen and been told that bears on approval.

use std::sync::Arc;

use super::{Doubts, Round};
use crate::Pending;

#[derive(Clone, Debug, Default)]
pub(crate) struct Trust {
    /// Names the first untrusted text that the model saw.
    untrusted_source: Option<String>,
    pub doubts: Doubts,
    /// The questions that a person answered with "always".
    standing: Vec<Arc<Pending>>,
}

impl Trust {
    pub fn untrusted_source(&self) -> Option<&str> {
        self.untrusted_source.as_deref()
    }

    pub fn is_untrusted(&self) -> bool {
        self.untrusted_source.is_some()
    }

    /// The question about this tool that was last answered with "always".
    pub fn standing_approval(&self, tool: &str) -> Option<&Pending> {
        self.standing.iter().rfind(|asked| asked.name == tool).map(|asked| &**asked)
    }

    pub(super) fn distrust(&mut self, describe: impl FnOnce() -> String) {
        if self.untrusted_source.is_none() {
            self.untrusted_source = Some(describe());
            // They were given to a model that nobody else could steer.
            self.standing.clear();
        }
    }

    pub(super) fn always_approve(&mut self, asked: Arc<Pending>) {
        self.standing.push(asked);
    }

    pub(super) fn learn_from(&mut self, round: &Round) {
        for (id, call, slot) in round.calls() {
            if slot.untrusted {
                self.distrust(|| format!("the result of call {id} (`{}`)", call.name));
            }
        }
    }
}
