//! The three ways in which a drive ends early: a token, the clock and a drop.

use std::{convert::Infallible, time::Duration};

use tokio_util::sync::CancellationToken;

use crate::{Run, Stop, StopReason, journal::Journal};

pub(super) struct Interruptions {
    /// Fires for the application's token, and at the time limit.
    pub halt: Option<CancellationToken>,
    cancellation: Option<CancellationToken>,
    max_time: Option<Duration>,
}

impl Interruptions {
    pub fn new(cancellation: Option<CancellationToken>, max_time: Option<Duration>) -> Self {
        // A child, so that running out of time does not cancel the application's own token.
        let child = cancellation.as_ref().map(CancellationToken::child_token);
        let halt = child.or_else(|| max_time.map(|_| CancellationToken::new()));
        Self { halt, cancellation, max_time }
    }

    pub async fn watch_the_time(&self, spent: Duration) -> Infallible {
        if let (Some(limit), Some(halt)) = (self.max_time, &self.halt) {
            if limit > spent {
                tokio::time::sleep(limit - spent).await;
            }
            halt.cancel();
        }
        std::future::pending().await
    }

    /// Why the run stops, once `halt` has fired.
    pub fn stop(&self) -> Stop {
        let is_cancelled = self.cancellation.as_ref().is_some_and(|token| token.is_cancelled());
        match self.max_time {
            Some(limit) if !is_cancelled => {
                let limit = humantime::format_duration(limit);
                Stop::new(StopReason::MaxTime, format!("the run reached its time limit of {limit}"))
            }
            _ => Stop::cancelled(),
        }
    }
}

/// Keeps a dropped run from starting its leftover writes when it is next driven.
pub(super) struct CancelOnDrop<'a> {
    pub run: &'a mut Run,
    pub journal: Option<Box<dyn Journal + 'a>>,
    pub armed: bool,
}

impl CancelOnDrop<'_> {
    pub fn abandon(&mut self, stop: Stop) {
        if self.run.stop().is_none() {
            self.run.abandon(stop);
        }
        if let Some(journal) = &mut self.journal {
            journal.save_in_background(self.run);
        }
    }
}

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        if self.armed {
            self.abandon(Stop::cancelled());
        }
    }
}
