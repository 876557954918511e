//! Writes that were cut short and could not be stopped, such as a blocking function.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;

use crate::tool::Liveness;

const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// Each with the id of its run.
#[derive(Default)]
pub(super) struct Stragglers(Mutex<Vec<(Arc<str>, Liveness)>>);

impl Stragglers {
    pub fn add(&self, run: Arc<str>, write: Liveness) {
        self.0.lock().push((run, write));
    }

    fn has_any(&self, run: &str) -> bool {
        let mut writes = self.0.lock();
        writes.retain(|(_, write)| write.is_alive());
        writes.iter().any(|(owner, _)| **owner == *run)
    }

    pub async fn wait_for(&self, run: &str) {
        while self.has_any(run) {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
}
