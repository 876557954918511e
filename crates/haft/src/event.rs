//! What a run tells a watcher while it goes on.

use std::{sync::Arc, time::Duration};

use crate::{CallId, Progress, Stop, ToolCall, ToolResult};

/// Live progress of a run. The lasting facts are its [`Record`](crate::run::Record)s.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// More of the reply's text.
    Text(String),
    /// More of the model's thinking, where the provider shows it.
    Thinking(String),
    /// The request failed and will be sent again. Its text and early calls no longer count.
    Retrying {
        /// What went wrong.
        reason: String,
        /// How long until the next attempt.
        wait: Duration,
    },
    /// The reply cannot be used, and the model will be asked again. Its text and early calls no longer count.
    Discarded {
        /// What was wrong with it.
        reason: String,
    },
    /// A tool began to run.
    CallStarted {
        /// The call's place in the run.
        id: CallId,
        /// The call as the model made it.
        call: Arc<ToolCall>,
    },
    /// A running tool said how far it has got.
    Progress {
        /// The call's place in the run.
        id: CallId,
        /// What it said.
        progress: Progress,
    },
    /// A call has its result. One that never ran has no `CallStarted` before this.
    CallFinished {
        /// The call's place in the run.
        id: CallId,
        /// The call as the model made it.
        call: Arc<ToolCall>,
        /// What the model will be told.
        result: Arc<ToolResult>,
        /// How long the tool ran.
        took: Duration,
        /// Whether the result came from the cache.
        cached: bool,
    },
    /// The last event.
    Stopped(Stop),
}

/// Builds an event only if somebody listens.
#[derive(Clone, Copy, Default)]
pub(crate) struct Listener<'a>(pub Option<&'a (dyn Fn(Event) + Send + Sync)>);

impl Listener<'_> {
    pub fn emit(self, event: impl FnOnce() -> Event) {
        if let Some(listen) = self.0 {
            listen(event());
        }
    }
}
