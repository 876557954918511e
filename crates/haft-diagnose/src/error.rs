//! Input that cannot be diagnosed at all.

/// Why some input could not be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// It is not JSON.
    #[error("it is not valid JSON: {0}")]
    Json(#[from] serde_json::Error),
    /// It is JSON, but has no tools.
    #[error(
        "it holds no tool definitions; give one tool, an array of them, a request or the result of `tools/list`"
    )]
    NoTools,
    /// It is JSON, but has no messages.
    #[error(
        "it holds no conversation; give a request with `messages`, `input` or `contents`, or that list alone"
    )]
    NoConversation,
    /// A message is in a form that the checker does not know.
    #[error(
        "message {message} has its content under `{field}`, a form that cannot be read; give the request that is sent to the provider"
    )]
    UnknownForm {
        /// Counted from 1.
        message: usize,
        /// The key that no dialect has.
        field: String,
    },
    /// A line of a file of cases is wrong.
    #[error("line {line}: {reason}")]
    Case {
        /// Counted from 1.
        line: usize,
        /// What is wrong with it.
        reason: String,
    },
    /// A rule's name or a glob is wrong.
    #[error("{0}")]
    Setting(String),
}
