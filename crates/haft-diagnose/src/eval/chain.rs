//! Follows one case from reply to reply, with the case's results in place of the tools'.

use haft::{
    Agent, Caller, Message, Next, Outcome, Run, Search, Stop, StopReason, ToolCall, ToolResult,
    Value,
    run::{Entry, Record, Rejection},
};

use super::{Call, Case, Expected, Trial, Verdict, verdict::pair_up};

/// `agent` must have stubs for tools.
pub async fn follow(case: &Case, agent: Agent, caller: &Caller) -> Trial {
    let mut history = case.messages.clone();
    history.push(Message::User([case.prompt.as_str().into()].into()));
    let mut chain = Chain { agent, caller, case, history, earlier: Vec::new() };
    let trial = chain.follow().await;
    Trial { earlier: chain.earlier, ..trial }
}

/// One try of a case, as far as it has come.
struct Chain<'a> {
    agent: Agent,
    caller: &'a Caller,
    case: &'a Case,
    history: Vec<Message>,
    earlier: Vec<Vec<Call>>,
}

impl Chain<'_> {
    async fn follow(&mut self) -> Trial {
        let case = self.case;
        let is_chain = !case.then.is_empty() || case.answer.is_some();
        if !is_chain {
            return self.ask(&case.expect).await;
        }
        for (number, round) in case.rounds().enumerate() {
            // A round's calls do not depend on each other, so they may come in several replies.
            let mut open = round.to_vec();
            while !open.is_empty() {
                let trial = self.ask(&open).await;
                let is_last = number == case.then.len() && case.answer.is_none();
                let paired = pair_up(&open, &trial.calls).filter(|paired| !paired.is_empty());
                let Some(paired) = paired else { return trial };
                if is_last && paired.len() == open.len() {
                    return trial;
                }
                self.give_results(paired.iter().map(|at| &open[*at]));
                self.earlier.push(trial.calls);
                let unpaired = open.into_iter().enumerate().filter(|(at, _)| !paired.contains(at));
                open = unpaired.map(|(_, expected)| expected).collect();
            }
        }
        let mut trial = self.ask(&[]).await;
        if trial.verdict == Verdict::Right {
            trial.expected_answer = case.answer.as_ref().and_then(|it| it.find_fault(&trial.text));
        }
        if trial.expected_answer.is_some() {
            trial.verdict = Verdict::WrongAnswer;
        }
        trial
    }

    /// Judges the next reply that does more than search.
    async fn ask(&mut self, expect: &[Expected]) -> Trial {
        let judge = |calls, text| self.case.judge_round(expect, calls, text);
        let failed = |why: String| Trial { verdict: Verdict::Failed, ..judge(Vec::new(), why) };
        let mut run = Run::new(self.caller.clone());
        if let Err(error) = run.import(std::mem::take(&mut self.history)) {
            return failed(error.to_string());
        }
        let imported = run.calls().count();
        let calls = loop {
            let stop = self.agent.drive(&mut run).step().await;
            let made = run.calls().skip(imported).filter(|(_, call, _)| !self.is_search(call));
            let calls: Vec<_> =
                made.filter_map(|(_, call, result)| Some(seen(call, result?))).collect();
            if !calls.is_empty() && !matches!(self.agent.next(&run), Next::Reads(_)) {
                break calls;
            }
            let Some(stop) = stop else { continue };
            let verdict = match stop.reason {
                StopReason::ProviderError | StopReason::ContextFull | StopReason::SetupError => {
                    return failed(stop.to_string());
                }
                _ if botched_a_call(&stop) && expect.is_empty() => Verdict::NeedlessCall,
                _ if botched_a_call(&stop) => Verdict::InvalidArguments,
                // Nobody can tell whether a call would have followed.
                StopReason::MaxTokens if was_retried(&run) => return failed(stop.to_string()),
                // It only ever searched.
                StopReason::MaxRounds | StopReason::MaxRepeats if expect.is_empty() => {
                    Verdict::NeedlessCall
                }
                _ => break calls,
            };
            return Trial { verdict, ..judge(calls, stop.detail) };
        };
        self.history = run.messages().to_vec();
        judge(calls, run.text())
    }

    fn is_search(&self, call: &ToolCall) -> bool {
        let mut own_tools = self.agent.toolbox().definitions();
        call.name == Search::TOOL && own_tools.all(|tool| tool.name != call.name)
    }

    /// Puts the case's results in place of the stubs', for the calls of the latest reply.
    fn give_results<'e>(&mut self, expected: impl Iterator<Item = &'e Expected>) {
        let Some(Message::Model { reply, mut results }) = self.history.pop() else { return };
        let made = reply.calls.iter().zip(&mut results).filter(|(call, _)| !self.is_search(call));
        for ((_, result), expected) in made.zip(expected) {
            let done = || ToolResult::new(Outcome::Succeeded, "Done.");
            *result = expected.result.clone().unwrap_or_else(done).into();
        }
        self.history.push(Message::Model { reply, results });
    }
}

fn seen(call: &ToolCall, result: &ToolResult) -> Call {
    let name = call.name.clone();
    match serde_json::from_str(&result.text()) {
        Ok(mut arguments @ Value::Object(_)) if !result.is_error() => {
            remove_defaults(&mut arguments, &call.arguments);
            Call { name, arguments, refusal: None }
        }
        _ => Call { name, arguments: call.arguments.clone(), refusal: Some(result.text().into()) },
    }
}

/// A default is not the model's choice.
fn remove_defaults(repaired: &mut Value, given: &Value) {
    match (repaired, given) {
        (Value::Object(fields), Value::Object(_)) => fields.retain(|key, field| {
            remove_defaults(field, &given[key]);
            !given[key].is_null()
        }),
        (Value::Array(items), Value::Array(given)) => {
            for (item, given) in items.iter_mut().zip(given) {
                remove_defaults(item, given);
            }
        }
        // The gate decodes what came as JSON text.
        (repaired, Value::String(json)) if !repaired.is_string() => {
            if let Ok(given) = serde_json::from_str(json) {
                remove_defaults(repaired, &given);
            }
        }
        _ => {}
    }
}

/// Whether the model tried to call, and wrote nothing that could be read as a call.
fn botched_a_call(stop: &Stop) -> bool {
    stop.reason == StopReason::InvalidOutput || stop.rejection == Some(Rejection::CutOffInCall)
}

/// Whether a reply was cut off where it could not be read as an answer.
fn was_retried(run: &Run) -> bool {
    let raised =
        |entry: &Entry| matches!(entry.record, Record::Discarded { raised_budget: Some(_), .. });
    run.entries().iter().any(raised)
}
