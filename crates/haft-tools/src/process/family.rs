//! Ending a child and whatever it has started: SIGTERM, a moment, and then SIGKILL.

use std::time::{Duration, Instant};

/// Less than the time that a cancelled tool has to return.
const GRACE: Duration = Duration::from_secs(2);
/// A drop blocks its thread, so it waits less.
const GRACE_ON_DROP: Duration = Duration::from_millis(500);
const POLL_INTERVAL: Duration = Duration::from_millis(2);

/// A child and whatever it starts.
pub trait Family {
    /// Whether what the child leaves running when it exits may go on.
    const MAY_OUTLIVE_CHILD: bool;

    /// Sends SIGTERM to all.
    fn terminate(&mut self);

    /// Whether any of those that were sent SIGTERM still runs.
    fn is_running(&self) -> bool;

    /// Sends SIGKILL to all.
    fn kill(&mut self);

    /// Resolves, with the reason, if they break a limit.
    async fn breach(&self) -> String {
        std::future::pending().await
    }
}

/// Ends a family when it is dropped.
pub struct Owned<F: Family> {
    pub family: F,
    on_drop: OnDrop,
}

#[derive(PartialEq)]
enum OnDrop {
    Terminate,
    Kill,
    Leave,
}

impl<F: Family> Owned<F> {
    pub fn new(family: F) -> Self {
        Self { family, on_drop: OnDrop::Terminate }
    }

    pub fn child_ended(mut self) {
        self.on_drop = if F::MAY_OUTLIVE_CHILD { OnDrop::Leave } else { OnDrop::Kill };
    }

    pub fn kill(mut self) {
        self.on_drop = OnDrop::Kill;
    }

    pub async fn terminate(mut self) {
        self.on_drop = OnDrop::Kill;
        self.family.terminate();
        let asked = Instant::now();
        while self.family.is_running() && asked.elapsed() < GRACE {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
}

impl<F: Family> Drop for Owned<F> {
    fn drop(&mut self) {
        if self.on_drop == OnDrop::Terminate {
            self.family.terminate();
            let asked = Instant::now();
            while self.family.is_running() && asked.elapsed() < GRACE_ON_DROP {
                std::thread::sleep(POLL_INTERVAL);
            }
        }
        if self.on_drop != OnDrop::Leave {
            self.family.kill();
        }
    }
}
