//! What a rule's `times` counts within, where the server cannot see the user's turns.

use std::time::Duration;

use haft::run::Evidence;
use parking_lot::Mutex;
use tokio::time::Instant;

/// A model at work does not pause this long.
const PAUSE: Duration = Duration::from_secs(10 * 60);

/// One caller's evidence. A turn begins when a person approves a call, or after a pause.
#[derive(Default)]
pub struct Turn {
    evidence: Evidence,
    latest_call: Mutex<Option<Instant>>,
}

impl Turn {
    pub fn for_next_call(&self) -> &Evidence {
        let now = Instant::now();
        if self.latest_call.lock().replace(now).is_some_and(|latest| now - latest > PAUSE) {
            self.begin();
        }
        &self.evidence
    }

    pub fn begin(&self) {
        self.evidence.begin_turn();
    }
}
