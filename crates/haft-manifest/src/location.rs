//! Where the command stores its runs.

use std::path::PathBuf;

use etcetera::BaseStrategy;
use haft_journal::Location;

use crate::{Error, error::Result};

/// What `HAFT_JOURNAL` names, or else a file in the [data folder](data_folder).
pub fn journal_location() -> Result<Location> {
    if let Some(chosen) = std::env::var_os("HAFT_JOURNAL").filter(|value| !value.is_empty()) {
        return Ok(Location::parse(chosen));
    }
    Ok(Location::File(data_folder()?.join("runs.db")))
}

/// Haft's folder among the user's data.
pub fn data_folder() -> Result<PathBuf> {
    Ok(etcetera::choose_base_strategy().map_err(|_| Error::NoHome)?.data_dir().join("haft"))
}
