//! Finding and repairing faults in conversations.

use std::collections::BTreeMap;

use haft::{
    Agent, Effect, Run, Session, Tool, Value, json,
    model::{Response, Scripted},
};
use haft_diagnose::{
    Finding, Severity,
    check::{Conversation, request_of},
};
use haft_testkit::{Wire, assert_has};

use crate::damage::{DAMAGES, damage};

fn errors(conversation: &Conversation) -> Vec<Finding> {
    conversation.check().into_iter().filter(|finding| finding.severity == Severity::Error).collect()
}

fn parse(json: &str) -> Conversation {
    Conversation::parse(json, None).unwrap()
}

/// Damages a request in every way, and counts the faults. Each must be found and repaired.
fn find_and_repair(wire: Wire, body: &Value, seed: usize, counts: &mut BTreeMap<&str, usize>) {
    for (name, way) in DAMAGES {
        let Some(damaged) = damage(wire, body, seed, way) else { continue };
        let (json, dialect) = (format!("{:#}", damaged.body), wire.prefix().parse().ok());
        let mut conversation = Conversation::parse(&json, dialect).unwrap();
        let found: Vec<_> = conversation.check().iter().map(|finding| finding.rule).collect();
        assert!(
            damaged.rules.iter().all(|rule| found.contains(rule)),
            "{name}: found {found:?} in {}",
            damaged.body
        );

        let repaired = conversation.repair(&json);
        assert_eq!(
            errors(&Conversation::parse(&repaired, dialect).unwrap()),
            [],
            "{name}: {repaired}"
        );
        // The mock servers' rules are a second opinion. They are stricter about what is only a warning.
        let only_warned = ["empty-block", "result-after-text", "duplicate-id"]
            .contains(&damaged.rules[0])
            && wire != Wire::Anthropic;
        if wire.history(body).is_ok() && !only_warned && !conversation.messages().is_empty() {
            assert_eq!(
                wire.history(&serde_json::from_str(&repaired).unwrap()).err(),
                None,
                "{name}: {repaired}"
            );
        }
        *counts.entry(name).or_default() += 1;
    }
}

async fn own_requests() -> [(Wire, Value); 4] {
    let schema = json!({"properties": {"city": {"type": "string"}}, "required": ["city"]});
    let weather = Tool::new("weather", "", Effect::Read, schema, |city, _| async { Ok(city) });
    let city = |name| json!({"city": name});
    let script = [
        Response::call("weather", city("Oslo")).and_call("weather", city("Rome")),
        Response::call("weather", city("Lima")),
        Response::text("Mild."),
    ];
    let agent = Agent::builder(Scripted::new(script)).tool(weather).build().unwrap();
    let run: Run = agent.run("Weather?").await.unwrap().run;
    let tools = agent.toolbox().offered(&Session::default());
    Wire::ALL.map(|wire| {
        (
            wire,
            serde_json::from_str(
                &request_of(&run, wire.prefix().parse().unwrap(), "model", &tools).unwrap(),
            )
            .unwrap(),
        )
    })
}

#[tokio::test]
async fn haft_s_own_requests_are_clean_and_any_damage_is_repaired() {
    let mut counts = BTreeMap::new();
    for (wire, body) in own_requests().await {
        for json in [body.to_string(), json!(wire.messages(&body)).to_string()] {
            assert_eq!(
                (parse(&json).dialect().to_string(), parse(&json).check()),
                (wire.prefix().into(), Vec::new())
            );
        }
        (0..6).for_each(|seed| find_and_repair(wire, &body, seed, &mut counts));
    }
    assert_eq!(counts.len(), DAMAGES.len());
}

#[tokio::test]
async fn heaps_of_damage_are_repaired_and_garbage_does_no_harm() {
    let mut random = fastrand::Rng::with_seed(8);
    for (wire, body) in own_requests().await {
        let key = ["messages", "messages", "input", "contents"][wire as usize];
        for _ in 0..500 {
            let mut body = body.clone();
            let messages = body[key].as_array_mut().unwrap();
            for _ in 0..random.usize(1..4) {
                let (a, b) = (random.usize(..messages.len()), random.usize(..messages.len()));
                let junk =
                    [json!(null), json!(7), json!(""), json!([]), json!({}), json!([null, 1, {}])]
                        [random.usize(..6)]
                    .clone();
                match random.u8(..5) {
                    0 => messages.swap(a, b),
                    1 => messages.insert(a, messages[b].clone()),
                    2 => _ = messages.remove(a),
                    3 => messages[a] = junk,
                    _ => {
                        _ = messages[a]
                            .as_object_mut()
                            .map(|fields| (fields.len(), fields))
                            .and_then(|(count, fields)| fields.values_mut().nth(b % count.max(1)))
                            .map(|value| *value = junk)
                    }
                }
            }
            let (json, dialect) = (body.to_string(), wire.prefix().parse().ok());
            let repaired = Conversation::parse(&json, dialect).unwrap().repair(&json);
            assert_eq!(
                errors(&Conversation::parse(&repaired, dialect).unwrap()),
                [],
                "{json}\n{repaired}"
            );
        }
    }
}

#[test]
fn a_repair_changes_nothing_else() {
    let call = r#"{"role":"assistant",  "tool_calls":[{"id":"a","function":{"name":"f","arguments":"{}"}}]}"#;
    let json = format!(
        "{{\"seed\": 123456789012345678901234, \"messages\": [\n {{\"role\": \"user\", \"content\": \"\\u00e9\"}},\n {call}\n], \"t\": 1.10}}"
    );
    let repaired = parse(&json).repair(&json);
    let (before, after) = json.split_once("\n]").unwrap();
    assert_has!(
        repaired.strip_prefix(before).unwrap().strip_suffix(after).unwrap(),
        r#""tool_call_id":"a""#,
        "Error: ",
        "outcome is unknown"
    );
    assert_eq!(parse(&repaired).repair(&repaired), repaired);
}

#[test]
fn a_lone_block_is_never_taken_for_an_empty_message() {
    assert_eq!(parse(r#"{"contents": [{"role": "user", "parts": {"text": "Hi"}}]}"#).check(), []);
    let json = r#"[{"role":"user","content":{"type":"text","text":"Hi"}}]"#;
    assert_eq!(
        parse(json).repair(json),
        r#"[{"role":"user","content":[{"type":"text","text":"Hi"}]}]"#
    );
}

#[test]
fn a_result_in_the_wrong_form_is_converted_and_never_lost() {
    let anthropic = json!({"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "f", "input": {}}]});
    let call = json!({"id": "a", "type": "function", "function": {"name": "f", "arguments": "{}"}});
    let answer = |content: Value| json!({"role": "tool", "tool_call_id": "a", "content": content});
    for (reply, result, mended) in [
        (anthropic, answer(json!("Kept")), r#""tool_use_id":"a","content":"Kept""#),
        (
            json!({"role": "assistant", "tool_calls": call}),
            answer(json!("Kept")),
            r#""tool_calls":[{"#,
        ),
        (
            json!({"role": "assistant", "tool_calls": [call]}),
            answer(json!({"n": 1})),
            r#""{\"n\":1}""#,
        ),
    ] {
        let json = json!([{"role": "user", "content": "Go"}, reply, result]).to_string();
        assert_eq!(errors(&parse(&json))[0].rule, "wrong-shape");
        let repaired = parse(&json).repair(&json);
        assert_has!(repaired, mended);
        assert!(parse(&repaired).check().is_empty() && !repaired.contains("unknown"));
        for other in ["gemini", "openai"] {
            let refusal = Conversation::parse(&json, other.parse().ok()).unwrap_err();
            assert_has!(refusal, "it is written for");
        }
    }
}

#[test]
fn thinking_goes_only_after_a_repair_that_changes_what_it_was_tied_to() {
    let reply = |signature: &str, block: Value| json!({"role": "assistant", "content": [{"type": "thinking", "thinking": "", "signature": signature}, block]});
    let json = json!([
        {"role": "user", "content": "Go"},
        reply("earlier", json!({"type": "tool_use", "id": "a", "name": "f", "input": {}})),
        {"role": "user", "content": "Well?"},
        reply("later", json!({"type": "text", "text": "Done."})),
    ])
    .to_string();
    let repaired = parse(&json).repair(&json);
    assert_has!(repaired, "earlier", "outcome is unknown", "Done.");
    assert!(!repaired.contains("later"));
}

#[test]
fn an_unsigned_call_is_an_error_only_for_a_model_that_needs_signatures() {
    let json = json!([{"role": "model", "parts": [{"functionCall": {"name": "f"}}]}, {"parts": [{"functionResponse": {"name": "f", "response": {}}}]}]);
    let severity = |model| {
        parse(&json.to_string()).with_model(model).check().first().map(|finding| finding.severity)
    };
    assert_eq!(
        ["gemini-3.5-flash", "", "gemini-2.0-flash"].map(severity),
        [Some(Severity::Error), Some(Severity::Warning), None]
    );
}

#[test]
#[ignore = "needs ../shared"]
fn recorded_requests_have_no_errors_until_they_are_damaged() {
    let (mut counts, mut requests) = (BTreeMap::new(), 0);
    for wire in Wire::ALL {
        for (file, path, body) in wire.accepted_requests() {
            let json = body.to_string();
            let mut conversation = parse(&json);
            if wire == Wire::Gemini {
                assert_eq!(errors(&conversation), [], "{file:?}");
                conversation = conversation.with_model(&path);
            }
            assert_eq!(errors(&conversation), [], "{file:?}");
            assert_eq!(conversation.repair(&json), json, "{file:?}");
            requests += 1;
            (0..3).for_each(|seed| find_and_repair(wire, &body, requests + seed, &mut counts));
        }
    }
    println!("{requests} requests, {} faults: {counts:?}", counts.values().sum::<usize>());
    assert!(requests > 600 && counts.len() == DAMAGES.len());
}
