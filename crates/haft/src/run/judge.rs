//! Decides what a model's response means for the run.

use std::sync::Arc;

use super::{Execution, Limits, Record, Run, text_call};
use crate::{
    CallId, Effect, Message, Outcome, OutputSchema, Reply, Stop, StopReason, ToolCall, ToolChoice,
    ToolResult, Usage,
    model::{Finish, ModelError, ModelErrorKind, Offer, Response},
};

/// How often a request is made again after replies that could not be used.
const MAX_RETRIES: u32 = 2;
/// Bounds the work that one reply can cause.
const MAX_CALLS: usize = 1024;
/// The least that a budget is raised to when the server chose the first.
const MIN_RAISED_BUDGET: u32 = 8192;

/// What a request asked for.
pub(crate) struct Expectation<'a> {
    pub tools: &'a Arc<Offer>,
    pub tool_choice: &'a ToolChoice,
    pub parallel_calls: bool,
    pub max_tokens: Option<u32>,
    pub output: Option<&'a OutputSchema>,
    /// The tool that takes the structured output, if one is on offer.
    pub output_tool: Option<&'a str>,
    pub limits: &'a Limits,
}

/// A response that stays out of the history.
struct Setback {
    /// How the run ends if there is no retry.
    stop: Stop,
    remedy: Remedy,
}

enum Remedy {
    None,
    AskAgain,
    Correct(String),
    RaiseBudget(u32),
}

impl Setback {
    fn new(reason: StopReason, detail: impl Into<String>, remedy: Remedy) -> Self {
        Self { stop: Stop::new(reason, detail), remedy }
    }
}

impl Run {
    /// Takes a response. If the model is to be asked again for it, returns why.
    pub(crate) fn receive(
        &mut self,
        response: Result<Response, ModelError>,
        expected: &Expectation,
    ) -> Option<String> {
        let (setback, text, usage) = match response {
            Ok(response) => match self.find_fault(&response, expected) {
                Some(setback) => (setback, response.reply.text, response.usage),
                None => {
                    return self.keep(response, expected);
                }
            },
            Err(error) => (self.explain_error(&error), String::new(), error.usage),
        };
        let reason = setback.stop.detail.clone();
        self.discard(setback, text, usage);
        self.stop.is_none().then_some(reason)
    }

    /// Whether the call at `index` of a streaming reply can still run if the reply ends well.
    pub(crate) fn may_start(&self, call: &ToolCall, index: usize, expected: &Expectation) -> bool {
        self.has_rounds_left(expected.limits)
            && expected.tool_choice.permits(&call.name)
            && index < if expected.parallel_calls { MAX_CALLS } else { 1 }
    }

    /// Tells the model something, unless that is what it was last told.
    pub(crate) fn note(&mut self, note: String) {
        // While the provider is still at work, no text may follow its reply.
        let out_of_place = match self.messages.last() {
            Some(Message::User(said)) => said[..] == [(&note).into()],
            Some(Message::Model { reply, .. }) => self.turn.paused || reply.unfinished,
            None => false,
        };
        if !out_of_place && !note.trim().is_empty() {
            self.record(Record::Noted(note));
        }
    }

    fn find_fault(&self, response: &Response, expected: &Expectation) -> Option<Setback> {
        use StopReason::*;
        let reply = &response.reply;
        Some(match &response.finish {
            Finish::Complete | Finish::Paused => return self.find_misconduct(response, expected),
            Finish::CutOff { in_call } => {
                let used = u32::try_from(response.usage.output_tokens).unwrap_or(u32::MAX);
                let budget = expected.max_tokens.unwrap_or(used.max(MIN_RAISED_BUDGET / 2));
                // Half an answer can be read. Half a call, half a value or only thinking cannot.
                let useless = *in_call || reply.text.trim().is_empty() || expected.output.is_some();
                let remedy = match useless {
                    true => Remedy::RaiseBudget(budget.saturating_mul(2)),
                    false => Remedy::None,
                };
                let place = if *in_call { " inside a call" } else { "" };
                let limit = expected.max_tokens.map(|n| format!(" of {n}")).unwrap_or_default();
                let detail = format!("the reply was cut off{place} at the token limit{limit}");
                Setback::new(MaxTokens, detail, remedy)
            }
            Finish::ContextFull => {
                Setback::new(ContextFull, "the reply ran past the context window", Remedy::None)
            }
            Finish::Refused(why) => Setback::new(Refused, why, Remedy::None),
            Finish::Malformed(why) => Setback::new(InvalidOutput, why, Remedy::AskAgain),
            Finish::Failed(why) => Setback::new(ProviderError, why, Remedy::None),
        })
    }

    /// Finds what is wrong with a reply that arrived whole.
    fn find_misconduct(&self, response: &Response, expected: &Expectation) -> Option<Setback> {
        let (reply, choice) = (&response.reply, expected.tool_choice);
        let correct = |detail: &str, note| {
            Some(Setback::new(StopReason::InvalidOutput, detail, Remedy::Correct(note)))
        };
        let paused = response.finish == Finish::Paused && reply.calls.is_empty();
        if !paused && is_proposal(reply, expected) {
            return None;
        }
        if (paused || !reply.calls.is_empty()) && !self.has_rounds_left(expected.limits) {
            return Some(Setback { stop: self.round_limit(expected.limits), remedy: Remedy::None });
        }
        if reply.calls.len() > MAX_CALLS {
            let note = format!("Make at most {MAX_CALLS} calls in one reply.");
            return correct("the reply holds too many calls", note);
        }
        let lacks_call = choice.is_forced() && reply.calls.is_empty() && !paused;
        if lacks_call || reply.calls.iter().any(|call| !choice.permits(&call.name)) {
            return correct("the model did not obey tool_choice", choice.instruction());
        }
        if reply.calls.is_empty() && text_call::is_call(&reply.text, expected.tools) {
            let note = match choice {
                ToolChoice::None => choice.instruction(),
                _ => "You wrote a call as text, so it did not run. Make a real tool call, or \
                      answer in words."
                    .into(),
            };
            return correct("the model wrote a call as text", note);
        }
        None
    }

    fn explain_error(&self, error: &ModelError) -> Setback {
        use ModelErrorKind::*;
        let mut setback = match (error.kind, self.turn.raised_budget) {
            (ContextFull, _) => {
                Setback::new(StopReason::ContextFull, error.to_string(), Remedy::None)
            }
            (MalformedReply, _) => {
                let note = format!("Your last reply was refused: {}. Try again.", error.message);
                Setback::new(StopReason::InvalidOutput, error.to_string(), Remedy::Correct(note))
            }
            (InvalidRequest, Some(budget)) => {
                let detail =
                    format!("the reply was cut off, and {budget} tokens were refused: {error}");
                Setback::new(StopReason::MaxTokens, detail, Remedy::None)
            }
            _ => Setback::new(StopReason::ProviderError, error.to_string(), Remedy::None),
        };
        setback.stop.error =
            Some(Box::new(ModelError { usage: Usage::default(), ..error.clone() }));
        setback
    }

    fn discard(&mut self, Setback { stop, remedy }: Setback, text: String, usage: Usage) {
        let remedy = if self.turn.discards_in_a_row < MAX_RETRIES { remedy } else { Remedy::None };
        let raised_budget =
            if let Remedy::RaiseBudget(budget) = remedy { Some(budget) } else { None };
        self.record(Record::Discarded { reason: stop.detail.clone(), text, usage, raised_budget });
        match remedy {
            Remedy::None => self.record(Record::Stopped(stop)),
            Remedy::Correct(note) => self.note(note),
            Remedy::AskAgain | Remedy::RaiseBudget(_) => {}
        }
    }

    /// Returns the fault of a structured output that is sent back.
    fn keep(
        &mut self,
        Response { reply, finish, usage }: Response,
        expected: &Expectation,
    ) -> Option<String> {
        let paused = finish == Finish::Paused && reply.calls.is_empty();
        let reply = Arc::new(reply);
        if let Some(output) = expected.output.filter(|_| !paused && is_proposal(&reply, expected)) {
            return self.judge_proposal(reply, usage, output);
        }
        self.record(Record::Replied { reply: reply.clone(), usage, paused });
        if reply.calls.is_empty() && !paused {
            self.record(Record::Stopped(Stop::new(StopReason::Answered, "")));
        }
        for (index, call) in reply.calls.iter().enumerate() {
            let is_answer = expected.output_tool == Some(&call.name);
            let refusal = if is_answer {
                "Not accepted: give the final answer in a reply of its own, after all other calls."
            } else if index > 0 && !expected.parallel_calls {
                "Not run: make one call at a time. Make this one again if you still need it."
            } else {
                continue;
            };
            self.record(Record::Finished {
                call: CallId::at(self.rounds, index),
                result: ToolResult::new(Outcome::NotRun, refusal).into(),
                // So that a misplaced answer does not hold up the writes beside it.
                execution: Execution {
                    effect: is_answer.then_some(Effect::Read),
                    ..Execution::default()
                },
            });
        }
        None
    }

    fn judge_proposal(
        &mut self,
        reply: Arc<Reply>,
        usage: Usage,
        output: &OutputSchema,
    ) -> Option<String> {
        let verdict = output.judge(&reply);
        let fault = verdict.as_ref().err().cloned();
        self.record(Record::Proposed { reply, usage, verdict });
        let stop = match fault {
            None => Stop::new(StopReason::Answered, ""),
            Some(fault) if self.turn.faults <= output.retries => return Some(fault.to_string()),
            Some(fault) => {
                let stop = Stop::new(StopReason::InvalidOutput, fault.to_string());
                Stop { fault: Some(fault), ..stop }
            }
        };
        self.record(Record::Stopped(stop));
        None
    }
}

/// Whether a reply is the model's attempt at the structured output.
fn is_proposal(reply: &Reply, expected: &Expectation) -> bool {
    let owes_other_call = match expected.tool_choice {
        ToolChoice::Tool(name) => expected.output_tool != Some(name),
        choice => choice.is_forced(),
    };
    let only_output = match reply.calls.as_slice() {
        [] => true,
        [call] => expected.output_tool == Some(&call.name),
        _ => false,
    };
    expected.output.is_some() && only_output && !owes_other_call
}
