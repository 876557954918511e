//! Notices a model that makes the same call and gets the same result.

use std::hash::BuildHasher;

use foldhash::{HashMap, quality::FixedState};

use super::Round;
use crate::CallId;

#[derive(Clone, Debug, Default)]
pub(super) struct Repeats {
    /// By the hash of a call's name and arguments.
    seen: HashMap<u64, Seen>,
    /// The latest round's repeated calls, each with how often it has been made.
    latest: Vec<(CallId, u32)>,
}

#[derive(Clone, Debug)]
struct Seen {
    result: u64,
    times: u32,
    round: u32,
}

impl Repeats {
    pub fn count(&mut self, round: &Round) {
        self.latest.clear();
        for (id, call, slot) in round.calls() {
            let key = FixedState::default().hash_one((&call.name, &call.arguments));
            let result = FixedState::default().hash_one(slot.result());
            match self.seen.get_mut(&key).filter(|seen| seen.result == result) {
                // Twins in one reply were made without sight of each other's result.
                Some(seen) if seen.round == id.round => {}
                Some(seen) => {
                    (seen.times, seen.round) = (seen.times + 1, id.round);
                    self.latest.push((id, seen.times));
                }
                None => {
                    // After a new change to the world, it is reasonable to look again.
                    if slot.writes && slot.result().is_some_and(|result| !result.is_error()) {
                        self.seen.clear();
                        self.latest.clear();
                    }
                    self.seen.insert(key, Seen { result, times: 1, round: id.round });
                }
            }
        }
    }

    /// The most repeated call of the latest round.
    pub fn worst(&self) -> Option<(CallId, u32)> {
        self.latest.iter().copied().max_by_key(|(_, times)| *times)
    }

    pub fn forget_latest(&mut self, call: CallId) {
        self.latest.retain(|(id, _)| *id != call);
    }
}
