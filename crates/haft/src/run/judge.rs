//! Decides what a model's response means for the run.

use std::{sync::Arc, time::Duration};

use super::{Calls, Execution, Record, Rejection, Run, Settings, Stop, StopReason, text_call};
use crate::{
    CallId, Effect, Message, NotRunCause, OutputMode, OutputSchema, Reply, ToolCall, ToolChoice,
    ToolResult, Usage,
    model::{Finish, ModelError, ModelErrorKind, Offer, RequestOptions, Response},
};

/// How often a request is made again after replies that could not be used.
const MAX_RETRIES: u32 = 2;
/// Bounds the work that one reply can cause.
const MAX_CALLS: usize = 1024;
/// The least that a budget is raised to when the server chose the first.
const MIN_RAISED_BUDGET: u32 = 8192;

/// What a request asked for.
pub(crate) struct Expectation<'a> {
    pub(super) tools: Arc<Offer>,
    /// It holds even if the model was only asked in words.
    pub(super) tool_choice: ToolChoice,
    pub(super) sent: RequestOptions,
    pub(super) output: Option<&'a OutputSchema>,
    /// The tool that takes the structured output, if one is on offer.
    pub(super) output_tool: Option<String>,
    pub(super) settings: &'a Settings,
}

/// A response that stays out of the history.
struct RejectedReply {
    /// How the run ends if there is no retry.
    stop: Stop,
    remedy: Remedy,
}

enum Remedy {
    None,
    AskAgain,
    Correct(String),
    RaiseBudget(u32),
    /// Compact the history, and ask again.
    MakeRoom,
}

impl RejectedReply {
    fn new(rejection: Rejection, detail: impl Into<String>, remedy: Remedy) -> Self {
        let reason = match rejection {
            Rejection::ProviderError => StopReason::ProviderError,
            Rejection::CutOff | Rejection::CutOffInCall => StopReason::MaxTokens,
            Rejection::ContextFull => StopReason::ContextFull,
            Rejection::Refused => StopReason::Refused,
            Rejection::NoRoundsLeft => StopReason::MaxRounds,
            _ => StopReason::InvalidOutput,
        };
        Self { stop: Stop { rejection: Some(rejection), ..Stop::new(reason, detail) }, remedy }
    }
}

impl Run {
    /// Takes a reply, with the calls that its own stand for. That leaves the run with a new
    /// round, a stop, or a reason to ask again.
    pub(crate) fn receive(
        &mut self,
        Response { reply, finish, usage }: Response,
        resolved: Option<Arc<[Arc<ToolCall>]>>,
        expected: &Expectation,
    ) {
        let calls = Calls { reply: reply.into(), resolved };
        let paused = finish == Finish::Paused && calls.is_empty();
        let rejected = match finish {
            Finish::Complete | Finish::Paused => self.check_reply(&calls, paused, expected),
            Finish::CutOff { in_call } => Some(cut_off(in_call, &calls.reply, usage, expected)),
            Finish::ContextFull => {
                let detail = "the reply ran past the context window";
                Some(RejectedReply::new(Rejection::ContextFull, detail, Remedy::MakeRoom))
            }
            Finish::Refused(why) => Some(RejectedReply::new(Rejection::Refused, why, Remedy::None)),
            Finish::Malformed(why) => {
                Some(RejectedReply::new(Rejection::Malformed, why, Remedy::AskAgain))
            }
            Finish::Failed(why) => {
                Some(RejectedReply::new(Rejection::ProviderError, why, Remedy::None))
            }
        };
        match (rejected, expected.output) {
            (Some(rejected), _) => {
                self.discard(rejected, calls.reply.text.clone(), usage, expected)
            }
            (None, Some(output)) if !paused && is_proposal(&calls, expected) => {
                self.judge_proposal(calls.reply, usage, output);
            }
            (None, _) => self.keep(calls, usage, paused, expected),
        }
    }

    /// Takes the failure of one attempt.
    pub(crate) fn record_failure(
        &mut self,
        at: u64,
        mut error: ModelError,
        wait: Option<Duration>,
    ) {
        let usage = std::mem::take(&mut error.usage);
        let retry_in = wait.map(|wait| wait.as_micros() as u64);
        self.record_at(at, Record::Failed { error: error.into(), usage, retry_in });
    }

    /// Takes the error of a request whose attempts have all been recorded.
    pub(crate) fn receive_error(&mut self, error: ModelError, expected: &Expectation) {
        let has_other_way = match error.kind {
            ModelErrorKind::ForcedChoiceUnsupported => {
                self.turn.cannot_force && expected.sent.tool_choice.is_forced()
            }
            ModelErrorKind::FormatUnsupported => {
                let may_switch = expected.output.is_some_and(|it| it.mode == OutputMode::Auto);
                self.turn.cannot_format && expected.sent.format.is_some() && may_switch
            }
            _ => false,
        };
        if !has_other_way {
            let rejected = self.explain_error(error);
            self.discard(rejected, String::new(), Usage::default(), expected);
        }
    }

    /// Stops the run for an error whose attempts have all been recorded.
    pub(crate) fn stop_for(&mut self, error: ModelError) {
        self.halt(self.explain_error(error).stop);
    }

    /// Whether the call at `index` of a streaming reply can still run if the reply ends well.
    pub(crate) fn may_start(&self, call: &ToolCall, index: usize, expected: &Expectation) -> bool {
        self.has_rounds_left(&expected.settings.limits)
            && expected.tool_choice.permits(&call.name)
            && index < if expected.sent.parallel_calls { MAX_CALLS } else { 1 }
    }

    /// Tells the model something, unless that is what it was last told.
    pub(crate) fn note(&mut self, note: String) {
        // While the provider is still at work, no text may follow its reply.
        let out_of_place = match self.messages.last() {
            Some(Message::User(content)) => content[..] == [(&note).into()],
            Some(Message::Model { reply, .. }) => self.turn.paused || reply.unfinished,
            None => false,
        };
        if !out_of_place && !note.trim().is_empty() {
            self.record(Record::Noted(note));
        }
    }

    /// Finds what is wrong with a reply that arrived whole.
    fn check_reply(
        &self,
        calls: &Calls,
        paused: bool,
        expected: &Expectation,
    ) -> Option<RejectedReply> {
        let choice = &expected.tool_choice;
        let correct = |rejection, detail: &str, note| {
            Some(RejectedReply::new(rejection, detail, Remedy::Correct(note)))
        };
        if !paused && is_proposal(calls, expected) {
            return None;
        }
        if (paused || !calls.is_empty()) && !self.has_rounds_left(&expected.settings.limits) {
            let detail = self.describe_round_limit(&expected.settings.limits);
            return Some(RejectedReply::new(Rejection::NoRoundsLeft, detail, Remedy::None));
        }
        if calls.len() > MAX_CALLS {
            let note = format!("Make at most {MAX_CALLS} calls in one reply.");
            return correct(Rejection::TooManyCalls, "the reply holds too many calls", note);
        }
        let lacks_call = choice.is_forced() && calls.is_empty() && !paused;
        if lacks_call || calls.iter().any(|call| !choice.permits(&call.name)) {
            let detail = "the model did not obey tool_choice";
            return correct(Rejection::IgnoredChoice, detail, choice.instruction());
        }
        if calls.is_empty() && text_call::is_call(&calls.reply.text, &expected.tools) {
            let note = match choice {
                ToolChoice::None => choice.instruction(),
                _ => "You wrote a call as text, so it did not run. Make a real tool call, or \
                      answer in words."
                    .into(),
            };
            return correct(Rejection::CallAsText, "the model wrote a call as text", note);
        }
        None
    }

    fn explain_error(&self, error: ModelError) -> RejectedReply {
        let detail = error.to_string();
        let mut rejected = match (error.kind, self.turn.raised_budget) {
            (ModelErrorKind::ContextFull, _) => {
                RejectedReply::new(Rejection::ContextFull, detail, Remedy::MakeRoom)
            }
            (ModelErrorKind::MalformedReply, _) => {
                let note = format!("Your last reply was refused: {}. Try again.", error.message);
                RejectedReply::new(Rejection::Malformed, detail, Remedy::Correct(note))
            }
            (ModelErrorKind::InvalidRequest, Some(budget)) => {
                let detail =
                    format!("the reply was cut off, and {budget} tokens were refused: {error}");
                RejectedReply::new(Rejection::CutOff, detail, Remedy::None)
            }
            _ => RejectedReply::new(Rejection::ProviderError, detail, Remedy::None),
        };
        rejected.stop.error = Some(Box::new(ModelError { usage: Usage::default(), ..error }));
        rejected
    }

    fn discard(
        &mut self,
        RejectedReply { stop, remedy }: RejectedReply,
        text: String,
        usage: Usage,
        expected: &Expectation,
    ) {
        let may_retry = self.turn.discards_in_a_row < MAX_RETRIES;
        let remedy =
            if may_retry || matches!(remedy, Remedy::MakeRoom) { remedy } else { Remedy::None };
        let raised_budget = match remedy {
            Remedy::RaiseBudget(budget) => Some(budget),
            _ => None,
        };
        let reason = stop.detail.clone();
        self.record(Record::Discarded {
            rejection: stop.rejection,
            reason,
            text,
            usage,
            raised_budget,
        });
        match remedy {
            Remedy::None => self.halt(stop),
            Remedy::MakeRoom => {
                self.record_overflow(&stop.detail);
                if !self.can_shrink(expected.settings) {
                    self.halt(stop);
                }
            }
            Remedy::Correct(note) => self.note(note),
            Remedy::AskAgain | Remedy::RaiseBudget(_) => {}
        }
    }

    fn keep(&mut self, calls: Calls, usage: Usage, paused: bool, expected: &Expectation) {
        let Calls { reply, resolved } = calls.clone();
        self.record(Record::Replied { reply, resolved, usage, paused });
        if calls.is_empty() && !paused {
            self.halt(Stop::answered());
        }
        for (index, call) in calls.iter().enumerate() {
            let id = CallId::at(self.rounds, index);
            if expected.is_output_tool(&call.name) {
                let text = "Not accepted: give the final answer in a reply of its own, after all \
                            other calls.";
                // As a read, so that a misplaced answer does not hold up the writes beside it.
                let execution = Execution { effect: Some(Effect::Read), ..Execution::default() };
                let result = ToolResult::not_run(NotRunCause::OutputRejected, text);
                self.finish_call(id, result, execution);
            } else if index > 0 && !expected.sent.parallel_calls {
                let text =
                    "Not run: make one call at a time. Make this one again if you still need it.";
                let result = ToolResult::not_run(NotRunCause::NotParallel, text);
                self.finish_call(id, result, Execution::default());
            }
        }
    }

    fn judge_proposal(&mut self, reply: Arc<Reply>, usage: Usage, output: &OutputSchema) {
        let verdict = output.judge(&reply);
        let fault = verdict.as_ref().err().cloned();
        self.record(Record::Proposed { reply, usage, verdict });
        match fault {
            None => self.halt(Stop::answered()),
            Some(_) if self.turn.faults <= output.retries => {}
            Some(fault) => {
                let rejected =
                    RejectedReply::new(Rejection::InvalidOutput, fault.to_string(), Remedy::None);
                self.halt(Stop { fault: Some(fault), ..rejected.stop });
            }
        }
    }
}

impl Expectation<'_> {
    fn is_output_tool(&self, name: &str) -> bool {
        self.output_tool.as_deref() == Some(name)
    }
}

fn cut_off(in_call: bool, reply: &Reply, usage: Usage, expected: &Expectation) -> RejectedReply {
    let max_tokens = expected.sent.max_tokens;
    let used = u32::try_from(usage.output_tokens).unwrap_or(u32::MAX);
    let budget = max_tokens.unwrap_or(used.max(MIN_RAISED_BUDGET / 2));
    // Half an answer can be read. Half a call, half a value or only thinking cannot.
    let useless = in_call || reply.text.trim().is_empty() || expected.output.is_some();
    let remedy = if useless { Remedy::RaiseBudget(budget.saturating_mul(2)) } else { Remedy::None };
    let rejection = if in_call { Rejection::CutOffInCall } else { Rejection::CutOff };
    let place = if in_call { " inside a call" } else { "" };
    let limit = max_tokens.map(|tokens| format!(" of {tokens}")).unwrap_or_default();
    let detail = format!("the reply was cut off{place} at the token limit{limit}");
    RejectedReply::new(rejection, detail, remedy)
}

/// Whether a reply is the model's attempt at the structured output.
fn is_proposal(calls: &Calls, expected: &Expectation) -> bool {
    let owes_other_call = match &expected.tool_choice {
        ToolChoice::Tool(name) => !expected.is_output_tool(name),
        choice => choice.is_forced(),
    };
    let only_output = match calls.reply.calls.as_slice() {
        [] => true,
        [call] => expected.is_output_tool(&call.name),
        _ => false,
    };
    expected.output.is_some() && only_output && !owes_other_call
}
