//! What gateways and open models make of a reply.

use std::time::Duration;

use fastrand::Rng;
use haft::{Agent, StopReason, ToolCall, Value, json, model::Finish, model::Response};
use haft_testkit::{Answer, Says, Server, Wire, assert_has};

use crate::support::*;

fn read(wire: Wire, events: impl IntoIterator<Item = impl ToString>) -> Response {
    let body: String =
        events.into_iter().map(|it| format!("data: {}\n\n", it.to_string())).collect();
    api(wire).offline().unwrap().read_reply([body.as_bytes()]).unwrap()
}

fn arguments(random: &mut Rng, number: usize) -> Value {
    let text: String = (0..random.usize(..9))
        .map(|_| random.choice("{}\"\\é a".chars().collect::<Vec<_>>()).unwrap())
        .collect();
    match random.usize(..3) {
        0 => json!({"n": number}),
        1 => json!({"n": number, "text": text}),
        _ => json!({"n": {"n": {"n": number}}, "list": [{}, text]}),
    }
}

/// One call's arguments in fragments, as some gateway might send them.
fn fragments(random: &mut Rng, arguments: &Value) -> Vec<String> {
    let whole = arguments.to_string();
    let mut cuts: Vec<_> = (0..random.usize(..4))
        .map(|_| whole.floor_char_boundary(random.usize(1..whole.len())))
        .collect();
    cuts.extend([0, whole.len()]);
    cuts.sort_unstable();
    cuts.dedup();
    let is_cumulative = random.usize(..4) == 0;
    let piece = |ends: &[usize]| whole[if is_cumulative { 0 } else { ends[0] }..ends[1]].to_owned();
    let mut pieces: Vec<_> = cuts.windows(2).map(piece).collect();
    if random.usize(..3) == 0 {
        pieces.insert(0, "{}".into());
    }
    let again = [whole.clone(), format!("{arguments:#}"), json!(whole).to_string(), "{}".into()];
    pieces.extend(again.into_iter().filter(|_| random.usize(..5) == 0));
    pieces
}

fn chat(random: &mut Rng, calls: &[Value]) -> Vec<Value> {
    let (indexing, repeats_id, repeats_name) = (random.usize(..3), random.bool(), random.bool());
    let mut sent = Vec::new();
    let fragment = |at: usize, has_id: bool, has_name: bool, arguments: &str| {
        let index = [Some(at), Some(0), None][indexing];
        let function = json!({"name": has_name.then_some("write"), "arguments": arguments});
        let call =
            json!({"index": index, "id": has_id.then(|| format!("c{at}")), "function": function});
        json!({"choices": [{"delta": {"tool_calls": [call]}}]})
    };
    for (at, call) in calls.iter().enumerate() {
        for (position, piece) in fragments(random, call).iter().enumerate() {
            sent.push(fragment(
                at,
                position == 0 || repeats_id,
                position == 0 || repeats_name,
                piece,
            ));
        }
    }
    if random.bool() {
        sent.extend(
            calls.iter().enumerate().map(|(at, call)| fragment(at, true, true, &call.to_string())),
        );
    }
    let reason = random.choice(["tool_calls", "tool_use", "stop", "END_TURN"]);
    sent.push(json!({"choices": [{"delta": {}, "finish_reason": reason}]}));
    sent
}

fn anthropic(random: &mut Rng, calls: &[Value]) -> Vec<Value> {
    let mut sent = Vec::new();
    let twice = calls.iter().enumerate().cycle().take(calls.len() * random.usize(1..3));
    for (index, (at, call)) in twice.enumerate() {
        let block =
            json!({"type": "tool_use", "id": format!("c{at}"), "name": "write", "input": {}});
        let start = json!({"type": "content_block_start", "index": index, "content_block": block});
        sent.extend(vec![start; random.usize(1..3)]);
        for piece in fragments(random, call) {
            sent.push(json!({"type": "content_block_delta", "index": index, "delta": {"partial_json": piece}}));
        }
        sent.push(json!({"type": "content_block_stop", "index": index}));
    }
    sent.push(json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}}));
    sent.push(json!({"type": "message_stop"}));
    sent
}

fn responses(random: &mut Rng, calls: &[Value]) -> Vec<Value> {
    let item = |at: usize, arguments: String| json!({"type": "function_call", "call_id": format!("c{at}"), "name": "write", "arguments": arguments});
    let mut sent = Vec::new();
    for (at, call) in calls.iter().enumerate() {
        for piece in fragments(random, call) {
            sent.push(json!({"type": "response.function_call_arguments.delta", "output_index": at, "delta": piece}));
        }
        let said = random.choice([call.to_string(), format!("{{}}{call}"), "{}".into()]).unwrap();
        let done = json!({"type": "response.output_item.done", "output_index": at, "item": item(at, said)});
        sent.extend(vec![done; random.usize(1..3)]);
    }
    let output: Value =
        calls.iter().enumerate().map(|(at, call)| item(at, format!("{call:#}"))).collect();
    sent.push(json!({"type": "response.completed", "response": {"status": "completed", "output": output}}));
    sent
}

fn gemini(random: &mut Rng, calls: &[Value]) -> Vec<Value> {
    let twice = calls.iter().enumerate().cycle().take(calls.len() * random.usize(1..3));
    let chunk = |(at, call)| {
        let part = json!({"functionCall": {"id": format!("c{at}"), "name": "write", "args": call}});
        json!({"candidates": [{"content": {"parts": [part]}, "finishReason": "STOP"}]})
    };
    twice.map(chunk).collect()
}

#[tokio::test]
async fn however_a_stream_is_split_or_repeated_the_same_calls_run_once_each() {
    type Writer = fn(&mut Rng, &[Value]) -> Vec<Value>;
    let writers: [(Wire, Writer); 4] = [
        (Wire::Chat, chat),
        (Wire::Anthropic, anthropic),
        (Wire::Responses, responses),
        (Wire::Gemini, gemini),
    ];
    for (wire, write) in writers {
        for seed in 0..1000 {
            let random = &mut Rng::with_seed(seed);
            let calls: Vec<_> = (0..random.usize(1..4)).map(|n| arguments(random, n)).collect();
            let events = write(random, &calls);
            let response = read(wire, &events);
            let made: Vec<_> =
                response.reply.calls.iter().map(|call| call.arguments.clone()).collect();
            assert_eq!((&made, response.finish), (&calls, Finish::Complete), "{}", json!(events));

            // Some go through the whole loop too, whose next request must be sound.
            if seed % 25 == 0 {
                let first = Answer::events(&events).split(|| 7);
                let server = Server::script([first, wire.answer(&Says::text("Done."), true)]);
                let log = Log::default();
                drive(Agent::builder(provider(wire, &server)).tools(log.tools())).await;
                assert_eq!(log.started().len(), calls.len());
                assert_eq!(wire.history(&server.body(1)).unwrap().len(), calls.len());
            }
        }
    }
}

#[test]
fn a_name_may_come_in_pieces_and_an_id_may_change() {
    for fragments in [
        json!([{"id": "a", "function": {"name": "wr"}}, {"function": {"name": "ite", "arguments": "{\"n\":1}"}}]),
        json!([{"id": "a", "function": {"name": "write", "arguments": "{\"n\""}}, {"id": "b", "function": {"name": "write", "arguments": ":1}"}}]),
    ] {
        let events =
            [json!({"choices": [{"delta": {"tool_calls": fragments}, "finish_reason": "stop"}]})];
        let calls = read(Wire::Chat, events).reply.calls;
        assert_eq!(
            (calls.len(), &*calls[0].name, &calls[0].arguments),
            (1, "write", &json!({"n": 1}))
        );
    }
}

#[test]
fn half_a_surrogate_pair_is_joined_to_the_next_event_or_replaced() {
    let event = |text: &str| {
        format!(r#"{{"choices":[{{"delta":{{"content":"{text}"}},"finish_reason":"stop"}}]}}"#)
    };
    let events = [r"a \ud83d", r"\ude00 b \udc00 \\ud83d"].map(event);
    assert_eq!(read(Wire::Chat, events).reply.text, "a 😀 b \u{fffd} \\ud83d");
}

#[tokio::test]
async fn a_reply_that_is_only_thinking_is_asked_for_again() {
    for wire in [Wire::Anthropic, Wire::Chat, Wire::Responses, Wire::Gemini] {
        let server = wire.script([Says::default().signed("thought"), Says::text("Done.")]);
        assert_eq!(drive(Agent::builder(provider(wire, &server))).await.1.text(), "Done.");
    }
}

#[tokio::test]
async fn a_call_written_as_text_is_never_the_answer() {
    let call = r#"{"name": "write", "arguments": {"n": 1}}"#;
    for (text, is_call) in [
        (format!("I will save it.\n<tool_call>\n{call}\n</tool_call>"), true),
        (format!("Saving now: {call}"), true),
        (format!("Let me save it.\n```json\n[{call}]\n```"), true),
        (format!("[TOOL_CALLS] [{call}] Done!"), true),
        ("<tool_call>{\"name\": \"wrte\"}".into(), true),
        ("<function=write><parameter=n>1</parameter></function>".into(), true),
        ("<tool_call>write\n<arg_key>n</arg_key>".into(), true),
        ("<｜tool▁call▁begin｜>function<｜tool▁sep｜>write\n{}".into(), true),
        ("<|tool_call_begin|>functions.write:0<|tool_call_argument_begin|>{}".into(), true),
        ("<|channel|>commentary to=functions.write<|message|>{}".into(), true),
        ("Sure.\n[write(n=1)]".into(), true),
        ("<write><n>1</n></write>".into(), true),
        ("Models put `<tool_call>` before write.".into(), false),
        ("I used write(n=1), and it worked (twice)".into(), false),
        (r#"{"name": "Alex", "arguments": 2}"#.into(), false),
    ] {
        let (_, run) = drive(Log::default().agent([Response::text(&text), done()])).await;
        assert_eq!(run.text() == "done", is_call, "{text}");
    }
}

#[test]
fn a_number_arrives_exactly_or_its_call_is_refused() {
    for (number, is_exact) in [
        ("18446744073709551615", true),
        ("-9223372036854775808", true),
        ("0.30000000000000004", true),
        ("1.500000000000000000000e30", true),
        ("25000000000000000001", false),
        ("9007199254740993.0", false),
        ("0.12345678901234567890", false),
        ("1e-400", false),
    ] {
        let arguments = format!(r#"{{"n": [{number}], "s": "25000000000000000001"}}"#);
        for text in [json!(arguments).to_string(), arguments] {
            assert_eq!(ToolCall::parse("t", &text).malformed.is_none(), is_exact, "{text}");
        }
    }
    let many = json!({"n": vec![0; 300_000]}).to_string();
    assert_has!(ToolCall::parse("t", &many).malformed.unwrap(), "more than 250000 values");
}

#[tokio::test]
async fn a_stream_of_pings_is_given_up() {
    use std::io::Write;

    for ping in [": ping\n\n", "data: {\"type\": \"ping\"}\n\n", " "] {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            let mut stream = listener.accept().unwrap().0;
            std::thread::sleep(Duration::from_millis(20));
            let mut sent = stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n");
            while sent.is_ok() {
                std::thread::sleep(Duration::from_millis(5));
                sent = stream.write_all(ping.as_bytes());
            }
        });
        let model = haft::Anthropic::at(&url, "m").unwrap().retries(0);
        let (stop, _) =
            drive(Agent::builder(model.stall_timeout(Duration::from_millis(300)))).await;
        assert_eq!(stop.reason, StopReason::ProviderError);
        assert_has!(stop.detail, "the server sent nothing");
    }
}

#[tokio::test]
async fn no_message_of_a_chat_request_has_more_than_128_calls() {
    let many = (0..130).fold(Says::default(), |says, n| says.and("read", json!({"k": n})));
    let server = Wire::Chat.script([many, Says::text("Done.")]);
    drive(Agent::builder(provider(Wire::Chat, &server)).tools(Log::default().tools())).await;
    let messages = server.body(1)["messages"].take();
    let counts = messages.as_array().unwrap().iter().filter_map(|it| it["tool_calls"].as_array());
    assert_eq!(counts.map(Vec::len).collect::<Vec<_>>(), [128, 2]);
}
