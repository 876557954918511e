//! A tool's failure.

use std::{borrow::Cow, fmt::Display};

use crate::Output;

/// A failure, written for the model: what was wrong and what to try. The run goes on.
///
/// `?` converts any error, with its own message but not those of its causes, and counts it as
/// [cut short](Self::cut_short), since nothing says how far the tool had got.
#[derive(Clone, Debug)]
pub struct ToolError {
    pub(crate) output: Output,
    pub(crate) failure: Failure,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Failure {
    Lasting,
    Transient,
    /// Nobody knows how far the tool got.
    CutShort,
}

impl ToolError {
    /// A failure that changed nothing and that the same call would meet again, such as "no such
    /// order".
    pub fn new(message: impl Into<Output>) -> Self {
        Self { output: message.into(), failure: Failure::Lasting }
    }

    /// A failure that changed nothing, and may pass. A read with `retries` runs again.
    pub fn transient(message: impl Into<Output>) -> Self {
        Self { output: message.into(), failure: Failure::Transient }
    }

    /// A failure after which nobody knows how far the tool got, such as a lost connection. For
    /// a write the model is told that the outcome is unknown; for a read it is transient.
    pub fn cut_short(message: impl Into<Output>) -> Self {
        Self { output: message.into(), failure: Failure::CutShort }
    }

    /// What the model is told.
    pub fn message(&self) -> Cow<'_, str> {
        self.output.text()
    }
}

// This is why `ToolError` itself is not `Display`.
impl<E: Display> From<E> for ToolError {
    fn from(error: E) -> Self {
        Self::cut_short(error.to_string())
    }
}
