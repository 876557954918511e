//! A stored run that this process drives.

use haft::{Driver, Run, json};
use haft_journal::{Decisions, Prepared, Store, Writer};

use crate::{Setup, error::Result};

/// A run, its agent and its journal. No other process can drive the run until this is closed or
/// dropped. To cancel one that nobody holds, use [`Store::cancel`].
#[derive(Debug)]
pub struct StoredRun {
    /// The run. Prompt it, and drive it again, for another turn.
    pub run: Run,
    prepared: Prepared,
    journal: Writer,
}

impl StoredRun {
    /// Stores a new run. `prepared` comes from [`Setup::prepare`].
    pub async fn start(store: &Store, setup: &Setup, prepared: Prepared, run: Run) -> Result<Self> {
        let journal = store.create(&run, &json!(setup), prepared.secrets()).await?;
        Ok(Self { run, prepared, journal })
    }

    /// Takes up a run, as [`Store::decide`] does.
    pub async fn resume(
        store: &Store,
        id: &str,
        prepared: Prepared,
        decisions: Decisions,
    ) -> Result<Self> {
        let (run, journal) = store.decide(id, prepared.secrets(), decisions).await?;
        Ok(Self { run, prepared, journal })
    }

    /// A driver that stores the run as it goes.
    pub fn drive(&mut self) -> Driver<'_> {
        self.prepared.drive(&mut self.run, &mut self.journal)
    }

    /// Lets go of the run, once all of it is stored.
    pub async fn close(self) -> Run {
        self.journal.close().await;
        self.run
    }
}
