//! A run as JSON.

use std::time::{Duration, SystemTime};

use haft::{Decision, Outcome, Run, ToolResult, Value, json, model::ModelInfo, run::PastDecision};

/// The run object that `--json` prints.
pub fn run(run: &Run) -> Value {
    let decisions = run.decisions();
    let calls = run.calls().filter_map(|(id, call, result)| {
        let mut entry = json!({"call": id, "name": call.name, "arguments": call.arguments});
        add_result(&mut entry, result?);
        if let Some(decision) = decisions.get(&id) {
            entry["decision"] = decision_object(decision, result);
        }
        Some(entry)
    });
    let pending = run.pending().map(|pending| {
        let mut entry = json!({"call": pending.call, "name": pending.name, "arguments": pending.arguments, "reason": pending.reason});
        if let Some(preview) = &pending.preview {
            entry["preview"] = preview.text.as_str().into();
        }
        entry
    });
    json!({
        "run": run.id(),
        "caller": run.caller(),
        "model": run.model().map(ModelInfo::id),
        "stop": run.stop().map(|stop| stop.reason),
        "detail": run.stop().map(|stop| &stop.detail).filter(|detail| !detail.is_empty()),
        "text": run.text(),
        "output": run.output(),
        "rounds": run.rounds(),
        "usage": run.usage(),
        "cost": cost(run),
        "calls": calls.collect::<Value>(),
        "pending": pending.collect::<Value>(),
    })
}

pub fn add_result(call: &mut Value, result: &ToolResult) {
    call["is_error"] = result.is_error().into();
    call["outcome"] = json!(result.outcome);
    call["result"] = result.text().into();
}

fn decision_object(decision: &PastDecision, result: Option<&ToolResult>) -> Value {
    match *decision {
        PastDecision::Rule(rule) => json!({"answer": ruling(result), "rule": rule}),
        PastDecision::Person { decision, by, at, reason } => {
            json!({"answer": answer(decision), "by": by, "at": time(at), "reason": reason})
        }
    }
}

pub fn answer(decision: &Decision) -> &'static str {
    if decision.approves() { "approved" } else { "denied" }
}

/// What a rule did to the call that has this result.
pub fn ruling(result: Option<&ToolResult>) -> &'static str {
    if result.is_some_and(|it| it.outcome == Outcome::Denied) { "denied" } else { "allowed" }
}

/// In dollars, to a millionth.
fn cost(run: &Run) -> Option<f64> {
    Some((run.cost()? * 1e6).round() / 1e6)
}

/// With the digits that a small amount needs.
pub fn dollars(amount: f64) -> String {
    if amount == 0.0 || amount >= 1.0 { format!("${amount:.2}") } else { format!("${amount:.4}") }
}

/// From microseconds since 1970.
pub fn time(at: u64) -> String {
    humantime::format_rfc3339_seconds(SystemTime::UNIX_EPOCH + Duration::from_micros(at))
        .to_string()
}
