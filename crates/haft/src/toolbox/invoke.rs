//! Runs one admitted call: hooks, cache, retries, deadline and panics.

use std::{
    future::poll_fn,
    panic::AssertUnwindSafe,
    pin::pin,
    sync::Arc,
    task::Poll,
    time::{Duration, Instant},
};

use futures_util::FutureExt;
use serde_json::Value;
use tokio::{
    sync::mpsc,
    time::{sleep, timeout},
};
use tracing::Instrument;

use super::{Halt, Toolbox, cache::ResultCache, compile::Compiled, finish, gate::Admitted};
use crate::{
    CallId, CheckedCall, Context, Definition, Event, NotRunCause, Outcome, Output, Payload, Scope,
    ToolCall, ToolError, ToolResult,
    cut::Handle,
    event::Listener,
    run::{self, Execution},
    tool::{Failure, is_wordless},
    trace,
};

/// How long a tool that listens for cancellation has to return what it has.
const GRACE: Duration = Duration::from_secs(3);
const MAX_WAITING_REPORTS: usize = 64;
const FIRST_RETRY_WAIT: Duration = Duration::from_millis(100);
const MAX_RETRY_WAIT: Duration = Duration::from_secs(5);

/// What all the calls of one run share.
#[derive(Clone, Copy)]
pub(crate) struct Invoker<'a> {
    pub toolbox: &'a Toolbox,
    pub scope: &'a Arc<Scope>,
    pub listener: Listener<'a>,
    pub halt: Halt<'a>,
    /// Whether the run has a model, which can read what is cut from a result.
    pub stores_cuts: bool,
}

/// A call's result, and how it came about.
pub(super) struct Done {
    pub id: CallId,
    pub result: ToolResult,
    pub execution: Execution,
}

enum Interruption {
    Panic,
    Deadline(Duration),
    Halt,
}

impl From<Interruption> for ToolError {
    fn from(interruption: Interruption) -> Self {
        Self::cut_short(Output::trusted(match interruption {
            // A panic's message is for the programmer, and may hold anything.
            Interruption::Panic => {
                "The tool crashed. This is a fault in the tool, not in the call.".into()
            }
            Interruption::Deadline(limit) => format!(
                "The tool timed out after {}. Ask for less, or try another way.",
                humantime::format_duration(limit)
            ),
            Interruption::Halt => "The call was cancelled before it finished.".into(),
        }))
    }
}

impl Invoker<'_> {
    pub(super) async fn invoke(self, id: CallId, call: Arc<ToolCall>, admitted: Admitted) -> Done {
        let Admitted { compiled, arguments, repairs, .. } = admitted;
        let compiled = &*compiled;
        let tool = compiled.tool.definition();
        self.listener.emit(|| Event::CallStarted { id, call });
        let started_at = run::now();
        let clock = Instant::now();
        let span = trace::tool(id, tool);
        let _writing = tool.writes().then(|| self.toolbox.begin_write());

        let work = async {
            if tool.writes() && !Box::pin(self.wait_for_stragglers(tool.timeout)).await {
                let text = "Not run: an earlier write that was cut short is still running.";
                return Raw::not_run(NotRunCause::EarlierWriteRunning, text.into());
            }
            match self.toolbox.hooks() {
                [] => self.call(id, compiled, arguments).await,
                _ => Box::pin(self.call_with_hooks(id, compiled, arguments)).await,
            }
        };
        let Raw { mut result, omitted, payload, cached, trusted } =
            work.instrument(span.clone()).await;
        let secrets = &self.toolbox.0.secrets;
        finish::prepare_for_model(&mut result, secrets);
        let is_cut = finish::is_over_cap(&result, omitted, tool);
        let mut uncut = None;
        if is_cut {
            let handle = Handle { reader: self.toolbox.reader_name(), call: id };
            uncut =
                finish::apply_cap(&mut result, omitted, tool, self.stores_cuts.then_some(handle));
        }
        trace::tool_ended(&span, result.outcome);

        let execution = Execution {
            effect: Some(tool.effect),
            started_at,
            took: clock.elapsed().as_micros() as u64,
            cached,
            untrusted: tool.untrusted && !trusted && result.outcome != Outcome::NotRun,
            private: tool.private && result.outcome != Outcome::NotRun,
            repairs,
            uncut,
            payload: payload.filter(|_| !is_cut).and_then(|it| finish::mask_payload(it, secrets)),
        };
        Done { id, result, execution }
    }

    /// Says whether the run's earlier writes all ended in time.
    async fn wait_for_stragglers(self, limit: Duration) -> bool {
        self.bounded(limit, self.toolbox.0.stragglers.wait_for(&self.scope.run)).await.is_ok()
    }

    async fn call_with_hooks(self, id: CallId, compiled: &Compiled, arguments: Value) -> Raw {
        let tool = compiled.tool.definition();
        let checked = CheckedCall { id, tool, arguments: &arguments, scope: self.scope };
        for hook in self.toolbox.hooks() {
            let verdict =
                self.bounded(tool.timeout, async { hook.before_call(&checked).await }).await;
            let failed = |_| Err(ToolError::new("Not run: a check of this call did not finish."));
            if let Err(refusal) = verdict.unwrap_or_else(failed) {
                return Raw::not_run(NotRunCause::Hook, refusal.output);
            }
        }
        let mut raw = self.call(id, compiled, arguments.clone()).await;
        let before = raw.result.clone();
        for hook in self.toolbox.hooks() {
            let work = async { hook.after_call(&checked, &mut raw.result).await };
            if self.bounded(tool.timeout, work).await.is_err() {
                // The hook may have been there to redact, so the result cannot go out.
                let withheld =
                    "The tool ran, but its result is withheld: a check of it did not finish.";
                return Raw::from_call(Err(ToolError::cut_short(withheld)), tool);
            }
        }
        if raw.result != before {
            // What a hook has redacted must not leave by the other way.
            raw.payload = None;
            raw.trusted = is_wordless(&raw.result.content);
        }
        raw
    }

    async fn call(self, id: CallId, compiled: &Compiled, arguments: Value) -> Raw {
        let tool = compiled.tool.definition();
        match &compiled.cache {
            Some(cache) => Box::pin(self.call_through(cache, id, compiled, arguments)).await,
            None => Raw::from_call(self.call_with_retries(id, compiled, arguments).await, tool),
        }
    }

    async fn call_through(
        self,
        cache: &ResultCache,
        id: CallId,
        compiled: &Compiled,
        arguments: Value,
    ) -> Raw {
        let tool = compiled.tool.definition();
        let key = self.toolbox.cache_key(self.scope, &arguments);
        // Other runs may wait for this call. If this run halts, the call is dropped and one of
        // them takes over, where a "cancelled" result would have been shared with them.
        let call = Self { halt: Halt(None), ..self }.call_with_retries(id, compiled, arguments);
        let attempt = tool.timeout.saturating_add(GRACE + MAX_RETRY_WAIT);
        let longest = attempt.saturating_mul(tool.retries.saturating_add(1));
        let outcome = self.bounded(longest, cache.get_or_call(key, call)).await;
        let (output, cached) = outcome.unwrap_or_else(|why| (Err(why.into()), false));
        Raw { cached, ..Raw::from_call(output, tool) }
    }

    async fn call_with_retries(
        self,
        id: CallId,
        compiled: &Compiled,
        mut arguments: Value,
    ) -> Result<Output, ToolError> {
        let mut retries = compiled.tool.definition.retries;
        let mut wait = FIRST_RETRY_WAIT;
        loop {
            let copy = if retries > 0 { arguments.clone() } else { arguments.take() };
            match self.attempt(id, compiled, copy).await {
                Err(error) if retries > 0 && error.failure != Failure::Lasting => {
                    self.halt.unless_fired(Box::pin(sleep(wait))).await.ok_or(error)?;
                }
                outcome => return outcome,
            }
            retries -= 1;
            wait = MAX_RETRY_WAIT.min(wait * 2);
        }
    }

    async fn attempt(
        self,
        id: CallId,
        compiled: &Compiled,
        arguments: Value,
    ) -> Result<Output, ToolError> {
        let Compiled { tool, returns, .. } = compiled;
        let secrets = self.toolbox.0.secrets.clone();
        let (reporter, reports) =
            self.listener.is_present().then(|| mpsc::channel(MAX_WAITING_REPORTS)).unzip();
        // A capture keeps this much at each end.
        let stored = if self.stores_cuts { run::MAX_STORED_CHARACTERS / 2 } else { 0 };
        let definition = tool.definition.clone();
        let context =
            Context::in_run(id, self.scope.clone(), definition, secrets, reporter, stored);
        let mut running = CancelOnDrop { context: Some(&context), toolbox: self.toolbox };
        let mut work = pin!(async {
            let mut work = tool.call(arguments, context.clone());
            let Some(mut reports) = reports else { return work.await };
            poll_fn(|task| {
                let outcome = work.poll_unpin(task);
                while let Poll::Ready(Some(progress)) = reports.poll_recv(task) {
                    self.listener.emit(|| Event::Progress { id, progress });
                }
                outcome
            })
            .await
        });

        let interruption = match self.bounded(tool.definition.timeout, &mut work).await {
            Ok(outcome) => {
                running.context = None;
                return match returns {
                    Some(returns) => returns.check(outcome?, tool.definition()),
                    None => outcome,
                };
            }
            Err(interruption) => interruption,
        };
        let listens =
            context.listens_for_cancellation() && !matches!(interruption, Interruption::Panic);
        drop(running);
        let mut error = ToolError::from(interruption);
        if listens
            && let Ok(Ok(outcome)) =
                Box::pin(timeout(GRACE, AssertUnwindSafe(work).catch_unwind())).await
        {
            let so_far = outcome.unwrap_or_else(|error| error.output);
            if !so_far.is_empty() {
                error.output =
                    error.output.and(Output::trusted("Its output until then:")).and(so_far);
            }
        }
        Err(error)
    }

    async fn bounded<T>(
        self,
        limit: Duration,
        work: impl Future<Output = T>,
    ) -> Result<T, Interruption> {
        tokio::select! {
            biased;
            outcome = AssertUnwindSafe(work).catch_unwind() => outcome.map_err(|_| Interruption::Panic),
            () = self.halt.fired() => Err(Interruption::Halt),
            // In a block, so that a call that is ready at once costs no timer.
            () = async { sleep(limit).await } => Err(Interruption::Deadline(limit)),
        }
    }
}

/// A result before masking and the output cap.
struct Raw {
    result: ToolResult,
    omitted: u64,
    payload: Option<Arc<Payload>>,
    cached: bool,
    trusted: bool,
}

impl Raw {
    fn new(outcome: Outcome, output: Output) -> Self {
        let trusted = output.is_trusted();
        let Output { content, omitted, payload, .. } = output;
        let result = ToolResult::with_content(outcome, content);
        Self { result, omitted, payload, cached: false, trusted }
    }

    fn not_run(cause: NotRunCause, output: Output) -> Self {
        let mut raw = Self::new(Outcome::NotRun, output);
        raw.result.cause = Some(cause);
        raw
    }

    fn from_call(outcome: Result<Output, ToolError>, tool: &Definition) -> Self {
        match outcome {
            Ok(output) => Self::new(Outcome::Succeeded, output),
            Err(error) if error.failure == Failure::CutShort && tool.writes() => {
                let warning = Output::trusted(ToolResult::UNKNOWN_OUTCOME);
                Self::new(Outcome::Unknown, error.output.and(warning))
            }
            Err(error) => Self::new(Outcome::Failed, error.output),
        }
    }
}

/// Tells a tool that nobody waits for it any more, however the waiting ended. A blocking tool
/// cannot be dropped, so this is all that reaches it.
struct CancelOnDrop<'a> {
    context: Option<&'a Context>,
    toolbox: &'a Toolbox,
}

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        let Some(context) = self.context else { return };
        context.cancellation().cancel();
        if context.tool().writes() {
            self.toolbox.0.stragglers.add(context.run.clone(), context.liveness());
        }
    }
}
