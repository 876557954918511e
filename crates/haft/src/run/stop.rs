//! Why a run stopped.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{OutputFault, model::ModelError};

/// Why a run stopped, for a program and for a person.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Stop {
    /// The named reason.
    pub reason: StopReason,
    /// The particulars, in words.
    pub detail: String,
    /// The provider's error, if one caused this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Box<ModelError>>,
    /// What was wrong with the last structured output, if that caused this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fault: Option<OutputFault>,
}

impl Stop {
    pub(crate) fn new(reason: StopReason, detail: impl Into<String>) -> Self {
        Self { reason, detail: detail.into(), error: None, fault: None }
    }

    pub(crate) fn cancelled() -> Self {
        Self::new(StopReason::Cancelled, "the run was cancelled")
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.detail.as_str() {
            "" => self.reason.fmt(f),
            detail => write!(f, "{}: {detail}", self.reason),
        }
    }
}

/// The name of a stop. After any but `Answered`, driving the run again goes on from there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StopReason {
    /// The model answered.
    Answered,
    /// Calls wait for a person. See [`Run::pending`](crate::Run::pending).
    Waiting,
    /// The model or the provider's filter declined.
    Refused,
    /// The provider failed, after any retries.
    ProviderError,
    /// The model kept making replies that cannot be used.
    InvalidOutput,
    /// The journal could not be written.
    JournalError,
    /// The application asked for something impossible, such as forcing an absent tool.
    SetupError,
    /// See [`Limits::max_rounds`](crate::Limits::max_rounds).
    MaxRounds,
    /// See [`Limits::max_errors_in_a_row`](crate::Limits::max_errors_in_a_row).
    MaxErrors,
    /// See [`Limits::max_repeats`](crate::Limits::max_repeats).
    MaxRepeats,
    /// A reply was cut off, or the turn used all its tokens.
    MaxTokens,
    /// See [`Limits::max_time`](crate::Limits::max_time).
    MaxTime,
    /// The history no longer fits the model's context window.
    ContextFull,
    /// The application or the user cancelled the run.
    Cancelled,
}

impl StopReason {
    /// Whether a limit stopped the run.
    pub fn is_limit(self) -> bool {
        use StopReason::*;
        matches!(self, MaxRounds | MaxErrors | MaxRepeats | MaxTokens | MaxTime | ContextFull)
    }
}

impl fmt::Display for StopReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
