//! The loop: asks the run for its next step, takes it, and stores what came of it.

use std::time::Duration;

use tracing::Span;

use super::{
    Driver, Inner,
    interruption::{CancelOnDrop, Interruptions},
    respond::Responder,
};
use crate::{
    Next, OutputSchema, Run, Stop, StopReason, Toolbox,
    journal::{Durability, Journal, JournalError},
    text::with_causes,
    toolbox::{Executor, Halt, Invoker},
    trace,
};

/// What takes a run's steps.
#[derive(Clone, Copy)]
pub(super) enum Engine<'a> {
    Agent(&'a Inner),
    /// With no model, only the open calls are run.
    Toolbox(&'a Toolbox),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Pace {
    UntilStopped,
    OneStep,
}

struct Loop<'a> {
    engine: Engine<'a>,
    pace: Pace,
    output: Option<&'a OutputSchema>,
    invoker: Invoker<'a>,
    executor: Executor<'a>,
    interruptions: &'a Interruptions,
}

impl Loop<'_> {
    async fn run(&mut self, run: &mut Run) -> Result<Option<Stop>, JournalError> {
        let mut has_stepped = false;
        loop {
            if self.invoker.halt.has_fired() && run.stop().is_none() {
                self.executor.drop_early();
                run.abandon(self.interruptions.stop());
            }
            match self.engine {
                Engine::Agent(agent) => run.enforce(&agent.settings.limits),
                Engine::Toolbox(_) => run.stop_if_no_call_is_open(),
            }
            self.executor.save(run, Durability::Crash).await?;

            let next = self.invoker.toolbox.next(run);
            if matches!(next, Next::Stop(_)) || (has_stepped && self.pace == Pace::OneStep) {
                return Ok(run.stop().cloned());
            }
            self.take(&next, run).await?;
            has_stepped = true;
        }
    }

    async fn take(&mut self, step: &Next, run: &mut Run) -> Result<(), JournalError> {
        let (Next::Request, Engine::Agent(agent)) = (step, self.engine) else {
            return self.executor.execute(step.calls(), run).await;
        };
        let responder = Responder {
            agent,
            invoker: self.invoker,
            output: self.output,
            starts_early: self.pace == Pace::UntilStopped,
        };
        responder.respond(run, &mut self.executor).await;
        Ok(())
    }
}

impl Driver<'_> {
    /// Runs the loop under the drive's time limit and cancellation.
    pub(super) async fn drive(self, pace: Pace) -> Option<Stop> {
        let Self { engine, run, unanswered, publisher, cancellation, journal, output } = self;
        let is_whole_drive = pace == Pace::UntilStopped;
        if is_whole_drive && run.stop().is_some_and(|stop| !stop.reason.needs_new_allowance()) {
            run.resume();
        }
        let spent = if is_whole_drive { Duration::ZERO } else { run.running_for() };
        let interruptions = &Interruptions::new(cancellation, engine.max_time());
        let mut guard = CancelOnDrop { run, journal, armed: is_whole_drive };

        let toolbox = engine.toolbox();
        let scope = &toolbox.scope(guard.run);
        let listener = publisher.listener();
        let halt = Halt(interruptions.halt.as_ref());
        let stores_cuts = matches!(engine, Engine::Agent(_));
        let invoker = Invoker { toolbox, scope, listener, halt, stores_cuts };
        let journal = guard.journal.as_deref_mut().map(|journal| journal as &mut dyn Journal);
        let executor = Executor::new(invoker, journal, unanswered);
        let mut steps =
            Loop { engine, pace, output: output.as_ref(), invoker, executor, interruptions };
        let outcome = tokio::select! {
            biased;
            never = interruptions.watch_the_time(spent) => match never {},
            outcome = steps.run(guard.run) => outcome,
        };
        drop(steps);

        let stop = outcome.unwrap_or_else(|error| {
            let stop = Stop::new(StopReason::JournalError, with_causes(&*error));
            if halt.has_fired() {
                guard.abandon(interruptions.stop());
            } else if guard.run.stop().is_none() {
                // Open calls stay open, as after a crash, so that nothing is lost.
                guard.run.halt(stop.clone());
            }
            Some(stop)
        });
        guard.armed = false;
        if let Some(stop) = &stop {
            listener.finish(guard.run, stop);
        }
        stop
    }
}

impl<'a> Engine<'a> {
    fn toolbox(self) -> &'a Toolbox {
        match self {
            Self::Agent(agent) => &agent.toolbox,
            Self::Toolbox(toolbox) => toolbox,
        }
    }

    fn max_time(self) -> Option<Duration> {
        match self {
            Self::Agent(agent) => agent.settings.limits.max_time,
            Self::Toolbox(_) => None,
        }
    }

    pub fn span(self, run: &Run) -> Span {
        match self {
            Self::Agent(agent) => trace::agent(run, &*agent.model),
            Self::Toolbox(_) => Span::none(),
        }
    }
}
