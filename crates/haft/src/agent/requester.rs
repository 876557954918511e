//! Makes one request to the model, and starts reads while the reply streams.

use std::{
    future::poll_fn,
    pin::pin,
    sync::{Arc, Mutex, PoisonError},
};

use tracing::Instrument;

use super::Inner;
use crate::{
    Event, NextRequest, OutputMode, OutputSchema, Run, Stop, StopReason, ToolCall, ToolChoice,
    Toolbox,
    model::{Delta, Memo, ModelError, ModelErrorKind, Offer, Request, Response},
    run::{Expectation, Record},
    text::quoted,
    toolbox::{Executor, Invoker},
    trace,
};

pub struct Requester<'a> {
    agent: &'a Inner,
    invoker: Invoker<'a>,
    output: Option<&'a OutputSchema>,
    /// The model cannot be forced to call a tool, so it is asked in words.
    cannot_force: bool,
    /// The model cannot be held to the output format, so it gets the output tool.
    cannot_format: bool,
}

/// What the model has reported, and the executor has yet to hear.
enum Streamed {
    Call(Arc<ToolCall>),
    Restart,
}

impl<'a> Requester<'a> {
    pub fn new(agent: &'a Inner, invoker: Invoker<'a>, output: Option<&'a OutputSchema>) -> Self {
        Self { agent, invoker, output, cannot_force: false, cannot_format: false }
    }

    /// Leaves the run with a new round, a stop, or a reason to ask again.
    pub async fn request(&mut self, run: &mut Run, executor: &mut Executor<'_>) {
        let Some(next) = self.consult_hooks(run).await else { return };
        let offer = self.agent.toolbox.offer(self.invoker.scope);
        if let Some(problem) = self.setup_problem(&offer, &next.tool_choice) {
            return run.record(Record::Stopped(Stop::new(StopReason::SetupError, problem)));
        }
        Toolbox::note_shown(&offer, run);
        loop {
            let extended = self.offer_with_output_tool(&offer, run);
            let tools = extended.as_ref().unwrap_or(&offer);
            let output_tool = extended.as_ref().and_then(|offer| offer.definitions().last());
            let output_tool = output_tool.map(|tool| tool.name.as_str());
            let choice = choice_with_output(&next.tool_choice, output_tool, &offer, run);
            if self.cannot_force && choice.is_forced() {
                run.note(choice.instruction());
            }
            let expected = Expectation {
                tools,
                tool_choice: &choice,
                parallel_calls: self.agent.settings.parallel_calls,
                max_tokens: next.max_tokens,
                output: self.output,
                output_tool,
                limits: &self.agent.settings.limits,
            };

            let mut memo = std::mem::take(&mut run.memo);
            let response = self.ask_model(run, &expected, &mut memo, executor).await;
            run.memo = memo;
            match response {
                Some(Err(error)) if self.works_around(&error) => continue,
                Some(mut response) => {
                    if let Err(error) = &mut response {
                        self.agent.toolbox.secrets().mask_in_place(&mut error.message);
                    }
                    if let Some(reason) = run.receive(response, &expected) {
                        self.invoker.listener.emit(|| Event::Discarded { reason });
                    }
                }
                None => {}
            }
            if run.round.is_none() {
                executor.drop_early();
            }
            return;
        }
    }

    /// Returns `None` if the run is halted meanwhile.
    async fn consult_hooks(&self, run: &mut Run) -> Option<NextRequest> {
        let settings = &self.agent.settings;
        let met = settings.tool_choice.is_forced() && run.turn.met_choice;
        let mut next = NextRequest {
            tool_choice: if met { ToolChoice::Auto } else { settings.tool_choice.clone() },
            max_tokens: settings.max_tokens,
            note: None,
            note_is_untrusted: false,
        };
        for hook in self.agent.toolbox.hooks() {
            self.invoker.halt.unless_fired(hook.before_request(run, &mut next)).await?;
            let untrusted = std::mem::take(&mut next.note_is_untrusted);
            if let Some(note) = next.note.take() {
                if untrusted {
                    run.mark_untrusted("a note from a hook");
                }
                run.note(note);
            }
        }
        next.max_tokens = next.max_tokens.max(run.turn.raised_budget).max(run.proven_budget);
        Some(next)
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

    fn offer_with_output_tool(&self, offer: &Arc<Offer>, run: &Run) -> Option<Arc<Offer>> {
        let output = self.output?;
        let by_tool = match output.mode {
            OutputMode::Native => false,
            OutputMode::Tool => true,
            // A wrong shape means that the server ignored the format.
            OutputMode::Auto => {
                self.cannot_format || run.turn.misshapen || !offer.definitions().is_empty()
            }
        };
        by_tool.then(|| output.add_tool(offer))
    }

    /// Notes what the model cannot do, and says whether there is another way.
    fn works_around(&mut self, error: &ModelError) -> bool {
        let may_switch = self.output.is_some_and(|output| output.mode == OutputMode::Auto);
        let known = match error.kind {
            ModelErrorKind::ForcedChoiceUnsupported => &mut self.cannot_force,
            ModelErrorKind::FormatUnsupported if may_switch => &mut self.cannot_format,
            _ => return false,
        };
        !std::mem::replace(known, true)
    }

    /// Returns `None` if the run is halted meanwhile.
    async fn ask_model(
        &self,
        run: &Run,
        expected: &Expectation<'_>,
        memo: &mut Memo,
        executor: &mut Executor<'_>,
    ) -> Option<Result<Response, ModelError>> {
        let Inner { model, settings, toolbox, .. } = self.agent;
        let listener = self.invoker.listener;
        let inbox = Mutex::new(Vec::new());
        let post = |item| inbox.lock().unwrap_or_else(PoisonError::into_inner).push(item);
        let progress = |delta: Delta<'_>| match delta {
            Delta::Text(text) => listener.emit(|| Event::Text(text.into())),
            Delta::Thinking(text) => listener.emit(|| Event::Thinking(text.into())),
            Delta::Call(call) => post(Streamed::Call(call.clone())),
            Delta::Restart { reason, wait } => {
                post(Streamed::Restart);
                listener.emit(|| Event::Retrying { reason: reason.into(), wait });
            }
        };
        let unforced = self.cannot_force && expected.tool_choice.is_forced();
        let request = Request {
            system: settings.system.as_ref(),
            messages: run.messages(),
            tools: expected.tools,
            tool_choice: if unforced { &ToolChoice::Auto } else { expected.tool_choice },
            parallel_calls: settings.parallel_calls,
            max_tokens: expected.max_tokens,
            format: self.output.filter(|_| expected.output_tool.is_none()).map(OutputSchema::shown),
            stream: settings.stream,
            memo,
            progress: &progress,
        };
        let span = trace::request(run, &**model, expected.max_tokens);
        let mut responding = pin!(model.respond(request).instrument(span.clone()));

        let mut calls = 0;
        let with_early_reads = poll_fn(|context| {
            let response = responding.as_mut().poll(context);
            // Once the reply has ended, its calls wait to be judged with it.
            let streaming = response.is_pending();
            for item in std::mem::take(&mut *inbox.lock().unwrap_or_else(PoisonError::into_inner)) {
                match item {
                    Streamed::Call(mut call) => {
                        toolbox.unwrap_call(&mut call);
                        let permitted = streaming && run.may_start(&call, calls, expected);
                        executor.start_early(call, permitted, run);
                        calls += 1;
                    }
                    Streamed::Restart => {
                        executor.drop_early();
                        calls = 0;
                    }
                }
            }
            if streaming {
                executor.poll_early(context);
            }
            response
        });
        let mut response = self.invoker.halt.unless_fired(with_early_reads).await?;
        let calls = response.iter_mut().flat_map(|response| &mut response.reply.calls);
        calls.for_each(|call| toolbox.unwrap_call(call));
        trace::request_ended(&span, &response);
        Some(response)
    }
}

/// Forces the output tool when nothing else is left to call, or the model answered in prose.
fn choice_with_output(
    choice: &ToolChoice,
    output_tool: Option<&str>,
    ordinary: &Offer,
    run: &Run,
) -> ToolChoice {
    let must_answer = match choice {
        ToolChoice::None => true,
        ToolChoice::Auto => ordinary.definitions().is_empty() || run.turn.misshapen,
        ToolChoice::Any | ToolChoice::Tool(_) => false,
    };
    match output_tool {
        Some(name) if must_answer => ToolChoice::Tool(name.to_owned()),
        _ => choice.clone(),
    }
}
