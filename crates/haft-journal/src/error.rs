//! What can go wrong with a journal.

use std::{io, path::PathBuf};

use haft::run::InvalidRun;

/// Why a journal could not be read or written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A decision names a call that is not waiting.
    #[error("call {call} is not waiting for approval{}", advice(waiting))]
    NotPending {
        /// The call.
        call: haft::CallId,
        /// Those that do wait.
        waiting: Vec<haft::CallId>,
    },
    /// The run has changed since a person was shown its question.
    #[error("The run has moved on since this was shown. Look again.")]
    MovedOn,
    /// The run cannot be cancelled any more.
    #[error("run {id} has already stopped ({reason})")]
    Ended {
        /// Its id.
        id: String,
        /// How it stopped.
        reason: haft::StopReason,
    },
    /// No run's id begins like this.
    #[error("there is no run `{0}`")]
    NotFound(String),
    /// Several runs' ids begin like this.
    #[error("several runs begin with `{0}`; give more of the id")]
    Ambiguous(String),
    /// Another process holds the run.
    #[error("run {0} is being driven by another process")]
    Busy(String),
    /// The caller, or a call that has yet to run, holds a secret whose value is no longer the same.
    #[error(
        "the caller or an open call of this run holds the value of {0}, which has changed or is not set"
    )]
    SecretChanged(String),
    /// The database's tables are from a later release.
    #[error("the journal has schema version {0}, which is newer than this release; upgrade Haft")]
    SchemaTooNew(i64),
    /// A run's records do not fit together, or are from a later release.
    #[error(transparent)]
    InvalidRun(#[from] InvalidRun),
    /// A stored value is not what Haft writes.
    #[error("a stored record cannot be read: {0}")]
    Unreadable(#[from] serde_json::Error),
    /// A file or folder of the journal cannot be used.
    #[error("cannot use {}: {source}", path.display())]
    File {
        /// Which one.
        path: PathBuf,
        /// The system's error.
        source: io::Error,
    },
    /// The database refused or failed.
    #[error("the journal's database failed: {0}")]
    Database(Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    pub(crate) fn file(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        |source| Self::File { path: path.into(), source }
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        Self::Database(error.into())
    }
}

fn advice(waiting: &[haft::CallId]) -> String {
    if waiting.is_empty() {
        return "; no call of this run is".into();
    }
    let waiting: Vec<_> = waiting.iter().map(ToString::to_string).collect();
    format!(", or is named twice; the waiting calls are {}", waiting.join(", "))
}
