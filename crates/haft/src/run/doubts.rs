//! Writes whose outcome is unknown, until a person settles each.

use std::sync::Arc;

use super::{Round, Run};
use crate::{CallId, CallRef, Outcome, ToolCall};

/// Writes that may or may not have taken effect. The same call again needs approval, whatever
/// is allowed, and only that approval settles the doubt.
///
/// A run keeps its own. Where each call is a run of its own, as in a server, keep one of these
/// for each caller, and give it to [`Run::with_doubts`].
#[derive(Clone, Debug, Default)]
pub struct Doubts {
    open: Vec<Doubt>,
    /// The calls that a person has let this run repeat.
    settled: Vec<CallRef>,
}

#[derive(Clone, Debug)]
pub(crate) struct Doubt {
    pub place: CallRef,
    pub call: Arc<ToolCall>,
    /// Until a person has heard of it, any call of the tool may be a repeat in other words.
    pub holds_whole_tool: bool,
}

impl Doubts {
    /// Adds the doubts that a finished run has raised, and drops those that it has settled.
    pub fn learn_from(&mut self, run: &Run) {
        let theirs = &run.trust.doubts;
        self.open.retain(|doubt| !theirs.settled.contains(&doubt.place));
        let raised = theirs.open.iter().filter(|doubt| doubt.place.run == run.id);
        self.open.extend(raised.map(|doubt| Doubt { holds_whole_tool: false, ..doubt.clone() }));
    }

    pub(crate) fn about<'a>(&'a self, tool: &str) -> impl Iterator<Item = &'a Doubt> {
        self.open.iter().filter(move |doubt| doubt.call.name == tool)
    }

    /// Only at the end of a round, so that approving one call does not let its twin run.
    pub(super) fn close_round(&mut self, run: &Arc<str>, round: &Round) {
        for (id, call, slot) in round.calls() {
            let outcome = slot.result().map(|result| result.outcome);
            if !matches!(outcome, Some(Outcome::Succeeded | Outcome::Unknown)) {
                continue;
            }
            if let Some(approved) = slot.approved() {
                self.open.retain(|doubt| Some(&doubt.place) != approved.repeats.as_ref());
                self.settled.extend(approved.repeats.clone());
                for doubt in &mut self.open {
                    doubt.holds_whole_tool &= doubt.call.name != call.name;
                }
            }
            if outcome == Some(Outcome::Unknown) {
                self.raise(run, id, call);
            }
        }
    }

    pub(super) fn raise(&mut self, run: &Arc<str>, id: CallId, call: &Arc<ToolCall>) {
        let place = CallRef { run: run.clone(), call: id };
        self.open.push(Doubt { place, call: call.clone(), holds_whole_tool: true });
    }
}

impl Run {
    /// Gives a new run the doubts of its caller's earlier ones. They are not stored with it.
    #[must_use]
    pub fn with_doubts(mut self, doubts: &Doubts) -> Self {
        self.trust.doubts.open.extend(doubts.open.iter().cloned());
        self
    }

    /// Whether [`Doubts::learn_from`] would learn anything, were the run to end now.
    pub fn changes_doubts(&self) -> bool {
        let Doubts { open, settled } = &self.trust.doubts;
        self.round.iter().flat_map(Round::open_calls).any(|(.., slot)| slot.began)
            || open.iter().any(|doubt| doubt.place.run == self.id)
            || !settled.is_empty()
    }
}
