//! The events that follow from a run's records.

use std::time::Duration;

use super::{Event, NumberedEvent};
use crate::{
    Run,
    run::{Record, Rejection},
};

impl Run {
    /// The events after a [`cursor`](NumberedEvent::cursor), or all of them from 0. A reply's
    /// text comes in one piece. Thinking and tools' progress are not stored, and so are left out.
    pub fn replay(&self, cursor: usize) -> impl Iterator<Item = NumberedEvent> {
        let events = (cursor..self.entries().len()).flat_map(|position| {
            let live = live_event(self, position).map(|event| (position, event));
            let recorded = recorded_event(self, position).map(|event| (position + 1, event));
            live.into_iter().chain(recorded)
        });
        events.zip(0..).map(|((cursor, event), seq)| NumberedEvent { seq, cursor, event })
    }
}

/// What a watcher of the running run was told before this record was made.
fn live_event(run: &Run, position: usize) -> Option<Event> {
    match &run.entries().get(position)?.record {
        Record::Replied { reply, .. } | Record::Proposed { reply, .. } => {
            (!reply.text.is_empty()).then(|| Event::Text(reply.text.clone()))
        }
        Record::Failed { error, retry_in: Some(wait), .. } => {
            Some(Event::Retrying { error: (**error).clone(), wait: Duration::from_micros(*wait) })
        }
        Record::Finished { call: id, execution, .. } if execution.started_at > 0 => {
            Some(Event::CallStarted { id: *id, call: run.call(*id)?.clone() })
        }
        _ => None,
    }
}

/// What a watcher is told once this record is stored.
pub(super) fn recorded_event(run: &Run, position: usize) -> Option<Event> {
    let entries = run.entries();
    let later = entries.iter().skip(position + 1).map(|entry| &entry.record);
    let next = later.into_iter().find(|record| !matches!(record, Record::Overflowed { .. }));
    let goes_on = !matches!(next, Some(Record::Stopped(_)));
    Some(match &entries.get(position)?.record {
        Record::Replied { usage, .. } | Record::Proposed { usage, verdict: Ok(_), .. } => {
            Event::Replied { usage: *usage }
        }
        Record::Proposed { verdict: Err(fault), .. } if goes_on => Event::Discarded {
            rejection: Some(Rejection::InvalidOutput),
            reason: fault.to_string(),
        },
        Record::Discarded { rejection, reason, .. } if goes_on => {
            Event::Discarded { rejection: *rejection, reason: reason.clone() }
        }
        Record::Compacted(compaction) => Event::Compacted {
            results: compaction.cuts.len(),
            summarised: compaction.summary.as_ref().is_some_and(|it| !it.is_missing),
            dropped: compaction.summary.as_ref().is_some_and(|it| it.is_missing),
        },
        Record::Asked(pending) => Event::Asked(pending.clone()),
        Record::Decided { call, decision, .. } => {
            Event::Decided { id: *call, decision: decision.clone() }
        }
        Record::Finished { call: id, result, execution } => Event::CallFinished {
            id: *id,
            call: run.call(*id)?.clone(),
            result: result.clone(),
            took: Duration::from_micros(execution.took),
            cached: execution.cached,
        },
        Record::Stopped(stop) => Event::Stopped(stop.clone()),
        _ => return None,
    })
}
