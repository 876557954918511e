//! A run as a case that expects the same again.

use haft::{
    Content, Outcome, Run, Search, StopReason, ToolCall, ToolResult, Value, json,
    model::Request,
    provider::Api,
    run::{Entry, Record},
};

use crate::Error;

/// A line for [`read_cases`](super::read_cases): the run's last prompt, with all before it as
/// `messages`, and the calls that followed with their results. Calls that the gate refused and
/// searches are left out. The answer must have the numbers that it took from results.
pub fn case_of(run: &Run) -> Result<Value, Error> {
    let entries = run.entries();
    let last_prompt =
        entries.iter().enumerate().rev().find_map(|(at, entry)| match &entry.record {
            Record::Prompted(content) => Some((at, Content::join_text(content))),
            _ => None,
        });
    let (start, prompt) =
        last_prompt.ok_or_else(|| Error::Setting("the run has no prompt".into()))?;
    let before = run_of(&entries[..start])?;

    let mut rounds: Vec<Vec<Value>> = Vec::new();
    let mut latest_round = before.rounds();
    let mut results = String::new();
    for (id, call, result) in run.calls() {
        let was_refused = result.is_some_and(|result| result.outcome == Outcome::NotRun);
        if id.round <= before.rounds() || was_refused || call.name == Search::TOOL {
            continue;
        }
        results.extend(result.map(|result| result.text() + "\n"));
        match rounds.last_mut() {
            Some(round) if id.round == latest_round => round.push(expected_call(call, result)),
            _ => rounds.push(vec![expected_call(call, result)]),
        }
        latest_round = id.round;
    }

    let mut case = json!({"id": run.id()});
    if !before.messages().is_empty() {
        case["messages"] = chat_messages(&before)?;
    }
    case["prompt"] = prompt.into();
    let mut rounds = rounds.into_iter();
    case["expect"] = rounds.next().unwrap_or_default().into();
    if rounds.len() > 0 {
        case["then"] = rounds.collect();
    }
    if run.stop().is_some_and(|stop| stop.reason == StopReason::Answered) {
        case["answer"] = json!({"contains": shared_numbers(&run.text(), &results)});
    }
    Ok(case)
}

fn run_of(entries: &[Entry]) -> Result<Run, Error> {
    Run::from_entries(entries.iter().cloned()).map_err(|error| Error::Setting(error.to_string()))
}

fn expected_call(call: &ToolCall, result: Option<&ToolResult>) -> Value {
    let given = call.arguments.as_object().into_iter().flatten();
    let arguments: Value = given.map(|(name, value)| (name, json!([value]))).collect();
    let mut expected = json!({"name": call.name, "arguments": arguments});
    if let Some(result) = result {
        let key = if result.is_error() { "error" } else { "result" };
        expected[key] = result.text().into();
    }
    expected
}

fn chat_messages(run: &Run) -> Result<Value, Error> {
    let body = Api::OpenAiChat.request_body("model", &Request::new(run.messages()));
    let body = body.map_err(|error| Error::Setting(error.to_string()))?;
    let mut body: Value =
        serde_json::from_str(&body).map_err(|error| Error::Setting(error.to_string()))?;
    Ok(body["messages"].take())
}

fn shared_numbers<'a>(answer: &'a str, results: &str) -> Vec<&'a str> {
    let mut shared = Vec::new();
    for number in numbers(answer) {
        if !shared.contains(&number) && numbers(results).any(|given| given == number) {
            shared.push(number);
        }
    }
    shared
}

fn numbers(text: &str) -> impl Iterator<Item = &str> {
    let runs = text.split(|c: char| !c.is_ascii_digit() && c != '.');
    runs.map(|number| number.trim_matches('.')).filter(|number| !number.is_empty())
}
