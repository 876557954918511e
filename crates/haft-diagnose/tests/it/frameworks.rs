//! Histories as frameworks keep them, and as nobody does.

use haft::{Value, json};
use haft_diagnose::check::{Conversation, Framework};

fn findings(history: &Value) -> Vec<(&'static str, String)> {
    let found = Conversation::parse(&history.to_string(), None).unwrap().check();
    found.into_iter().map(|finding| (finding.rule, finding.pointer)).collect()
}

#[test]
fn a_frameworks_history_is_checked_and_never_rewritten() {
    let ask = json!({"role": "user", "content": "Any kettles?"});
    let langchain = [
        json!({"type": "human", "content": "Any kettles?"}),
        json!({"type": "ai", "content": "", "tool_calls": [{"name": "stock", "args": {}, "id": "c"}]}),
        json!({"type": "tool", "content": "4", "tool_call_id": "c"}),
    ];
    let dumped = |(class, fields): (&str, &Value)| json!({"lc": 1, "type": "constructor", "id": ["langchain", class], "kwargs": fields});
    for (framework, mut history) in [
        (
            Framework::AiSdk,
            json!([
                ask,
                {"role": "assistant", "content": [{"type": "tool-call", "toolCallId": "c", "toolName": "stock", "input": {}}]},
                {"role": "tool", "content": [{"type": "tool-result", "toolCallId": "c", "output": {"value": "4"}}]},
            ]),
        ),
        (Framework::LangChain, json!(langchain)),
        (
            Framework::LangChain,
            langchain.iter().map(|it| json!({"type": it["type"], "data": it})).collect(),
        ),
        (
            Framework::LangChain,
            ["HumanMessage", "AIMessage", "ToolMessage"]
                .into_iter()
                .zip(&langchain)
                .map(dumped)
                .collect(),
        ),
        (
            Framework::PydanticAi,
            json!([
                {"kind": "request", "parts": [{"part_kind": "user-prompt", "content": "Any kettles?"}]},
                {"kind": "response", "parts": [{"part_kind": "tool-call", "tool_name": "stock", "args": "{}", "tool_call_id": "c"}]},
                {"kind": "request", "parts": [{"part_kind": "tool-return", "content": 4, "tool_call_id": "c"}]},
            ]),
        ),
        (
            Framework::Bedrock,
            json!([
                {"role": "user", "content": [{"text": "Any kettles?"}]},
                {"role": "assistant", "content": [{"toolUse": {"toolUseId": "c", "name": "stock", "input": {}}}]},
                {"role": "user", "content": [{"toolResult": {"toolUseId": "c", "content": [{"text": "4"}]}}]},
            ]),
        ),
    ] {
        assert_eq!(findings(&history), [], "{history}");
        history[2] = history[0].clone();
        assert_eq!(findings(&history), [("call-without-result", "/1".into())], "{history}");
        let mut conversation = Conversation::parse(&history.to_string(), None).unwrap();
        assert_eq!(conversation.framework(), Some(framework));
        assert_eq!(conversation.repair(&history.to_string()), history.to_string());
    }
}

#[test]
fn a_ui_message_holds_its_own_results() {
    let part = |id, state| json!({"type": "tool-stock", "toolCallId": id, "state": state, "input": {"id": id}});
    let history = |state| json!([{"role": "assistant", "parts": [part("a", "output-available"), part("b", state)]}]);
    assert_eq!(findings(&history("output-error")), []);
    assert_eq!(findings(&history("input-available")), [("call-without-result", "/0".into())]);
}

#[test]
fn a_form_that_nobody_knows_is_declined() {
    let history = json!([{"role": "user", "message": "Any kettles?"}]).to_string();
    let refusal = Conversation::parse(&history, None).unwrap_err().to_string();
    assert!(refusal.contains("under `message`"), "{refusal}");
}

#[test]
fn what_a_provider_takes_is_no_fault_and_a_loop_is_one() {
    let call = |name| json!({"role": "model", "parts": [{"functionCall": {"name": name}, "thoughtSignature": "s"}]});
    let result = |name| json!({"functionResponse": {"name": name, "response": {"output": 1}}});
    let answer = |names: &[&'static str]| json!({"role": "user", "parts": names.iter().copied().map(result).collect::<Value>()});
    assert_eq!(findings(&json!([call("a"), call("b"), answer(&["a", "b"])])), []);
    let circles: Value = (0..4).flat_map(|_| [call("a"), answer(&["a"])]).collect();
    assert_eq!(findings(&circles).len(), 1);
    assert!(Conversation::parse(r#"[{"role": "user", "content": "cut \ud83d"}]"#, None).is_ok());
}

#[test]
fn an_id_can_be_too_long_for_openai() {
    for (length, faults) in [(40, 0), (41, 1)] {
        let id = "a".repeat(length);
        let call =
            json!({"id": id, "type": "function", "function": {"name": "f", "arguments": "{}"}});
        let messages = json!([{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": id, "content": "4"}]);
        assert_eq!(findings(&json!({"model": "gpt-4o", "messages": messages})).len(), faults);
    }
}
