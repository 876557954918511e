//! Runs the calls of one step, and starts reads while their reply still streams.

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
    gate::{Admission, Admitted},
    invoke::Done,
};
use crate::{
    CallId, Effect, NotRunCause, Outcome, Pending, Run, SignedDecision, ToolCall, ToolResult,
    journal::{Durability, Journal, JournalError},
    run::Execution,
};

/// How long a halted run waits for its journal.
const SAVE_GRACE: Duration = Duration::from_secs(2);

/// What happens to a call that needs approval when nobody answers.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Unanswered {
    Pause,
    Refuse,
}

pub(crate) struct Executor<'a> {
    invoker: Invoker<'a>,
    journal: Option<&'a mut dyn Journal>,
    unanswered: Unanswered,
    reads: FuturesUnordered<BoxFuture<'a, Done>>,
    /// Reads that have ended, and are not on record yet.
    finished: VecDeque<Done>,
    early: Early,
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
        unanswered: Unanswered,
    ) -> Self {
        Self {
            invoker,
            journal,
            unanswered,
            reads: FuturesUnordered::new(),
            finished: VecDeque::new(),
            early: Early::default(),
        }
    }

    /// Stores the new records, and then tells of them.
    pub async fn save(&mut self, run: &Run, durability: Durability) -> Result<(), JournalError> {
        self.store(run, durability).await?;
        self.invoker.listener.catch_up(run);
        Ok(())
    }

    /// Reads go on meanwhile. Once the run is halted, the journal has only a moment more.
    async fn store(&mut self, run: &Run, durability: Durability) -> Result<(), JournalError> {
        let Some(journal) = &mut self.journal else { return Ok(()) };
        let keep_reading = async {
            while let Some(done) = self.reads.next().await {
                self.finished.push_back(done);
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
        self.early.blocked |= !permitted || self.is_full();
        if self.early.blocked {
            return;
        }
        let id = CallId::at(run.rounds() + 1, self.early.started.len());
        match self.invoker.toolbox.admit(id, &call, run, self.invoker.scope) {
            // A permit goes on record, and there is no round for that yet.
            Admission::Run(admitted)
                if !admitted.compiled.tool.definition.has_consequences()
                    && admitted.permit.is_none() =>
            {
                self.early.started.push(Some(call.clone()));
                self.reads.push(Box::pin(self.invoker.invoke(id, call, admitted)));
            }
            Admission::Refuse(_, Some(Effect::Read)) => self.early.started.push(None),
            Admission::Refuse(_, None) if self.invoker.toolbox.definition(&call.name).is_none() => {
                self.early.started.push(None);
            }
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

    /// Drops what was started early, unless the reply that was kept has those very calls open.
    pub fn confirm_early(&mut self, run: &Run) {
        let is_open = |index: usize, started: &Arc<ToolCall>| {
            run.open_call(CallId::at(run.rounds(), index)) == Some(started)
        };
        let mut started = self.early.started.iter().enumerate();
        let all_open =
            started.all(|(index, call)| call.as_ref().is_none_or(|it| is_open(index, it)));
        if !all_open || run.open_calls().next().is_none() {
            self.drop_early();
        }
    }

    /// Gives each of these calls its result, unless the run pauses for approval or is halted.
    pub async fn execute(&mut self, calls: &[CallId], run: &mut Run) -> Result<(), JournalError> {
        let started = std::mem::take(&mut self.early).started;
        while let Some(done) = self.finished.pop_front() {
            self.settle(done, run, Durability::Crash).await?;
        }
        for &id in calls {
            let has_started = started.get(id.index()).is_some_and(Option::is_some);
            if !has_started && let Some(call) = run.open_call(id).cloned() {
                self.dispatch(id, &call, run).await?;
            }
            if run.stop().is_some() || self.invoker.halt.has_fired() {
                break;
            }
        }
        self.wait_for_reads(run).await?;
        self.invoker.toolbox.rules().learn_from(run);
        Ok(())
    }

    async fn dispatch(
        &mut self,
        id: CallId,
        call: &Arc<ToolCall>,
        run: &mut Run,
    ) -> Result<(), JournalError> {
        if run.has_archive() && call.name == self.invoker.toolbox.reader_name() {
            let execution = Execution { effect: Some(Effect::Read), ..Execution::default() };
            let done = Done { id, result: run.read_result(call), execution };
            return self.settle(done, run, Durability::Crash).await;
        }
        loop {
            let (result, effect) =
                match self.invoker.toolbox.admit(id, call, run, self.invoker.scope) {
                    Admission::Run(admitted) => {
                        let effect = admitted.compiled.tool.definition.effect;
                        if let Some(permit) = &admitted.permit
                            && !self.invoker.toolbox.use_permit(permit, effect, id, run)
                        {
                            continue;
                        }
                        return self.start(id, call.clone(), admitted, run).await;
                    }
                    Admission::Refuse(result, effect) => (result, effect),
                    Admission::Deny(result, effect, rule) => {
                        run.note_ruling(id, rule);
                        (result, Some(effect))
                    }
                    Admission::Ask(pending, effect) => {
                        let pending = Arc::from(pending);
                        if let Some(decision) = Box::pin(self.ask(&pending, run)).await? {
                            let _ = run.decide(id, decision);
                            // The gate looks again: the person may have taken hours.
                            continue;
                        }
                        if self.invoker.halt.has_fired() {
                            return Ok(());
                        }
                        if self.unanswered == Unanswered::Pause {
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
            return self.settle(Done { id, result, execution }, run, Durability::Crash).await;
        }
    }

    async fn start(
        &mut self,
        id: CallId,
        call: Arc<ToolCall>,
        admitted: Admitted,
        run: &mut Run,
    ) -> Result<(), JournalError> {
        let writes = admitted.compiled.tool.definition.writes();
        while (writes || self.is_full())
            && let Some(done) = self.next_read().await
        {
            self.settle(done, run, Durability::Crash).await?;
        }
        if self.invoker.halt.has_fired() {
            return Ok(());
        }
        let invocation = Box::pin(self.invoker.invoke(id, call, admitted));
        if !writes {
            self.reads.push(invocation);
            return Ok(());
        }
        run.begin_write(id);
        let saved = self.save(run, Durability::PowerLoss).await;
        if saved.is_err() || self.invoker.halt.has_fired() {
            let text = "Not run: the run was stopped first.";
            let result = ToolResult::not_run(NotRunCause::RunStopped, text);
            run.finish_call(id, result, Execution::default());
            return saved;
        }
        self.settle(invocation.await, run, Durability::PowerLoss).await
    }

    /// Puts the question, and returns the answer if there is one now.
    async fn ask(
        &mut self,
        pending: &Arc<Pending>,
        run: &mut Run,
    ) -> Result<Option<SignedDecision>, JournalError> {
        self.wait_for_reads(run).await?;
        run.ask(pending.clone());
        let Invoker { toolbox, scope, halt, .. } = self.invoker;
        let Some(approver) = &toolbox.0.approver else { return Ok(None) };
        self.save(run, Durability::Crash).await?;
        let decision = halt.unless_fired(approver.decide(pending, &scope.caller)).await.flatten();
        Ok(decision.map(|decision| SignedDecision { by: approver.name(), ..decision.into() }))
    }

    /// Stops the run with every question that it will need answered, so that one visit can do.
    fn pause(&self, run: &mut Run) {
        let Invoker { toolbox, scope, .. } = self.invoker;
        let admissions: Vec<_> =
            run.open_calls().map(|(id, call)| toolbox.admit(id, call, run, scope)).collect();
        for admission in admissions {
            if let Admission::Ask(pending, _) = admission {
                run.ask(pending.into());
            }
        }
        run.wait_for_decisions();
    }

    fn is_full(&self) -> bool {
        self.reads.len() >= self.invoker.toolbox.0.max_concurrent_reads
    }

    async fn wait_for_reads(&mut self, run: &mut Run) -> Result<(), JournalError> {
        while let Some(done) = self.next_read().await {
            self.settle(done, run, Durability::Crash).await?;
        }
        Ok(())
    }

    async fn next_read(&mut self) -> Option<Done> {
        match self.finished.pop_front() {
            Some(done) => Some(done),
            None => self.reads.next().await,
        }
    }

    async fn settle(
        &mut self,
        Done { id, result, execution }: Done,
        run: &mut Run,
        durability: Durability,
    ) -> Result<(), JournalError> {
        run.finish_call(id, result, execution);
        self.save(run, durability).await
    }
}
