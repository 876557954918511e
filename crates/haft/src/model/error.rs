//! Why a model gave no reply.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Usage;

/// Why an attempt at a request failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub struct ModelError {
    /// What sort of failure it is.
    pub kind: ModelErrorKind,
    /// The HTTP status, if the server answered with one.
    pub status: Option<u16>,
    /// The provider's own words, or the connection's error.
    pub message: String,
    /// What the attempt cost, as far as is known.
    #[serde(skip)]
    pub usage: Usage,
}

impl ModelError {
    /// An error without a status.
    pub fn new(kind: ModelErrorKind, message: impl Into<String>) -> Self {
        Self { kind, status: None, message: message.into(), usage: Usage::default() }
    }
}

impl fmt::Display for ModelError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.status {
            Some(status) => write!(f, "HTTP {status}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

/// What sort of failure a [`ModelError`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ModelErrorKind {
    /// The key is missing, wrong or not permitted.
    Authentication,
    /// Credit or a spending cap has run out. Waiting will not help.
    Quota,
    /// Too many requests for now.
    RateLimit,
    /// The server is down or overloaded, or the connection failed, stalled or broke.
    Unavailable,
    /// The server refused the request as it is.
    InvalidRequest,
    /// The history does not fit the model's context window.
    ContextFull,
    /// The provider refused what its own model wrote.
    MalformedReply,
    /// The model cannot be forced to call a tool. The loop then asks it in words.
    ForcedChoiceUnsupported,
    /// The model cannot be held to this output format. The loop then uses an output tool.
    FormatUnsupported,
}
