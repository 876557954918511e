//! A run as JSON.

use haft::{Run, ToolResult, Value, json};

/// The run object that `--json` prints.
pub fn run(run: &Run) -> Value {
    let calls = run.calls().filter_map(|(id, call, result)| {
        let mut entry = json!({"call": id, "name": call.name, "arguments": call.arguments});
        add_result(&mut entry, result?);
        Some(entry)
    });
    let pending = run.pending().map(|pending| {
        json!({"call": pending.call, "name": pending.name, "arguments": pending.arguments, "reason": pending.reason})
    });
    json!({
        "run": run.id(),
        "stop": run.stop().map(|stop| stop.reason),
        "detail": run.stop().map(|stop| &stop.detail).filter(|detail| !detail.is_empty()),
        "text": run.text(),
        "output": run.output(),
        "rounds": run.rounds(),
        "usage": run.usage(),
        "calls": calls.collect::<Value>(),
        "pending": pending.collect::<Value>(),
    })
}

pub fn add_result(call: &mut Value, result: &ToolResult) {
    call["is_error"] = result.is_error().into();
    call["outcome"] = json!(result.outcome);
    call["result"] = result.text().into();
}
