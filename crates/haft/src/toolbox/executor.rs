//! Puts one reply's calls in order: reads together, writes alone.

use std::{
    collections::VecDeque,
    convert::Infallible,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures_util::{StreamExt, future::BoxFuture, stream::FuturesUnordered};

use super::{
    Invoker,
    gate::{Admitted, Verdict},
    invoke::Done,
};
use crate::{
    CallId, Effect, Outcome, Pending, Run, Stop, StopReason, ToolCall, ToolResult,
    journal::{Durability, Journal, JournalError},
    run::{Execution, Record},
};

/// How long a halted run waits for its journal.
const SAVE_GRACE: Duration = Duration::from_secs(2);

/// What happens to a call that needs approval when nobody answers.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Unattended {
    Pause,
    Refuse,
}

pub(crate) struct Executor<'a> {
    invoker: Invoker<'a>,
    journal: Option<&'a mut dyn Journal>,
    unattended: Unattended,
    reads: FuturesUnordered<BoxFuture<'a, Done>>,
    /// Reads that have ended, and are not on record yet.
    finished: VecDeque<Done>,
    early: Early,
    /// Whether a round is taken one step at a time, and so never begun early.
    pub stepwise: bool,
}

/// The calls of a reply that is still streaming.
#[derive(Default)]
struct Early {
    /// By position: the calls that were started.
    started: Vec<Option<Arc<ToolCall>>>,
    /// Whether a call that must wait has come, so that all after it wait too.
    blocked: bool,
}

impl<'a> Executor<'a> {
    pub fn new(
        invoker: Invoker<'a>,
        journal: Option<&'a mut dyn Journal>,
        unattended: Unattended,
    ) -> Self {
        Self {
            invoker,
            journal,
            unattended,
            reads: FuturesUnordered::new(),
            finished: VecDeque::new(),
            early: Early::default(),
            stepwise: false,
        }
    }

    /// Reads go on meanwhile. Once the run is halted, the journal has only a moment more.
    pub async fn save(&mut self, run: &Run, durability: Durability) -> Result<(), JournalError> {
        let Some(journal) = &mut self.journal else { return Ok(()) };
        let (reads, finished) = (&mut self.reads, &mut self.finished);
        let keep_reading = async {
            while let Some(done) = reads.next().await {
                finished.push_back(done);
            }
            std::future::pending::<Infallible>().await
        };
        let halt = self.invoker.halt;
        let give_up = async {
            halt.fired().await;
            Box::pin(tokio::time::sleep(SAVE_GRACE)).await;
        };
        tokio::select! {
            biased;
            saved = journal.save(run, durability) => saved,
            () = give_up => Err("the journal did not answer before the run was stopped".into()),
            never = keep_reading => match never {},
        }
    }

    /// Takes the next call of a streaming reply, and starts it if it is a harmless read.
    pub fn start_early(&mut self, call: Arc<ToolCall>, permitted: bool, run: &Run) {
        self.early.blocked |= !permitted || self.stepwise || self.is_full();
        if self.early.blocked {
            return;
        }
        let id = CallId::at(run.rounds() + 1, self.early.started.len());
        match self.invoker.toolbox.admit(id, &call, run, self.invoker.scope) {
            Verdict::Run(admitted) if !admitted.compiled.tool.definition.has_consequences() => {
                self.early.started.push(Some(call.clone()));
                self.reads.push(Box::pin(self.invoker.invoke(id, call, admitted)));
            }
            Verdict::Refuse(_, None | Some(Effect::Read)) => self.early.started.push(None),
            _ => self.early.blocked = true,
        }
    }

    /// Lets early reads make progress.
    pub fn poll_early(&mut self, context: &mut Context) {
        while !self.reads.is_empty()
            && let Poll::Ready(Some(done)) = self.reads.poll_next_unpin(context)
        {
            self.finished.push_back(done);
        }
    }

    /// Drops whatever was started for a reply that will not be used.
    pub fn drop_early(&mut self) {
        self.early = Early::default();
        self.finished.clear();
        if !self.reads.is_empty() {
            self.reads.clear();
        }
    }

    /// Gives every open call its result, unless the run pauses for approval or is halted.
    pub async fn finish_round(&mut self, run: &mut Run) -> Result<(), JournalError> {
        let Some(round) = &run.round else { return Ok(()) };
        let (number, reply) = (round.number, round.reply.clone());
        let unchanged = |(index, started): (usize, &Option<Arc<ToolCall>>)| {
            started.as_ref().is_none_or(|started| {
                reply
                    .calls
                    .get(index)
                    .is_some_and(|call| Arc::ptr_eq(call, started) || call == started)
            })
        };
        if !self.early.started.iter().enumerate().all(unchanged) {
            self.drop_early();
        }
        let started = std::mem::take(&mut self.early).started;
        while let Some(done) = self.finished.pop_front() {
            self.settle(done, run, Durability::Crash).await?;
        }

        let last =
            self.stepwise.then(|| self.invoker.toolbox.next_step(run).calls().last().copied());
        let end = last.flatten().map_or(reply.calls.len(), |last| last.index() + 1);
        for (index, call) in reply.calls.iter().enumerate().take(end) {
            let id = CallId::at(number, index);
            let open = run.slot(id).is_some_and(|slot| slot.result().is_none());
            if open && started.get(index).is_none_or(Option::is_none) {
                self.dispatch(id, call, run).await?;
            }
            if run.stop().is_some() || self.invoker.halt.has_fired() {
                break;
            }
        }
        self.wait_for_reads(run).await
    }

    async fn dispatch(
        &mut self,
        id: CallId,
        call: &Arc<ToolCall>,
        run: &mut Run,
    ) -> Result<(), JournalError> {
        loop {
            let (result, effect) =
                match self.invoker.toolbox.admit(id, call, run, self.invoker.scope) {
                    Verdict::Run(admitted) => {
                        return self.start(id, call.clone(), admitted, run).await;
                    }
                    Verdict::Refuse(result, effect) => (result, effect),
                    Verdict::Ask(pending, effect) => {
                        let pending = Arc::new(pending);
                        if Box::pin(self.ask(&pending, run)).await? {
                            // The gate looks again: the person may have taken hours.
                            continue;
                        }
                        if self.invoker.halt.has_fired() {
                            return Ok(());
                        }
                        if self.unattended == Unattended::Pause {
                            self.pause(run);
                            return Ok(());
                        }
                        let text = format!(
                            "Not run: this call needs approval, because {}.",
                            pending.reason
                        );
                        (ToolResult::new(Outcome::Unapproved, text), Some(effect))
                    }
                };
            let untrusted = self.invoker.toolbox.refusal_is_untrusted(call, self.invoker.scope);
            let execution = Execution { effect, untrusted, ..Execution::default() };
            let done =
                self.invoker.announce(call.clone(), Done { id, result: result.into(), execution });
            return self.settle(done, run, Durability::Crash).await;
        }
    }

    async fn start(
        &mut self,
        id: CallId,
        call: Arc<ToolCall>,
        admitted: Admitted<'a>,
        run: &mut Run,
    ) -> Result<(), JournalError> {
        let writes = admitted.compiled.tool.definition.writes();
        while (writes || self.is_full()) && self.wait_for_a_read(run).await? {}
        if self.invoker.halt.has_fired() {
            return Ok(());
        }
        let invocation = Box::pin(self.invoker.invoke(id, call, admitted));
        if !writes {
            self.reads.push(invocation);
            return Ok(());
        }
        run.record(Record::Began(id));
        let saved = self.save(run, Durability::PowerLoss).await;
        if saved.is_err() || self.invoker.halt.has_fired() {
            let result =
                ToolResult::new(Outcome::NotRun, "Not run: the run was stopped first.").into();
            run.record(Record::Finished { call: id, result, execution: Execution::default() });
            return saved;
        }
        self.settle(invocation.await, run, Durability::PowerLoss).await
    }

    /// Puts the question, and says whether it was answered.
    async fn ask(&mut self, pending: &Arc<Pending>, run: &mut Run) -> Result<bool, JournalError> {
        self.wait_for_reads(run).await?;
        record_question(pending.clone(), run);
        let Some(approver) = &self.invoker.toolbox.0.approver else { return Ok(false) };
        self.save(run, Durability::Crash).await?;
        let decision =
            self.invoker.halt.unless_fired(approver.decide(pending, &self.invoker.scope.caller));
        let Some(decision) = decision.await.flatten() else { return Ok(false) };
        run.record(Record::Decided { call: pending.call, decision });
        Ok(true)
    }

    /// Stops the run with every question that it will need answered, so that one visit can do.
    fn pause(&self, run: &mut Run) {
        let Invoker { toolbox, scope, .. } = self.invoker;
        let open = run.round.iter().flat_map(|round| round.open_calls());
        let verdicts: Vec<_> =
            open.map(|(id, call, _)| toolbox.admit(id, call, run, scope)).collect();
        for verdict in verdicts {
            if let Verdict::Ask(pending, _) = verdict {
                record_question(pending.into(), run);
            }
        }
        let waiting: Vec<_> = run.pending().map(|p| format!("{} (`{}`)", p.call, p.name)).collect();
        let detail = format!("approval is needed for call {}", waiting.join(", "));
        run.record(Record::Stopped(Stop::new(StopReason::Waiting, detail)));
    }

    fn is_full(&self) -> bool {
        self.reads.len() >= self.invoker.toolbox.0.max_concurrent_reads
    }

    async fn wait_for_reads(&mut self, run: &mut Run) -> Result<(), JournalError> {
        while self.wait_for_a_read(run).await? {}
        Ok(())
    }

    /// Says whether there was one.
    async fn wait_for_a_read(&mut self, run: &mut Run) -> Result<bool, JournalError> {
        let done = match self.finished.pop_front() {
            Some(done) => Some(done),
            None => self.reads.next().await,
        };
        let Some(done) = done else { return Ok(false) };
        self.settle(done, run, Durability::Crash).await.map(|()| true)
    }

    async fn settle(
        &mut self,
        done: Done,
        run: &mut Run,
        durability: Durability,
    ) -> Result<(), JournalError> {
        let Done { id, result, execution } = done;
        run.record(Record::Finished { call: id, result, execution });
        self.save(run, durability).await
    }
}

fn record_question(pending: Arc<Pending>, run: &mut Run) {
    if run.slot(pending.call).and_then(|slot| slot.pending()) != Some(&pending) {
        run.record(Record::Asked(pending));
    }
}
