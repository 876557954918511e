//! What can go wrong between a manifest and a run.

use std::fmt::Display;

/// Why a manifest could not be used, or a stored run not be taken up.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The manifest or an option is wrong, or names what cannot be reached. The message quotes the
    /// line, with any secrets masked.
    #[error("{0}")]
    Invalid(String),
    /// A toolbox, an agent or a provider refused its settings.
    #[error(transparent)]
    Build(#[from] haft::BuildError),
    /// The journal failed, or refused a decision.
    #[error(transparent)]
    Journal(#[from] haft_journal::Error),
    /// The run has no [`Setup`](crate::Setup).
    #[error("this run was not started from a manifest, as by `haft run` or `haft chat`")]
    ForeignRun,
    /// There is no default place for the journal.
    #[error("there is no home folder to store anything in; set HOME")]
    NoHome,
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn invalid(message: impl Display) -> Self {
        Self::Invalid(message.to_string())
    }
}
