//! Takes a request step: consults the hooks, asks the model, and starts reads as they stream in.

use std::{future::poll_fn, sync::Arc, time::Duration};

use futures_util::FutureExt;
use parking_lot::Mutex;
use tracing::Instrument;

use super::Inner;
use crate::{
    Event, NextRequest, OutputSchema, Run, Stop, StopReason, ToolCall, ToolChoice,
    model::{
        Attempt, Delta, Finish, ModelError, ModelErrorKind, ModelInfo, Offer, Request,
        RequestOptions, Response,
    },
    run::{self, Expectation, Plan},
    text::quoted,
    toolbox::{Executor, Invoker},
    trace,
};

pub(super) struct Responder<'a> {
    pub agent: &'a Inner,
    pub invoker: Invoker<'a>,
    pub output: Option<&'a OutputSchema>,
    pub starts_early: bool,
}

/// What the model has reported, and the run or the executor has yet to hear.
enum Report {
    Sent { at: u64, attempt: Attempt },
    Call(Arc<ToolCall>),
    Failed { at: u64, error: ModelError, retry_in: Option<Duration> },
}

#[derive(Default)]
struct Inbox {
    reports: Vec<Report>,
    has_sent: bool,
    /// The error of the latest attempt, if its model has given up. A wrapper may ask another.
    given_up: Option<ModelError>,
}

impl Responder<'_> {
    /// Leaves the run with a new round, a stop or a reason to ask again, unless it is halted.
    pub async fn respond(&self, run: &mut Run, executor: &mut Executor<'_>) -> Option<()> {
        let Inner { toolbox, settings, .. } = self.agent;
        if let Some(plan) = run.plan_compaction(settings)
            && run.knows_window_of(&*self.agent.model)
        {
            return Box::pin(self.compact(plan, run, executor)).await;
        }
        let options = self.consult_hooks(run).await?;
        self.invoker.halt.unless_fired(std::pin::pin!(toolbox.refresh())).await?;
        let mut tools = toolbox.offer(self.invoker.scope);
        if let Some(problem) = self.setup_problem(&tools, &options.tool_choice) {
            run.refuse(problem);
            return None;
        }
        if run.has_archive() {
            tools = Run::with_reader(&tools, toolbox.reader_name());
        }
        let (request, expected) = run.request(settings, options, tools, self.output);
        let position = run.entries().len();
        match self.ask_model(request, Some(&expected), run, executor).await? {
            Ok(response) => {
                let resolved = toolbox.resolve_all(&response.reply.calls);
                run.receive(response, resolved, &expected);
            }
            Err(error) => run.receive_error(error, &expected),
        }
        executor.confirm_early(run);
        if !toolbox.hooks().is_empty()
            && let Err(why) = Box::pin(self.show_reply(run, position)).await?
        {
            executor.drop_early();
            run.abandon(Stop::new(StopReason::Hook, why));
        }
        Some(())
    }

    /// Makes room in the context window, in place of a request.
    async fn compact(
        &self,
        mut plan: Plan,
        run: &mut Run,
        executor: &mut Executor<'_>,
    ) -> Option<()> {
        run.stop_if_stuck(&plan);
        if run.stop().is_some() {
            return None;
        }
        let reader = self.agent.toolbox.reader_name();
        if plan.needs_summary() {
            let mut notes = None;
            if let Some(request) = run.summary_request(&mut plan, &self.agent.settings) {
                notes = self.ask_for_notes(request, &mut plan, run, executor).await?;
            }
            run.add_summary(&mut plan, notes.as_deref(), reader);
        }
        run.record_compaction(plan, reader);
        Some(())
    }

    /// The model's summary, if it gives one, unless the run is stopped meanwhile.
    async fn ask_for_notes(
        &self,
        mut request: Request,
        plan: &mut Plan,
        run: &mut Run,
        executor: &mut Executor<'_>,
    ) -> Option<Option<String>> {
        use ModelErrorKind::{ContextFull, MalformedReply};
        // A change of `tool_choice` loses Anthropic's prompt cache, so words are tried first.
        for choice in [ToolChoice::Auto, ToolChoice::None] {
            request.options.tool_choice = choice;
            match self.ask_model(request.clone(), None, run, executor).await? {
                Ok(Response { reply, finish, usage }) => {
                    plan.add_cost(usage);
                    let is_usable =
                        matches!(finish, Finish::Complete | Finish::CutOff { in_call: false });
                    let is_only_text =
                        reply.calls.is_empty() || request.options.tool_choice == ToolChoice::None;
                    if is_usable && is_only_text && !reply.text.trim().is_empty() {
                        return Some(Some(reply.text));
                    }
                }
                Err(error) if error.kind == ContextFull => break,
                Err(error) if error.kind == MalformedReply => {}
                // Resuming tries again, where going on would lose what the model has found.
                Err(error) => {
                    run.stop_for(error);
                    return None;
                }
            }
        }
        Some(None)
    }

    /// The options of the next request, unless the run is stopped meanwhile.
    async fn consult_hooks(&self, run: &mut Run) -> Option<RequestOptions> {
        let settings = &self.agent.settings;
        let mut next = NextRequest {
            tool_choice: run.tool_choice(settings),
            max_tokens: settings.options.max_tokens,
            note: None,
            note_is_untrusted: false,
            untrusted_source: None,
            stop: None,
        };
        for hook in self.agent.toolbox.hooks() {
            self.invoker.halt.unless_fired(hook.before_request(run, &mut next)).await?;
            if let Some(source) = next.untrusted_source.take() {
                run.note_untrusted(source);
            }
            if let Some(why) = next.stop.take() {
                run.halt(Stop::new(StopReason::Hook, why));
                return None;
            }
            let is_untrusted = std::mem::take(&mut next.note_is_untrusted);
            if let Some(note) = next.note.take() {
                if is_untrusted {
                    run.note_untrusted("a note from a hook");
                }
                run.note(note);
            }
        }
        let NextRequest { tool_choice, max_tokens, .. } = next;
        Some(RequestOptions { tool_choice, max_tokens, format: None, ..settings.options })
    }

    /// Shows the hooks the reply that was kept since this position, if one was.
    async fn show_reply(&self, run: &Run, position: usize) -> Option<Result<(), String>> {
        let reply = run.entries()[position..].iter().find_map(|entry| entry.record.reply())?;
        for hook in self.agent.toolbox.hooks() {
            if let Err(why) = self.invoker.halt.unless_fired(hook.after_reply(run, reply)).await? {
                return Some(Err(why));
            }
        }
        Some(Ok(()))
    }

    fn setup_problem(&self, offer: &Offer, choice: &ToolChoice) -> Option<String> {
        let lacking = |((id, _), _): &&_| self.invoker.scope.states.find(*id).is_none();
        if let Some(((_, kind), tool)) = offer.needs.iter().find(lacking) {
            return Some(format!(
                "tool `{tool}` takes `State<{kind}>`, but no such value was given; pass one to the \
                 builder's `state`, or to `Run::with_state`"
            ));
        }
        match choice {
            ToolChoice::Any if offer.definitions().is_empty() => {
                Some("tool_choice is `any`, but no tool is on offer".into())
            }
            ToolChoice::Tool(name) if !offer.has(name) => {
                Some(format!("tool_choice names {}, which is not on offer", quoted([name])))
            }
            _ => None,
        }
    }

    /// Records each attempt, and returns how the last one ended, unless the run is halted. With
    /// nothing `expected`, the reply is Haft's own business: it is not shown, and starts no call.
    async fn ask_model(
        &self,
        request: Request,
        expected: Option<&Expectation<'_>>,
        run: &mut Run,
        executor: &mut Executor<'_>,
    ) -> Option<Result<Response, ModelError>> {
        let Inner { model, toolbox, settings, .. } = self.agent;
        let inbox = Mutex::new(Inbox::default());
        let observe = |delta: Delta<'_>| match delta {
            Delta::Text(_) | Delta::Thinking(_) | Delta::Call(_) if expected.is_none() => {}
            delta => self.observe(delta, &inbox),
        };
        let span = trace::request(run, &**model, request.options.max_tokens);
        let started_at = run::now();
        let mut responding = model.respond(request.clone(), &observe).instrument(span.clone());

        let mut calls = 0;
        let with_early_reads = poll_fn(|context| {
            let response = responding.poll_unpin(context);
            // Once the reply has ended, its calls wait to be judged with it.
            let is_streaming = response.is_pending();
            let reports = std::mem::take(&mut inbox.lock().reports);
            for report in reports {
                match report {
                    Report::Sent { at, attempt } => {
                        if !attempt.continues {
                            executor.drop_early();
                            calls = 0;
                        }
                        run.record_attempt(at, attempt, settings);
                    }
                    Report::Call(call) => {
                        let call = toolbox.resolve(&call);
                        let permitted = is_streaming
                            && self.starts_early
                            && expected.is_some_and(|it| run.may_start(&call, calls, it));
                        executor.start_early(call, permitted, run);
                        calls += 1;
                    }
                    Report::Failed { at, error, retry_in } => {
                        executor.drop_early();
                        calls = 0;
                        run.record_failure(at, error, retry_in);
                    }
                }
            }
            if is_streaming {
                executor.poll_early(context);
            }
            response
        });
        let mut response = self.invoker.halt.unless_fired(with_early_reads).await;
        drop(responding);

        // A model need not report its attempts. One that only declines a setting has made none.
        let Inbox { has_sent, given_up, .. } = inbox.into_inner();
        let has_declined = matches!(&response, Some(Err(error)) if is_unsupported(error));
        if !has_sent && !has_declined {
            run.record_attempt(
                started_at,
                Attempt::new(ModelInfo::of(&**model), request),
                settings,
            );
        }
        if let Some(Err(error)) = &mut response {
            toolbox.secrets().mask_in_place(&mut error.message);
            if given_up.is_none_or(|reported| reported.kind != error.kind) {
                run.record_failure(run::now(), error.clone(), None);
            }
        }
        trace::request_ended(&span, response.as_ref()?);
        response
    }

    fn observe(&self, delta: Delta<'_>, inbox: &Mutex<Inbox>) {
        let listener = self.invoker.listener;
        match delta {
            Delta::Text(text) => listener.emit(|| Event::Text(text.into())),
            Delta::Thinking(text) => listener.emit(|| Event::Thinking(text.into())),
            Delta::Call(call) => inbox.lock().reports.push(Report::Call(call.clone())),
            Delta::Sent(attempt) => {
                let mut inbox = inbox.lock();
                if let Some(mut error) = inbox.given_up.take() {
                    error.message.insert_str(0, &format!("(turning to {}) ", attempt.model.id()));
                    listener.emit(|| Event::Retrying { error, wait: Duration::ZERO });
                }
                inbox.has_sent = true;
                inbox.reports.push(Report::Sent { at: run::now(), attempt: attempt.clone() });
            }
            Delta::Failed { error, retry_in } => {
                let mut error = error.clone();
                self.agent.toolbox.secrets().mask_in_place(&mut error.message);
                let mut inbox = inbox.lock();
                match retry_in {
                    Some(wait) => listener.emit(|| Event::Retrying { error: error.clone(), wait }),
                    None => inbox.given_up = Some(error.clone()),
                }
                inbox.reports.push(Report::Failed { at: run::now(), error, retry_in });
            }
        }
    }
}

fn is_unsupported(error: &ModelError) -> bool {
    use ModelErrorKind::{ForcedChoiceUnsupported, FormatUnsupported};
    matches!(error.kind, ForcedChoiceUnsupported | FormatUnsupported)
}
