//! What a run does next. Nothing else decides that.

use serde::{Deserialize, Serialize};

use super::{Run, StopReason};
use crate::CallId;

/// A run's next step. It holds nothing of the conversation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Next {
    /// Ask the model, unless a limit is reached.
    Request,
    /// Run these neighbouring calls together. None of them writes.
    Reads(Vec<CallId>),
    /// Run this call alone.
    Write(CallId),
    /// Nothing, until the run is [resumed](Run::resume) or prompted.
    Stop(StopReason),
}

impl Next {
    /// The calls of this step.
    pub fn calls(&self) -> &[CallId] {
        match self {
            Self::Reads(calls) => calls,
            Self::Write(call) => std::slice::from_ref(call),
            Self::Request | Self::Stop(_) => &[],
        }
    }
}

impl Run {
    /// `writes` says whether the tool of that name does.
    pub(crate) fn next(&self, writes: impl Fn(&str) -> bool) -> Next {
        if let Some(stop) = &self.stop {
            return Next::Stop(stop.reason);
        }
        let mut reads = Vec::new();
        for (id, call) in self.open_calls() {
            if !writes(&call.name) {
                reads.push(id);
            } else if reads.is_empty() {
                return Next::Write(id);
            } else {
                break;
            }
        }
        if reads.is_empty() { Next::Request } else { Next::Reads(reads) }
    }
}
