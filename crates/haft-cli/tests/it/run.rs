use haft::json;
use haft_testkit::{Answer, Says, Server, Wire, assert_has};

use crate::support::*;

fn echo() -> String {
    script_tool("echo", "read", r#"echo "$1""#)
}

#[test]
fn the_answer_goes_to_stdout_and_progress_to_stderr_on_every_provider() {
    for wire in Wire::ALL {
        let server = wire.script([
            Says::text("Looking.\u{1b}[2J").and("echo", r#"{"a": "hi"}"#),
            Says::text("It said hi."),
        ]);
        let model = format!("{}:mock", wire.prefix());
        let ran = Project::new(&echo())
            .haft(&["run", "Go.", "--model", &model, "--base-url", &server.url])
            .exits(0);
        assert_eq!(ran.stdout, "It said hi.\n");
        assert_has!(
            ran.stderr,
            "Looking.\\u001b[2J\n",
            r#"→ 1.1 echo {"a":"hi"}"#,
            "✓ 1.1 echo",
            " ms hi",
            "1 round, 20 tokens in"
        );
    }
}

#[test]
fn json_prints_one_run_object_however_the_run_ends() {
    let call = |n: u32| Says::call("echo", json!({"a": n}));
    for (script, stop, status) in [
        (vec![call(1), Says::text("Done.")], "answered", 0),
        (vec![call(1), call(2)], "max_rounds", 4),
        (vec![call(1), Says::text("Half").cut_off()], "max_tokens", 4),
    ] {
        let server = Wire::Anthropic.script(script);
        let run = Project::with_model(&server, &echo())
            .haft(&["run", "Go.", "--json", "--max-rounds", "1"])
            .exits(status)
            .json();
        assert_eq!(
            (&run["stop"], &run["rounds"], &run["usage"]["input_tokens"], &run["pending"]),
            (&json!(stop), &json!(1), &json!(20), &json!([]))
        );
        assert_eq!(
            run["calls"],
            json!([{"call": "1.1", "name": "echo", "arguments": {"a": 1}, "is_error": false, "outcome": "succeeded", "result": "1"}])
        );
    }
    let refusing = Server::script([Answer::new(401, "No.")]);
    assert_eq!(
        Project::with_model(&refusing, "").haft(&["run", "Go.", "--json"]).exits(1).json()["stop"],
        "provider_error"
    );
}

#[test]
fn settings_reach_the_request() {
    let server = Wire::Anthropic.script([Says::call("echo", "{}")]);
    let settings = "system = 'Be brief.'\nmax_tokens = 5\nheaders = { x-team = '${TEAM}' }\nrequest = { metadata = { user_id = 'u' } }\n";
    let project =
        Project::with_model(&server, &format!("{settings}{}", echo())).env("TEAM", "blue");
    project
        .haft(&["run", "Go.", "--no-stream", "--max-tokens", "9", "--tool-choice", "echo"])
        .exits(0);
    let request = &server.requests()[0];
    assert_has!(
        request.text,
        "Be brief.",
        r#""max_tokens":9"#,
        r#""name":"echo"}"#,
        r#""user_id":"u""#
    );
    assert_eq!((request.headers["x-team"].as_str(), request.body.get("stream")), ("blue", None));
    assert_has!(project.haft(&["run", "Go.", "--tool-choice", "ecko"]).exits(2).stderr, "`ecko`");
    assert_has!(project.haft(&["run", " "]).exits(2).stderr, "prompt is empty");
}

#[test]
fn a_vendors_key_goes_only_where_it_was_meant_to() {
    let server = Wire::Anthropic.script([]);
    let key_sent = |project: Project, arguments: &[&str]| {
        project
            .env("ANTHROPIC_API_KEY", "vendors-key")
            .haft(&[&["run", "Go."], arguments].concat())
            .exits(0);
        server.take_requests()[0].headers.get("x-api-key").cloned()
    };
    let (bare, vendors) = ("model = 'anthropic:mock'", Some("vendors-key".to_owned()));
    assert_eq!(key_sent(Project::with_model(&server, ""), &[]), None);
    assert_eq!(key_sent(Project::new(bare), &["--base-url", &server.url]), None);
    assert_eq!(
        key_sent(Project::with_model(&server, "api_key = '${ANTHROPIC_API_KEY}'"), &[]),
        vendors
    );
    assert_eq!(key_sent(Project::new(bare).env("ANTHROPIC_BASE_URL", &server.url), &[]), vendors);
    let other_providers = Project::new("model = 'openai-chat:x'\napi_key = 'for-another-server'");
    assert_eq!(
        key_sent(other_providers, &["--model", "anthropic:mock", "--base-url", &server.url]),
        None
    );

    assert_has!(Project::new(bare).haft(&["run", "Go."]).exits(2).stderr, "set ANTHROPIC_API_KEY");
    assert_has!(
        Project::new("").haft(&["run", "Go."]).exits(2).stderr,
        "no model is set",
        "`gemini:`"
    );
}

#[test]
fn an_output_schema_makes_the_answer_json() {
    let answers = [
        Says::call("echo", "{}"),
        Says::call("final_answer", r#"{"n": "x"}"#),
        Says::call("final_answer", r#"{"n": 3}"#),
    ];
    let server = Wire::Anthropic.script(answers);
    let project = Project::with_model(&server, &echo());
    project.write(
        "out.json",
        r#"{"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}"#,
    );
    assert_eq!(
        project.haft(&["run", "Go.", "--output-schema", "out.json"]).exits(0).stdout,
        "{\"n\":3}\n"
    );

    let run =
        project.haft(&["run", "Go.", "--output-schema", "out.json", "--json"]).exits(1).json();
    assert_eq!((&run["stop"], &run["output"]), (&json!("invalid_output"), &json!(null)));
    assert_has!(run["detail"], "syntactic");
    project.write("out.json", r#"{"type": "objekt"}"#);
    assert_has!(
        project.haft(&["run", "Go.", "--output-schema", "out.json"]).exits(2).stderr,
        "objekt"
    );
}

#[test]
fn a_chat_is_one_run_and_can_be_taken_up_again() {
    let server =
        Wire::Anthropic.model(|request| Says::text(Wire::Anthropic.messages(&request.body).len()));
    let project = Project::with_model(&server, "");
    assert_eq!(project.haft_with_input(&["chat"], "One\r\n\nTwo\n").exits(0).stdout, "1\n3\n");
    let runs = project.haft(&["runs", "--json"]).json();
    assert_eq!(runs.as_array().unwrap().len(), 1);
    assert_eq!(
        project.haft_with_input(&["chat", "--resume", id_of(&runs[0])], "Three").exits(0).stdout,
        "3\n5\n"
    );
}

#[test]
fn traces_are_exported_without_content() {
    let collector = Server::new(|_| Answer::new(200, ""));
    let server = Wire::Anthropic
        .script([Says::call("echo", r#"{"a": "private argument"}"#), Says::text("private answer")]);
    Project::with_model(&server, &echo())
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url)
        .haft(&["run", "private prompt"])
        .exits(0);
    let spans: String = collector
        .requests()
        .into_iter()
        .filter(|request| request.target == "/v1/traces")
        .map(|request| request.text)
        .collect();
    assert_has!(
        spans,
        "invoke_agent",
        "chat mock",
        "execute_tool echo",
        "gen_ai.usage.input_tokens",
        "gen_ai.tool.call.id"
    );
    assert!(!spans.contains("private"));
}

#[test]
fn each_of_a_vendors_key_variables_is_read() {
    for (wire, address, variable, header, sent) in [
        (
            Wire::Anthropic,
            "ANTHROPIC_BASE_URL",
            "ANTHROPIC_AUTH_TOKEN",
            "authorization",
            "Bearer made-up-key",
        ),
        (Wire::Gemini, "GEMINI_BASE_URL", "GOOGLE_API_KEY", "x-goog-api-key", "made-up-key"),
    ] {
        let server = wire.script([]);
        let project = Project::new(&format!("model = '{}:m'", wire.prefix()));
        project
            .env(address, &server.url)
            .env(variable, "made-up-key")
            .haft(&["run", "Go."])
            .exits(0);
        assert_eq!(server.requests()[0].headers[header], sent);
    }
}
