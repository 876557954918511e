//! A run's serialised form: a version and its entries.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

use super::{Entry, Record, Run};

/// The version of the stored form of [`Entry`]. Every later release reads every earlier version.
pub const FORMAT_VERSION: u32 = 1;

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
struct Stored<'a> {
    version: u32,
    entries: Cow<'a, [Entry]>,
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
        let mut numbered = entries.into_iter().zip(self.entries.len()..);
        numbered.try_for_each(|(entry, index)| {
            self.apply(entry).map_err(|reason| InvalidRun::Damaged { index, reason })
        })
    }
}

impl Serialize for Run {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Stored { version: FORMAT_VERSION, entries: self.entries().into() }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Run {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Stored { version, entries } = Stored::deserialize(deserializer)?;
        if version > FORMAT_VERSION {
            return Err(D::Error::custom(InvalidRun::TooNew(version)));
        }
        Self::from_entries(entries.into_owned()).map_err(D::Error::custom)
    }
}
