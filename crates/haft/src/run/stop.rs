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
    /// What was wrong with the last reply, if that caused this. A stop for
    /// [`MaxTokens`](StopReason::MaxTokens) without one is for the turn's total.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rejection: Option<Rejection>,
    /// The provider's error, if one caused this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Box<ModelError>>,
    /// What was wrong with the last structured output, if that caused this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fault: Option<OutputFault>,
}

impl Stop {
    pub(crate) fn new(reason: StopReason, detail: impl Into<String>) -> Self {
        Self { reason, detail: detail.into(), rejection: None, error: None, fault: None }
    }

    pub(crate) fn answered() -> Self {
        Self::new(StopReason::Answered, "")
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
/// One that has [used up an allowance](Self::needs_new_allowance) must be resumed first.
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
    /// The run reached [`Limits::max_cost`](super::Limits::max_cost).
    MaxCost,
    /// The history no longer fits the model's context window.
    ContextFull,
    /// The application or the user cancelled the run.
    Cancelled,
    /// A hook stopped the run.
    Hook,
}

/// Why a request gave no usable reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Rejection {
    /// The request failed.
    ProviderError,
    /// The reply reached its token limit.
    CutOff,
    /// It did so inside a call.
    CutOffInCall,
    /// The history and the reply do not fit the context window.
    ContextFull,
    /// The model or a filter declined.
    Refused,
    /// The provider could not use what the model wrote, or it was only thinking.
    Malformed,
    /// The reply has calls, and the turn has no round left.
    NoRoundsLeft,
    /// The reply has more calls than one may.
    TooManyCalls,
    /// The model did not obey `tool_choice`.
    IgnoredChoice,
    /// The model wrote a call as text.
    CallAsText,
    /// The structured output failed its schema or its check.
    InvalidOutput,
}

impl StopReason {
    /// Whether a limit stopped the run.
    pub fn is_limit(self) -> bool {
        use StopReason::*;
        matches!(
            self,
            MaxRounds | MaxErrors | MaxRepeats | MaxTokens | MaxTime | MaxCost | ContextFull
        )
    }

    /// Whether only [`Run::resume`](crate::Run::resume) or a prompt lets the run go on. A loop
    /// that drives it again and again would otherwise have no limit.
    pub fn needs_new_allowance(self) -> bool {
        self.is_limit() || self == Self::InvalidOutput
    }
}

impl fmt::Display for StopReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
