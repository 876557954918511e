//! A run's next step, for a driver that takes one at a time.

use serde::{Deserialize, Serialize};

use crate::{Agent, CallId, Run, StopReason};

/// What [`Driver::step`](crate::Driver::step) would do. It holds nothing of the conversation.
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

impl Agent {
    /// The run's next step.
    pub fn next(&self, run: &Run) -> Next {
        self.0.toolbox.next_step(run)
    }
}

impl crate::Toolbox {
    pub(crate) fn next_step(&self, run: &Run) -> Next {
        let round = match (run.stop(), &run.round) {
            (Some(stop), _) => return Next::Stop(stop.reason),
            (None, None) => return Next::Request,
            (None, Some(round)) => round,
        };
        let mut open =
            round.open_calls().map(|(id, call, _)| (id, self.writes(&call.name))).peekable();
        match open.peek() {
            Some(&(id, true)) => Next::Write(id),
            _ => Next::Reads(open.map_while(|(id, writes)| (!writes).then_some(id)).collect()),
        }
    }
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
