//! Reads each attempt at a request back from a run's records.

use super::{Record, Requested, Run};
use crate::{
    Usage,
    model::{Attempt, ModelError},
};

/// One attempt at a request, and how it ended.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct PastAttempt<'a> {
    /// The position of its record among the run's [entries](Run::entries).
    pub position: usize,
    /// When it was sent, in microseconds since 1970.
    pub started_at: u64,
    /// When it ended, or was given up.
    pub ended_at: Option<u64>,
    /// What it cost. A reply that took several attempts has its whole cost in the last.
    pub usage: Usage,
    /// Why it failed.
    pub error: Option<&'a ModelError>,
    run: &'a Run,
    requested: &'a Requested,
}

impl PastAttempt<'_> {
    /// What was sent, and to whom. It is `None` only if the stored run is damaged.
    pub fn sent(&self) -> Option<Attempt> {
        self.run.attempt_of(self.requested, self.position)
    }
}

impl Run {
    /// Every attempt at a request, in order. A run of format 1 recorded none.
    pub fn attempts(&self) -> impl DoubleEndedIterator<Item = PastAttempt<'_>> {
        self.entries.iter().enumerate().filter_map(|(position, entry)| {
            let Record::Requested(requested) = &entry.record else { return None };
            let end = self.entries.get(position + 1);
            let usage = end.map(|end| end.record.usage()).unwrap_or_default();
            let error = end.and_then(|end| match &end.record {
                Record::Failed { error, .. } => Some(&**error),
                _ => None,
            });
            let ended_at = end.map(|end| end.at);
            let started_at = entry.at;
            Some(PastAttempt { position, started_at, ended_at, usage, error, run: self, requested })
        })
    }
}
