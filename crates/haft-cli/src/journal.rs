//! The journal of one command.

use haft_journal::Store;
use haft_manifest::journal_location;

use crate::failure::Result;

/// Opens the journal for one command, and closes it however that ends.
pub async fn with_store<T>(command: impl AsyncFnOnce(&Store) -> Result<T>) -> Result<T> {
    let store = Store::open(journal_location()?).await?;
    let outcome = command(&store).await;
    store.close().await;
    outcome
}
