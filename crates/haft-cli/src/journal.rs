//! Where the command stores its runs.

use std::path::PathBuf;

use etcetera::BaseStrategy;
use haft_journal::{Location, Store};

use crate::failure::{Failure, Result};

pub fn location() -> Result<Location> {
    if let Some(chosen) = std::env::var_os("HAFT_JOURNAL").filter(|value| !value.is_empty()) {
        return Ok(Location::parse(chosen));
    }
    Ok(Location::File(data_folder()?.join("runs.db")))
}

pub fn data_folder() -> Result<PathBuf> {
    let no_home = |_| Failure::failed("there is no home folder to store anything in; set HOME");
    Ok(etcetera::choose_base_strategy().map_err(no_home)?.data_dir().join("haft"))
}

/// Opens the journal for one command, and closes it however that ends.
pub async fn with_store<T>(command: impl AsyncFnOnce(&Store) -> Result<T>) -> Result<T> {
    let store = Store::open(location()?).await?;
    let outcome = command(&store).await;
    store.close().await;
    outcome
}
