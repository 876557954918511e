//! The answers to writes whose client left first. A client that lost its connection sends the
//! call again, and must get the first one's answer in place of a second write.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use haft::ToolCall;
use parking_lot::Mutex;
use rmcp::{ErrorData, model::CallToolResponse};
use tokio::task::JoinHandle;

const KEPT_FOR: Duration = Duration::from_secs(15 * 60);
/// For each caller. Past this, the oldest is forgotten.
const MAX_KEPT: usize = 1024;

pub type Answer = Result<CallToolResponse, ErrorData>;

/// One caller's.
#[derive(Default)]
pub struct Undelivered(Mutex<VecDeque<Kept>>);

struct Kept {
    call: ToolCall,
    write: JoinHandle<Answer>,
    since: Instant,
}

impl Undelivered {
    /// The write, running or ended, that this call repeats.
    pub fn take(&self, call: &ToolCall) -> Option<JoinHandle<Answer>> {
        let mut kept = self.0.lock();
        kept.retain(|kept| kept.since.elapsed() < KEPT_FOR);
        let position = kept.iter().position(|kept| kept.call == *call)?;
        kept.remove(position).map(|kept| kept.write)
    }

    /// Waits for a write's answer. If this future is dropped first, the write goes on, and is kept.
    pub async fn deliver(&self, call: ToolCall, write: JoinHandle<Answer>) -> Answer {
        let mut delivery = Delivery { undelivered: self, call, write: None };
        let answer = delivery.write.insert(write).await;
        delivery.write = None;
        answer.map_err(super::internal)?
    }
}

struct Delivery<'a> {
    undelivered: &'a Undelivered,
    call: ToolCall,
    write: Option<JoinHandle<Answer>>,
}

impl Drop for Delivery<'_> {
    fn drop(&mut self) {
        let Some(write) = self.write.take() else { return };
        let mut kept = self.undelivered.0.lock();
        if kept.len() == MAX_KEPT {
            kept.pop_front();
        }
        kept.push_back(Kept { call: self.call.clone(), write, since: Instant::now() });
    }
}
