//! A run's serialised form: a version and its entries.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

use serde_json::Value;

use super::{Entry, Record, Run, migrate};

/// The version of the stored form of [`Entry`]. Every later release reads every earlier version.
pub const FORMAT_VERSION: u32 = 3;

/// Stored entries that do not make a run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum InvalidRun {
    /// They were written by a later release.
    #[error(
        "the run is in format {0}, and this release reads up to {FORMAT_VERSION}; upgrade Haft"
    )]
    TooNew(u32),
    /// One cannot follow those before it.
    #[error("the run is damaged at record {index}: {reason}")]
    Damaged {
        /// The entry's position, from 0.
        index: usize,
        /// What is wrong with it.
        reason: &'static str,
    },
}

#[derive(Serialize, Deserialize)]
struct Stored<Entries> {
    version: u32,
    entries: Entries,
}

impl Run {
    /// Rebuilds a run from its [`entries`](Self::entries).
    pub fn from_entries(entries: impl IntoIterator<Item = Entry>) -> Result<Self, InvalidRun> {
        let mut entries = entries.into_iter();
        let first = entries.next();
        let Some(Record::Started { run, caller }) = first.as_ref().map(|entry| &entry.record)
        else {
            return Err(InvalidRun::Damaged { index: 0, reason: "it must start the run" });
        };
        let mut run = Self::blank(run.clone(), caller.clone());
        run.entries.extend(first);
        run.extend(entries).map(|()| run)
    }

    /// Adds entries that another process has made since.
    pub fn extend(&mut self, entries: impl IntoIterator<Item = Entry>) -> Result<(), InvalidRun> {
        for entry in entries {
            let index = self.entries.len();
            self.apply(entry).map_err(|reason| InvalidRun::Damaged { index, reason })?;
        }
        Ok(())
    }
}

impl Serialize for Run {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Stored { version: FORMAT_VERSION, entries: self.entries() }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Run {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Stored { version, mut entries } = Stored::<Value>::deserialize(deserializer)?;
        // A later format may have changed anything, so this comes before the entries are read.
        if version > FORMAT_VERSION {
            return Err(D::Error::custom(InvalidRun::TooNew(version)));
        }
        for entry in entries.as_array_mut().into_iter().flatten() {
            migrate(version, entry);
        }
        let entries: Vec<Entry> = serde_json::from_value(entries).map_err(D::Error::custom)?;
        Self::from_entries(entries).map_err(D::Error::custom)
    }
}
