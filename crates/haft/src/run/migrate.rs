//! Brings stored entries of an earlier format up to date.

use serde_json::{Value, json};

/// Changes an [`Entry`](super::Entry), as JSON, from an earlier format to today's.
pub fn migrate(format: u32, entry: &mut Value) {
    if format < 2
        && let Some(replied) = entry.pointer_mut("/record/replied")
    {
        wrap_searched_calls(replied);
    }
}

/// Format 1 kept the call that was inside a `call_tool`, with a flag, in place of the model's own.
fn wrap_searched_calls(replied: &mut Value) {
    let Some(Value::Array(calls)) = replied.pointer_mut("/reply/calls") else { return };
    let is_wrapped = |call: &Value| call["wrapped"] == true;
    if !calls.iter().any(is_wrapped) {
        return;
    }
    let resolved = calls.clone();
    for call in calls.iter_mut().filter(|call| is_wrapped(call)) {
        let arguments = json!({"name": call["name"], "arguments": call["arguments"]});
        *call = json!({"id": call["id"], "name": "call_tool", "arguments": arguments});
    }
    replied["resolved"] = resolved.into();
}
