//! How much a server takes on at once. What it cannot run yet waits, within a bound on memory.

use std::sync::Arc;

use haft::{ToolCall, Value};
use rustix::process::{Resource, getrlimit};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const MAX_CONNECTIONS: usize = 4096;
const MAX_RUNNING: usize = 256;
/// A command's pipes and process, and the journal's connection and lock.
const FILES_PER_CALL: usize = 8;
const SPARE_FILES: usize = 64;

/// For the calls of one caller that run, wait their turn or wait for approval.
const MAX_KIB: usize = 256 << 10;
/// So a caller can have 4,096.
const MIN_KIB_PER_CALL: usize = 64;
/// The request, the run, the question and the journal each hold the arguments.
const COPIES: usize = 4;

/// A quarter of the files that this process may open. Further clients wait to be accepted.
pub fn max_connections() -> usize {
    (max_files() / 4).clamp(1, MAX_CONNECTIONS)
}

pub fn max_running() -> usize {
    let files = max_files().saturating_sub(max_connections() + SPARE_FILES);
    (files / FILES_PER_CALL).clamp(1, MAX_RUNNING)
}

fn max_files() -> usize {
    getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize)
}

/// The memory for one caller's calls.
pub struct Memory(Arc<Semaphore>);

/// One call's share, until it is dropped.
pub type Share = OwnedSemaphorePermit;

impl Default for Memory {
    fn default() -> Self {
        Self(Semaphore::new(MAX_KIB).into())
    }
}

impl Memory {
    pub fn reserve(&self, call: &ToolCall) -> Option<Share> {
        let kib = (COPIES * size_of_value(&call.arguments) / 1024).clamp(MIN_KIB_PER_CALL, MAX_KIB);
        self.0.clone().try_acquire_many_owned(kib as u32).ok()
    }
}

fn size_of_value(value: &Value) -> usize {
    let inside = match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(size_of_value).sum(),
        Value::Object(fields) => fields.iter().map(|(key, it)| key.len() + size_of_value(it)).sum(),
        _ => 0,
    };
    size_of::<Value>() + inside
}
