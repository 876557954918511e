//! The options of one drive of a run.

use futures_util::{
    FutureExt, Stream, StreamExt,
    future::{BoxFuture, ready},
    stream,
};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::run_loop::{Engine, Pace};
use crate::{
    Event, NumberedEvent, OutputSchema, Run, Stop, event::Publisher, journal::Journal,
    toolbox::Unanswered, trace,
};

/// Moves one run on until it stops. Made by [`Agent::drive`](crate::Agent::drive).
///
/// Await it for the [`Stop`], or take its [`events`](Self::events). Dropping either midway
/// cancels the run, and leaves a history that can be sent again.
#[must_use = "a driver does nothing until it is awaited"]
pub struct Driver<'a> {
    pub(super) engine: Engine<'a>,
    pub(super) run: &'a mut Run,
    pub(super) unanswered: Unanswered,
    pub(super) publisher: Publisher<'a>,
    pub(super) cancellation: Option<CancellationToken>,
    pub(super) journal: Option<Box<dyn Journal + 'a>>,
    pub(super) output: Option<OutputSchema>,
}

impl<'a> Driver<'a> {
    pub(super) fn new(engine: Engine<'a>, run: &'a mut Run) -> Self {
        Self {
            engine,
            unanswered: Unanswered::Pause,
            publisher: Publisher::new(run),
            run,
            cancellation: None,
            journal: None,
            output: None,
        }
    }

    /// Calls `listener` with each event.
    pub fn on_event(self, listener: impl Fn(Event) + Send + Sync + 'a) -> Self {
        self.on_numbered_event(move |numbered| listener(numbered.event))
    }

    /// Calls `listener` with each event and its place.
    pub fn on_numbered_event(
        mut self,
        listener: impl Fn(NumberedEvent) + Send + Sync + 'a,
    ) -> Self {
        self.publisher.add(listener);
        self
    }

    /// Cancels the run when `token` fires. Unlike a drop, this lets running tools report what
    /// they have, and waits for the journal.
    pub fn cancel_on(self, token: CancellationToken) -> Self {
        Self { cancellation: Some(token), ..self }
    }

    /// Stores the run as it goes, in a journal or a `&mut` to one. The intent to write is durable
    /// before each write starts.
    pub fn journal(self, journal: impl Journal + 'a) -> Self {
        Self { journal: Some(Box::new(journal)), ..self }
    }

    /// Gives a call that needs approval and gets none an error result, in place of a pause.
    pub fn refuse_unapproved(self) -> Self {
        Self { unanswered: Unanswered::Refuse, ..self }
    }

    /// Makes the answer a value, which [`Run::output`] then holds.
    pub fn output(self, schema: OutputSchema) -> Self {
        Self { output: Some(schema), ..self }
    }

    /// The run's events, ending with [`Event::Stopped`]. The run goes on only while the stream
    /// is polled. For one that borrows nothing, use [`Agent::stream`](crate::Agent::stream).
    pub fn events(self) -> impl Stream<Item = Event> + Send + Unpin + 'a {
        let (sender, events) = futures_channel::mpsc::unbounded();
        let driver = self.on_event(move |event| drop(sender.unbounded_send(event)));
        stream::select(events, driver.into_future().into_stream().filter_map(|_| ready(None)))
    }

    /// Takes only the [next](crate::Agent::next) step, so that another process can take the one
    /// after. No read starts early, and a stopped run stays stopped. Returns the stop, if there
    /// is one.
    ///
    /// Dropping it does not cancel the run, which goes on as it would after a crash.
    pub async fn step(self) -> Option<Stop> {
        let span = self.engine.span(self.run);
        Box::pin(self.drive(Pace::OneStep).instrument(span)).await
    }
}

impl<'a> IntoFuture for Driver<'a> {
    type Output = Stop;
    type IntoFuture = BoxFuture<'a, Stop>;

    fn into_future(self) -> Self::IntoFuture {
        let span = self.engine.span(self.run);
        // Only a single step can end without a stop.
        let or_cancelled = |stop: Option<Stop>| stop.unwrap_or_else(Stop::cancelled);
        let work = self.drive(Pace::UntilStopped).map(or_cancelled).instrument(span.clone());
        Box::pin(work.inspect(move |stop| trace::agent_ended(&span, stop)))
    }
}
