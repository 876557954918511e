//! What a run has seen and been told that bears on approval.

use std::sync::Arc;

use super::{Doubts, Round};
use crate::Pending;

#[derive(Clone, Debug, Default)]
pub(crate) struct Trust {
    /// Names the first untrusted text that the model saw.
    untrusted_source: Option<String>,
    /// Names the first private data that it saw.
    private_source: Option<String>,
    pub doubts: Doubts,
    standing: Vec<Standing>,
}

/// A question that a person answered with "always".
#[derive(Clone, Debug)]
pub(crate) struct Standing {
    pub asked: Arc<Pending>,
    /// Whether that was only for its destinations.
    pub is_limited: bool,
}

impl Trust {
    pub fn untrusted_source(&self) -> Option<&str> {
        self.untrusted_source.as_deref()
    }

    pub fn is_untrusted(&self) -> bool {
        self.untrusted_source.is_some()
    }

    /// The sources of untrusted text and of private data, once the model has seen both.
    pub fn exposure(&self) -> Option<(&str, &str)> {
        self.untrusted_source().zip(self.private_source.as_deref())
    }

    pub fn standing_approvals(&self, tool: &str) -> impl Iterator<Item = &Standing> {
        self.standing.iter().filter(move |standing| standing.asked.name == tool)
    }

    pub(super) fn note_private(&mut self, describe: impl FnOnce() -> String) {
        if self.private_source.is_none() {
            self.private_source = Some(describe());
            // They were given when there was nothing to carry out.
            if self.is_untrusted() {
                self.standing.retain(|standing| standing.asked.tool["outbound"] == false);
            }
        }
    }

    pub(super) fn distrust(&mut self, describe: impl FnOnce() -> String) {
        if self.untrusted_source.is_none() {
            self.untrusted_source = Some(describe());
            // They were given to a model that nobody else could steer.
            self.standing.clear();
        }
    }

    pub(super) fn always_approve(&mut self, asked: Arc<Pending>, is_limited: bool) {
        self.standing.push(Standing { asked, is_limited });
    }

    pub(super) fn learn_from(&mut self, round: &Round) {
        for (id, call, slot) in round.calls() {
            let describe = || format!("the result of call {id} (`{}`)", call.name);
            if slot.untrusted {
                self.distrust(describe);
            }
            if slot.private {
                self.note_private(describe);
            }
        }
    }
}
