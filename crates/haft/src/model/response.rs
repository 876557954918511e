//! A model's reply, and how it ended.

use std::{ops::AddAssign, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Reply, ToolCall};

/// What a [`Model`](super::Model) returns.
#[derive(Clone, Debug, Default)]
pub struct Response {
    /// What the model said.
    pub reply: Reply,
    /// How the reply ended, which decides whether it is used.
    pub finish: Finish,
    /// What it cost.
    pub usage: Usage,
}

impl Response {
    /// A complete answer.
    pub fn text(text: impl Into<String>) -> Self {
        Self { reply: Reply { text: text.into(), ..Reply::default() }, ..Self::default() }
    }

    /// A complete reply with one call.
    pub fn call(name: impl Into<String>, arguments: Value) -> Self {
        Self::default().and_call(name, arguments)
    }

    /// Adds a call.
    #[must_use]
    pub fn and_call(mut self, name: impl Into<String>, arguments: Value) -> Self {
        self.reply.calls.push(Arc::new(ToolCall::new(name, arguments)));
        self
    }

    /// Changes how the reply ends.
    #[must_use]
    pub fn ending(self, finish: Finish) -> Self {
        Self { finish, ..self }
    }
}

/// How a reply ended. Only the first two keep it; after any other it is discarded whole.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Finish {
    /// With an answer, or with calls to run.
    #[default]
    Complete,
    /// The provider paused its own work, and wants the reply back in order to go on.
    Paused,
    /// At the token limit.
    CutOff {
        /// Whether the model had begun a call.
        in_call: bool,
    },
    /// At the end of the model's context window.
    ContextFull,
    /// The model or a filter declined, for this reason.
    Refused(String),
    /// The model wrote something that the provider could not use. Asking again may help.
    Malformed(String),
    /// The provider gave up, or stopped for a reason that Haft does not know.
    Failed(String),
}

/// Tokens used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// All input, cached or not.
    pub input_tokens: u64,
    /// All output, thinking included.
    pub output_tokens: u64,
    /// The part of the input that was read from the provider's prompt cache.
    #[serde(skip_serializing_if = "is_zero")]
    pub cached_tokens: u64,
    /// The part of the input that was written to that cache.
    #[serde(skip_serializing_if = "is_zero")]
    pub cache_write_tokens: u64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl Usage {
    /// Input and output together.
    pub fn total(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
        self.cached_tokens = self.cached_tokens.saturating_add(other.cached_tokens);
        self.cache_write_tokens = self.cache_write_tokens.saturating_add(other.cache_write_tokens);
    }
}
