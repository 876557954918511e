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
    /// run stops, and no write starts. The future may be dropped midway.
    async fn save(&mut self, run: &Run, durability: Durability) -> Result<(), JournalError>;

    /// Begins to store a cancelled run for which nobody can wait, as when its driver is dropped.
    /// Otherwise the stored run looks like one that crashed, and resuming it runs its open calls.
    fn save_in_background(&mut self, _run: &Run) {}
}

#[async_trait]
impl<J: Journal + ?Sized> Journal for &mut J {
    async fn save(&mut self, run: &Run, durability: Durability) -> Result<(), JournalError> {
        J::save(self, run, durability).await
    }

    fn save_in_background(&mut self, run: &Run) {
        J::save_in_background(self, run);
    }
}

/// What stored records must survive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    /// The death of this process.
    Crash,
    /// A loss of power. Asked for before and after each write.
    PowerLoss,
}
