//! Where a run is stored while it goes on.

use async_trait::async_trait;

use crate::Run;

/// Why a journal could not store a run.
pub type JournalError = Box<dyn std::error::Error + Send + Sync>;

/// Stores one run's records as they are made. The `haft-journal` crate has one for SQLite and
/// PostgreSQL.
#[async_trait]
pub trait Journal: Send {
    /// Stores those of [`Run::entries`] that it lacks, all of them or none. After an error the
    /// run stops, and no write starts.
    async fn save(&mut self, run: &Run, durability: Durability) -> Result<(), JournalError>;
}

/// What stored records must survive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    /// The death of this process.
    Crash,
    /// A loss of power. Asked for before and after each write.
    PowerLoss,
}
