//! What can go wrong between a run and its pool.

use haft::text::with_causes;

/// Why a run could not be submitted, followed or served.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The journal failed.
    #[error(transparent)]
    Journal(#[from] haft_journal::Error),
    /// Temporal's server or SDK refused or failed.
    #[error("Temporal: {0}")]
    Temporal(String),
}

impl Error {
    pub(crate) fn temporal(error: impl std::error::Error + 'static) -> Self {
        Self::Temporal(with_causes(&error))
    }
}
