//! Odd replies that real servers have sent.

use haft::{Agent, Run, Stop, StopReason, Value, json};
use haft_testkit::{Answer, Answered, Says, Server, Wire, assert_has};

use crate::support::*;

/// Plays these answers and then a plain one.
async fn play(wire: Wire, answers: impl IntoIterator<Item = Answer>) -> (Stop, Run, Server) {
    let server =
        Server::script(answers.into_iter().chain([wire.answer(&Says::text("Done."), true)]));
    let (stop, run) =
        drive(Agent::builder(provider(wire, &server).retries(0)).tools(Log::default().tools()))
            .await;
    (stop, run, server)
}

/// The history that follows a stream of these `tool_calls` fragments, ending with `stop`.
async fn assembled(fragments: &[Value]) -> Vec<Answered> {
    let chunks = fragments
        .iter()
        .map(|fragment| json!({"choices": [{"delta": {"tool_calls": [fragment]}}]}));
    let stop = json!({"choices": [{"delta": {}, "finish_reason": "stop"}]});
    let (_, _, server) = play(Wire::Chat, [Answer::events(chunks.chain([stop]))]).await;
    Wire::Chat.history(&server.body(1)).unwrap()
}

fn fragment(index: Option<u8>, id: Option<&str>, name: Option<&str>, arguments: &str) -> Value {
    json!({"index": index, "id": id, "function": {"name": name, "arguments": arguments}})
}

#[tokio::test]
async fn chat_calls_are_assembled_however_their_fragments_are_labelled() {
    let (read, [head, a, b]) = (Some("read"), [r#"{"n":"#, r#""a}"}"#, r#""b"}"#]);
    let whole = |tail| [head, tail].concat();
    for (case, fragments) in [
        (
            "no index",
            vec![
                fragment(None, Some("1"), read, head),
                fragment(None, None, None, a),
                fragment(None, Some("2"), read, head),
                fragment(None, Some("2"), None, b),
            ],
        ),
        (
            "interleaved",
            vec![
                fragment(Some(1), Some("1"), read, head),
                fragment(Some(2), Some("2"), read, head),
                fragment(Some(2), Some(""), Some(""), b),
                fragment(Some(1), None, None, a),
            ],
        ),
        (
            "one index for all",
            vec![
                fragment(Some(0), Some("1"), read, &whole(a)),
                fragment(Some(0), Some("2"), read, &whole(b)),
            ],
        ),
        (
            "no ids",
            vec![fragment(None, Some(""), read, &whole(a)), fragment(None, None, read, &whole(b))],
        ),
        (
            "one id for all",
            vec![
                fragment(Some(0), Some("1"), read, &whole(a)),
                fragment(Some(1), Some("1"), read, &whole(b)),
            ],
        ),
        (
            "name repeated",
            vec![
                fragment(Some(0), Some("1"), read, head),
                fragment(Some(0), Some("1"), read, a),
                fragment(Some(1), Some("2"), read, &whole(b)),
            ],
        ),
    ] {
        let results: Vec<_> =
            assembled(&fragments).await.into_iter().map(|call| call.result).collect();
        assert_eq!(results, ["a} done", "b done"], "{case}");
    }
}

#[tokio::test]
async fn a_chat_call_that_goes_on_after_it_closed_is_malformed() {
    let history = assembled(&[
        fragment(Some(0), Some("1"), Some("read"), r#"{"n": "a"}"#),
        fragment(Some(0), None, None, r#"{"n": "b"}"#),
    ])
    .await;
    assert_has!(history[0].result, "not valid JSON");
}

#[tokio::test]
async fn an_id_is_kept_for_its_own_server_even_if_reused_and_rewritten_for_another() {
    let id = "functions.read:0";
    let reply = |n| {
        let function = json!({"name": "read", "arguments": {"n": n}});
        let message =
            json!({"tool_calls": [{"id": id, "function": function}], "function_call": function});
        Answer::new(200, json!({"choices": [{"message": message, "finish_reason": "tool_calls"}]}))
    };
    let (_, run, server) = play(Wire::Chat, [reply("a"), reply("b")]).await;
    let own: Vec<_> = Wire::Chat
        .history(&server.body(2))
        .unwrap()
        .into_iter()
        .map(|call| (call.id, call.result))
        .collect();
    assert_eq!(own, [(id.into(), "a done".into()), (id.into(), "b done".into())]);

    let body = provider(Wire::Anthropic, &server).request_body(None, &[], run.messages()).unwrap();
    let moved = Wire::Anthropic.history(&serde_json::from_str(&body).unwrap()).unwrap();
    assert!(moved.len() == 2 && moved[0].id != moved[1].id);
}

#[tokio::test]
async fn think_tags_are_thinking_and_go_back_as_they_came() {
    let content = "<think>a < b</think>\n\nAnswer <think>";
    let chunks =
        content.chars().map(|c| json!({"choices": [{"delta": {"content": c}}]}).to_string());
    let (_, run, server) =
        play(Wire::Chat, [Answer::events(chunks.chain(["[DONE]".into()]))]).await;
    assert_eq!(run.text(), "Answer <think>");
    assert_has!(
        provider(Wire::Chat, &server).request_body(None, &[], run.messages()).unwrap(),
        "a < b"
    );
}

#[tokio::test]
async fn a_model_slip_that_the_provider_reports_is_retried_a_bounded_number_of_times() {
    for (wire, status, body) in [
        (Wire::Gemini, 200, json!({"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]})),
        (
            Wire::Chat,
            400,
            json!({"error": {"code": "tool_use_failed", "message": "Tool call validation failed"}}),
        ),
        (Wire::Anthropic, 200, json!({"content": [], "stop_reason": "schema_enforcement_failed"})),
    ] {
        assert_eq!(
            play(wire, vec![Answer::new(status, &body); 2]).await.0.reason,
            StopReason::Answered
        );
        assert_eq!(
            play(wire, vec![Answer::new(status, &body); 3]).await.0.reason,
            StopReason::InvalidOutput
        );
    }
}

#[tokio::test]
async fn calls_never_run_under_an_unknown_or_bad_stop_reason() {
    let call = json!({"type": "tool_use", "id": "a", "name": "write", "input": {}});
    for (stop_reason, reason) in [
        ("something_new", StopReason::ProviderError),
        ("server_timeout", StopReason::ProviderError),
        ("model_context_window_exceeded", StopReason::ContextFull),
        ("refusal", StopReason::Refused),
    ] {
        let (stop, run, _) = play(
            Wire::Anthropic,
            [Answer::new(200, json!({"content": [call], "stop_reason": stop_reason}))],
        )
        .await;
        assert_eq!((stop.reason, run.calls().count()), (reason, 0));
    }
}

#[tokio::test]
async fn a_paused_turn_goes_back_byte_for_byte_and_what_the_provider_fetched_is_untrusted() {
    let blocks = r#"[{"type":"novel","id":7,"big":1.50e+400},{"type":"server_tool_use","id":"s","name":"web_search","input":{ }},{"type":"web_search_tool_result","content":[]}]"#;
    let paused = Answer::new(200, format!(r#"{{"content":{blocks},"stop_reason":"pause_turn"}}"#));
    let (stop, _, server) =
        play(Wire::Anthropic, [paused, Wire::Anthropic.answer(&Says::call("write", "{}"), true)])
            .await;
    assert!(
        server.requests()[1]
            .text
            .ends_with(&format!(r#"{{"role":"assistant","content":{blocks}}}]}}"#))
    );
    assert_eq!(stop.reason, StopReason::Waiting);
}

#[tokio::test]
async fn an_incomplete_block_is_neither_run_nor_replayed() {
    let start =
        |block: Value| json!({"type": "content_block_start", "index": 0, "content_block": block});
    let events = [
        start(json!({"type": "tool_use", "id": "a", "name": "write", "input": {}})),
        json!({"type": "content_block_stop", "index": 0, "incomplete": true}),
        json!({"type": "future_event", "index": "x", "delta": 1}),
        start(json!({"type": "tool_use", "id": "b", "name": "read", "input": {}})),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}}),
        json!({"type": "message_stop"}),
    ];
    let (_, _, server) = play(Wire::Anthropic, [Answer::events(events)]).await;
    assert_eq!(
        Wire::Anthropic
            .history(&server.body(1))
            .unwrap()
            .iter()
            .map(|call| &call.id)
            .collect::<Vec<_>>(),
        ["b"]
    );
}

#[tokio::test]
async fn gemini_continuations_are_joined() {
    let candidate = json!({"content": {"parts": [{"text": "Nearly. "}]}, "finishReason": "CONTINUATION", "continuationToken": "t1"});
    let first = Answer::events([
        json!({"candidates": [candidate], "usageMetadata": {"promptTokenCount": 1}}),
    ]);
    let (_, run, server) = play(Wire::Gemini, [first]).await;
    assert_eq!((run.text().as_str(), run.usage().input_tokens), ("Nearly. Done.", 11));
    assert_eq!(
        (&server.body(1)["continuationToken"], &server.body(1)["contents"]),
        (&json!("t1"), &server.body(0)["contents"])
    );
}

#[tokio::test]
async fn a_queued_response_is_polled() {
    let (_, run, server) = play(
        Wire::Responses,
        [Answer::new(200, json!({"id": "resp_1", "status": "queued", "output": []}))],
    )
    .await;
    let poll = &server.requests()[1];
    assert_eq!(
        (run.text().as_str(), poll.method.as_str(), poll.target.as_str()),
        ("Done.", "GET", "/responses/resp_1")
    );
}

#[tokio::test]
async fn reasoning_that_the_server_would_not_take_back_is_left_out() {
    let output = json!([
        {"type": "reasoning", "id": "rs_only_an_id", "summary": []},
        {"type": "function_call", "call_id": "a", "name": "read", "namespace": "n", "arguments": "{}"},
        {"type": "reasoning", "id": "rs_last", "encrypted_content": "x"},
    ]);
    let (_, _, server) =
        play(Wire::Responses, [Answer::new(200, json!({"status": "completed", "output": output}))])
            .await;
    assert_eq!(
        (&server.body(1)["input"][1], &server.body(1)["store"]),
        (&output[1], &json!(false))
    );
    assert!(!server.requests()[1].text.contains("rs_"));
}

#[tokio::test]
async fn a_call_that_a_stream_repeats_runs_once() {
    let whole = fragment(Some(0), Some("1"), Some("write"), "{}");
    assert_eq!(assembled(&[whole.clone(), whole]).await.len(), 1);

    let call = json!({"type": "function_call", "call_id": "a", "name": "write", "arguments": "{}"});
    let output = json!([{"type": "message", "content": [{"text": "So."}]}, call]);
    for index in [json!(1), json!(null)] {
        let done =
            json!({"type": "response.output_item.done", "output_index": index, "item": call});
        let last = json!({"type": "response.completed", "response": {"status": "completed", "output": output}});
        assert_eq!(
            play(Wire::Responses, [Answer::events([done, last])]).await.1.calls().count(),
            1
        );
    }
}

#[tokio::test]
async fn a_part_that_is_not_an_object_is_an_error() {
    let parts = json!([[null, false, null, {"name": "f", "willContinue": true}]]);
    let reply = Answer::new(200, json!({"candidates": [{"content": {"parts": parts}}]}));
    assert_eq!(play(Wire::Gemini, [reply]).await.0.reason, StopReason::ProviderError);
}
