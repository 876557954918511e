//! Numbers a drive's events, and hands them to its listeners.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use super::{Event, NumberedEvent, replay::recorded_event};
use crate::{Run, Stop};

type Callback<'a> = Box<dyn Fn(NumberedEvent) + Send + Sync + 'a>;

pub(crate) struct Publisher<'a> {
    listeners: Vec<Callback<'a>>,
    next_seq: AtomicU64,
    cursor: AtomicUsize,
}

impl<'a> Publisher<'a> {
    /// For what happens to this run from now on.
    pub fn new(run: &Run) -> Self {
        Self { listeners: Vec::new(), next_seq: 0.into(), cursor: run.entries().len().into() }
    }

    pub fn add(&mut self, listener: impl Fn(NumberedEvent) + Send + Sync + 'a) {
        self.listeners.push(Box::new(listener));
    }

    pub fn listener(&self) -> Listener<'_> {
        Listener((!self.listeners.is_empty()).then_some(self))
    }

    fn publish(&self, event: Event) {
        let seq = self.next_seq.fetch_add(1, Relaxed);
        let event = NumberedEvent { seq, cursor: self.cursor.load(Relaxed), event };
        if let Some((last, others)) = self.listeners.split_last() {
            for listen in others {
                listen(event.clone());
            }
            last(event);
        }
    }
}

/// Builds an event only if somebody listens.
#[derive(Clone, Copy, Default)]
pub(crate) struct Listener<'a>(Option<&'a Publisher<'a>>);

impl Listener<'_> {
    pub fn is_present(self) -> bool {
        self.0.is_some()
    }

    pub fn emit(self, event: impl FnOnce() -> Event) {
        if let Some(publisher) = self.0 {
            publisher.publish(event());
        }
    }

    /// Tells of the records that are new, but for a stop.
    pub fn catch_up(self, run: &Run) {
        let Some(publisher) = self.0 else { return };
        for position in publisher.cursor.load(Relaxed)..run.entries().len() {
            publisher.cursor.store(position + 1, Relaxed);
            match recorded_event(run, position) {
                None | Some(Event::Stopped(_)) => {}
                Some(event) => publisher.publish(event),
            }
        }
    }

    /// Every drive that stops ends with this, whether or not it has made a record.
    pub fn finish(self, run: &Run, stop: &Stop) {
        self.catch_up(run);
        self.emit(|| Event::Stopped(stop.clone()));
    }
}
