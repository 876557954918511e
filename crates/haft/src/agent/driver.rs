//! Does the waiting and the I/O that a run asks for.

use std::{convert::Infallible, time::Duration};

use futures_util::{
    FutureExt, Stream, StreamExt,
    future::{BoxFuture, ready},
    stream,
};
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Span};

use super::{Agent, requester::Requester};
use crate::{
    Event, Limits, OutputSchema, Run, Stop, StopReason, Toolbox,
    event::Listener,
    journal::{Durability, Journal, JournalError},
    run::{Record, Step},
    text::with_causes,
    toolbox::{Executor, Halt, Invoker, Unattended},
    trace,
};

/// Moves one run on until it stops. Made by [`Agent::drive`].
///
/// Await it for the [`Stop`], or take its [`events`](Self::events). Dropping either midway
/// cancels the run, and leaves a history that can be sent again.
#[must_use = "a driver does nothing until it is awaited"]
pub struct Driver<'a> {
    toolbox: &'a Toolbox,
    /// Without one, only the open calls are run.
    agent: Option<&'a Agent>,
    unattended: Unattended,
    run: &'a mut Run,
    listeners: Vec<Box<dyn Fn(Event) + Send + Sync + 'a>>,
    cancellation: Option<CancellationToken>,
    journal: Option<&'a mut dyn Journal>,
    output: Option<OutputSchema>,
}

impl<'a> Driver<'a> {
    pub(crate) fn new(toolbox: &'a Toolbox, agent: Option<&'a Agent>, run: &'a mut Run) -> Self {
        Self {
            toolbox,
            agent,
            unattended: Unattended::Pause,
            run,
            listeners: Vec::new(),
            cancellation: None,
            journal: None,
            output: None,
        }
    }

    /// Calls `listener` with each event.
    pub fn on_event(mut self, listener: impl Fn(Event) + Send + Sync + 'a) -> Self {
        self.listeners.push(Box::new(listener));
        self
    }

    /// Cancels the run when `token` fires. Unlike a drop, this lets running tools report what
    /// they have, and waits for the journal.
    pub fn cancel_on(self, token: CancellationToken) -> Self {
        Self { cancellation: Some(token), ..self }
    }

    /// Stores the run as it goes. The intent to write is durable before each write starts.
    pub fn journal(self, journal: &'a mut dyn Journal) -> Self {
        Self { journal: Some(journal), ..self }
    }

    /// Gives a call that needs approval and gets none an error result, in place of a pause.
    pub fn unattended(self) -> Self {
        Self { unattended: Unattended::Refuse, ..self }
    }

    /// Makes the answer a value, which [`Run::output`] then holds.
    pub fn output(self, schema: OutputSchema) -> Self {
        Self { output: Some(schema), ..self }
    }

    /// The run's events, ending with [`Event::Stopped`]. The run goes on only while the stream
    /// is polled.
    pub fn events(self) -> impl Stream<Item = Event> + Send + Unpin + 'a {
        let (sender, events) = futures_channel::mpsc::unbounded();
        let driver = self.on_event(move |event| drop(sender.unbounded_send(event)));
        stream::select(events, driver.into_future().into_stream().filter_map(|_| ready(None)))
    }

    /// Takes only the [next](Agent::next) step, so that another process can take the one after.
    /// No read starts early, and a stopped run stays stopped. Returns the stop, if there is one.
    ///
    /// Dropping it does not cancel the run, which goes on as it would after a crash.
    pub async fn step(self) -> Option<Stop> {
        let span = self.span();
        Box::pin(self.go(true).instrument(span)).await
    }

    fn span(&self) -> Span {
        self.agent.map_or_else(Span::none, |agent| trace::agent(self.run, &*agent.0.model))
    }

    async fn go(self, stepwise: bool) -> Option<Stop> {
        let Self { toolbox, agent, unattended, run, listeners, cancellation, journal, output } =
            self;
        let mut guard = CancelOnDrop { run, journal, armed: !stepwise };
        let (run, agent) = (&mut *guard.run, agent.map(|agent| &*agent.0));
        let limits = &agent.map_or_else(Limits::default, |agent| agent.settings.limits.clone());
        let tell_all = |event: Event| listeners.iter().for_each(|listen| listen(event.clone()));
        let listener = Listener((!listeners.is_empty()).then_some(&tell_all));

        let max_time = limits.max_time;
        let spent = if stepwise { run.running_for() } else { Duration::ZERO };
        let time_left = max_time.map(|limit| limit.saturating_sub(spent));
        // A child, so that running out of time does not cancel the application's own token.
        let token = cancellation.as_ref().map(CancellationToken::child_token);
        let token = token.or_else(|| max_time.map(|_| CancellationToken::new()));
        let (halt, scope) = (Halt(token.as_ref()), &toolbox.scope(run));
        let invoker = Invoker { toolbox, scope, listener, halt };
        let journal = guard.journal.as_deref_mut().map(|journal| journal as &mut dyn Journal);
        let mut executor = Executor::new(invoker, journal, unattended);
        executor.stepwise = stepwise;
        let mut requester = agent.map(|agent| Requester::new(agent, invoker, output.as_ref()));

        let halted = || {
            let cancelled = cancellation.as_ref().is_some_and(|token| token.is_cancelled());
            max_time.filter(|_| !cancelled).map_or_else(Stop::cancelled, out_of_time)
        };
        let steps = async {
            if !stepwise {
                run.resume();
            }
            let mut stepped = false;
            loop {
                if halt.has_fired() && run.stop().is_none() {
                    executor.drop_early();
                    run.abandon(halted());
                }
                if agent.is_none() && run.round.is_none() && run.stop().is_none() {
                    run.record(Record::Stopped(Stop::new(StopReason::Answered, "")));
                }
                let step = run.next(limits);
                executor.save(run, Durability::Crash).await?;
                match (step, &mut requester) {
                    (Step::Stop(stop), _) => return Ok(Some(stop)),
                    _ if std::mem::replace(&mut stepped, stepwise) => return Ok(None),
                    (Step::Request, Some(requester)) => requester.request(run, &mut executor).await,
                    _ => executor.finish_round(run).await?,
                }
            }
        };
        let outcome: Result<Option<Stop>, JournalError> = tokio::select! {
            biased;
            never = halt_after(time_left, halt) => match never {},
            outcome = steps => outcome,
        };
        drop(executor);
        let stop = outcome.unwrap_or_else(|error| {
            let stop = Stop::new(StopReason::JournalError, with_causes(&*error));
            if halt.has_fired() {
                guard.abandon(halted());
            } else if guard.run.stop().is_none() {
                // Open calls stay open, as after a crash, so that nothing is lost.
                guard.run.record(Record::Stopped(stop.clone()));
            }
            Some(stop)
        });
        guard.armed = false;
        stop.iter().for_each(|stop| listener.emit(|| Event::Stopped(stop.clone())));
        stop
    }
}

impl<'a> IntoFuture for Driver<'a> {
    type Output = Stop;
    type IntoFuture = BoxFuture<'a, Stop>;

    fn into_future(self) -> Self::IntoFuture {
        let span = self.span();
        // Only a single step can end without a stop.
        let or_cancelled = |stop: Option<Stop>| stop.unwrap_or_else(Stop::cancelled);
        let work = self.go(false).map(or_cancelled).instrument(span.clone());
        Box::pin(work.inspect(move |stop| trace::agent_ended(&span, stop)))
    }
}

async fn halt_after(limit: Option<Duration>, halt: Halt<'_>) -> Infallible {
    if let (Some(limit), Some(token)) = (limit, halt.0) {
        if !limit.is_zero() {
            tokio::time::sleep(limit).await;
        }
        token.cancel();
    }
    std::future::pending().await
}

fn out_of_time(limit: Duration) -> Stop {
    let limit = humantime::format_duration(limit);
    Stop::new(StopReason::MaxTime, format!("the run reached its time limit of {limit}"))
}

/// Keeps a dropped run from starting its leftover writes when it is next driven.
struct CancelOnDrop<'a> {
    run: &'a mut Run,
    journal: Option<&'a mut dyn Journal>,
    armed: bool,
}

impl CancelOnDrop<'_> {
    fn abandon(&mut self, stop: Stop) {
        if self.run.stop().is_none() {
            self.run.abandon(stop);
        }
        if let Some(journal) = &mut self.journal {
            journal.save_in_background(self.run);
        }
    }
}

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        if self.armed {
            self.abandon(Stop::cancelled());
        }
    }
}
