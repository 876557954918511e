//! Why a tool cannot be made.

use std::{io, path::PathBuf};

/// Why a tool cannot be made.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A template or query names an argument that the schema does not have.
    #[error("`{placeholder}` is not one of the tool's parameters; {advice}")]
    UnknownPlaceholder {
        /// As it is written.
        placeholder: String,
        /// What to write in its place.
        advice: String,
    },
    /// The set-up would let the model's arguments be more than data.
    #[error("{0}")]
    Unsafe(String),
    /// This system cannot enforce the sandbox.
    #[error("the sandbox cannot be enforced here: {0}; `sandbox = false` runs without one")]
    NoSandbox(String),
    /// A setting is wrong.
    #[error("{0}")]
    Invalid(String),
    /// A file or folder cannot be used.
    #[error("cannot use {}: {source}", path.display())]
    File {
        /// Which one.
        path: PathBuf,
        /// The system's error.
        source: io::Error,
    },
}

#[cfg(any(feature = "command", feature = "files"))]
impl Error {
    pub(crate) fn file(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        |source| Self::File { path: path.into(), source }
    }
}
