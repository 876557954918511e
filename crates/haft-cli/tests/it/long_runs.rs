//! The context window, fallback and cost, through the manifest and the command.

use std::{
    process::Stdio,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
};

use haft::json;
use haft_testkit::{Answer, Says, Server, Wire, assert_has, eventually};

use crate::support::*;

fn manifest(wire: Wire, server: &Server, rest: &str) -> String {
    format!("model = '{}:m'\nbase_url = '{}'\n{rest}", wire.prefix(), server.url)
}

#[test]
fn a_long_run_that_is_killed_and_resumed_finishes_and_repeats_no_write() {
    let rounds: u64 = std::env::var("HAFT_LONG_ROUNDS").map_or(200, |it| it.parse().unwrap());
    for wire in Wire::ALL {
        let reached = Arc::new(AtomicU64::new(0));
        let progress = reached.clone();
        let (server, meter) = wire.model_with_window(8000, move |request| {
            let history = wire.history(&request.body).unwrap();
            let number = |call: &haft_testkit::Answered| {
                call.arguments["start_line"].as_u64().or(call.arguments["a"].as_u64()).unwrap()
            };
            let n = history.last().map_or(1, |call| number(call) + 1);
            progress.store(n, SeqCst);
            match n {
                _ if n > rounds => Says::text("Done."),
                _ if n % 20 == 0 => Says::call("save", json!({"a": n})),
                _ => Says::call(
                    "read_file",
                    json!({"path": "book", "start_line": n, "end_line": n + 9}),
                ),
            }
        });
        let settings = "allow = ['save']\ncontext.window = 8000\nlimits.max_rounds = 2000\n\
            files = { root = 'work', effect = 'read' }\n";
        let save = script_tool("save", "write", "echo $1 >> saved");
        let project = Project::new(&manifest(wire, &server, &[settings, &save].concat()));
        project.write("work/book", format!("{}\n", "word ".repeat(8)).repeat(2100));

        // A pipe that nobody reads would stop it.
        let start =
            |arguments: &[&str]| project.command(arguments).stderr(Stdio::null()).spawn().unwrap();
        let mut child = start(&["run", "Read the book."]);
        let mut id = String::new();
        for quarter in 1..4 {
            eventually("the next quarter", || reached.load(SeqCst) > rounds * quarter / 4);
            child.kill().unwrap();
            child.wait().unwrap();
            id = project.haft(&["runs"]).stdout.lines().nth(1).unwrap()[..16].to_owned();
            child = start(&["resume", &id]);
        }
        child.wait().unwrap();
        let mut run = project.haft(&["show", &id, "--json"]).json();
        // A kill inside a write leaves its outcome unknown, and the next one waits.
        while let Some(call) = run["pending"][0]["call"].as_str() {
            run = project.haft(&["resume", &id, "--approve", call, "--json"]).json();
        }
        assert_eq!(
            (&run["stop"], &run["rounds"]),
            (&json!("answered"), &json!(rounds)),
            "{wire:?}"
        );
        let saved: Vec<u64> = project.read("saved").lines().map(|n| n.parse().unwrap()).collect();
        assert!(saved.is_sorted_by(|a, b| a < b) && saved.len() as u64 >= rounds / 20 - 3);
        assert!(meter.lock().unwrap().summaries > 0 && meter.lock().unwrap().overflows == 0);
        assert_has!(project.haft(&["show", &id]).stdout, "compacted");
    }
}

#[test]
fn a_fallback_has_its_own_key_and_price_and_the_cost_is_limited_across_resumes() {
    let down = Server::new(|_| Answer::new(529, json!({"error": {"message": "Overloaded"}})));
    let other =
        Wire::Chat.model(|request| match Wire::Chat.history(&request.body).unwrap().len() {
            3 => Says::text("Done."),
            n => Says::call("look", json!({"a": n})),
        });
    let settings = |limit: f64, prices: &str| {
        let fallback = format!(
            "[{{ model = 'openai-chat:big', base_url = '{}', api_key = '${{OTHER}}' }}]",
            other.url
        );
        let look = script_tool("look", "read", "echo $1");
        let rest = format!(
            "api_key = 'the-first-key'\nretries = 0\nheaders.X-Own = 'mine'\nfallback = {fallback}\nlimits.max_cost = {limit}\n{prices}{look}"
        );
        manifest(Wire::Anthropic, &down, &rest)
    };
    let project =
        Project::new(&settings(0.015, "prices.'anthropic:m' = { input = 1, output = 1 }\n"))
            .env("OTHER", "the-other-key");
    assert_has!(
        project.haft(&["run", "Go."]).exits(2).stderr,
        "price of `openai-chat:big` is unknown",
        "[prices."
    );

    let prices = "prices.'anthropic:m' = { input = 1, output = 1 }\nprices.'openai-chat:big' = { input = 500, output = 1000 }\n";
    project.write("haft.toml", settings(0.015, prices));
    let ran = project.haft(&["run", "Go.", "--json"]).exits(4);
    let run = ran.json();
    assert_eq!(
        [&run["stop"], &run["cost"], &run["model"]],
        [&json!("max_cost"), &json!(0.02), &json!("openai-chat:big")]
    );
    assert_has!(ran.stderr, "$0.02", "raise `max_cost`");
    let sent = format!("{:?}", other.requests());
    assert!(
        sent.contains("the-other-key") && !sent.contains("the-first-key") && !sent.contains("mine")
    );
    project.haft(&["resume", id_of(&run)]).exits(4);
    assert_eq!(other.requests().len(), 2);

    project.write("haft.toml", settings(1.0, prices));
    project.haft(&["resume", id_of(&run)]).exits(0);
    std::fs::remove_file(project.path("haft.toml")).unwrap();
    assert_eq!(project.haft(&["show", id_of(&run), "--json"]).json()["cost"], 0.04);
}

#[test]
fn a_run_goes_on_with_another_model_and_stays_with_it() {
    let down = Server::new(|_| Answer::new(400, json!({"error": {"message": "No."}})));
    let other = Wire::Gemini.script([Says::call("wipe", "{}"), Says::text("Done.")]);
    let rest = format!("api_key = 'the-first-key'\n{}", script_tool("wipe", "destructive", "true"));
    let project = Project::new(&manifest(Wire::Anthropic, &down, &rest));
    let run = project.haft(&["run", "Go.", "--json"]).exits(1).json();
    assert!(run["cost"] == 0.0);
    project
        .haft(&["resume", id_of(&run), "--model", "gemini:g", "--base-url", &other.url])
        .exits(3);
    let run = project.haft(&["resume", id_of(&run), "--approve", "1.1", "--json"]).exits(0).json();
    assert_eq!((&run["model"], &run["cost"]), (&json!("gemini:g"), &json!(null)));
    assert!(!format!("{:?}", other.requests()).contains("the-first-key"));
}

#[test]
fn another_model_keeps_the_address_or_takes_its_fallback_entry_and_no_other_vendors_key() {
    let refusing = || Server::new(|_| Answer::new(400, json!({"error": {"message": "No."}})));
    let (own, listed, other) = (refusing(), refusing(), refusing());
    let project = Project::new(&format!(
        "api_key = 'the-first-key'\nfallback = [{{ model = 'openai-chat:big', base_url = '{}', api_key = 'the-listed-key' }}]",
        listed.url
    ))
    .env("OPENAI_BASE_URL", &other.url)
    .env("ANTHROPIC_BASE_URL", &other.url);
    let start = ["run", "Go.", "--json", "--model", "openai-chat:small", "--base-url", &own.url];
    let run = project.haft(&start).exits(1).json();
    let resume = |model| project.haft(&["resume", id_of(&run), "--model", model]).exits(1);
    resume("openai-chat:large");
    assert_eq!((own.requests().len(), other.requests().len()), (2, 0));
    resume("openai-chat:big");
    assert_has!(format!("{:?}", listed.requests()), "the-listed-key");
    resume("anthropic:m");
    assert_eq!(other.requests().len(), 1);
    assert!(!format!("{:?}", other.requests()).contains("the-first-key"));
}

#[test]
fn a_server_that_counts_no_tokens_cannot_pass_the_limit_on_cost() {
    let call =
        json!({"id": "a", "type": "function", "function": {"name": "look", "arguments": "{}"}});
    let reply =
        json!({"choices": [{"message": {"tool_calls": [call]}, "finish_reason": "tool_calls"}]});
    let server = Server::new(move |_| Answer::new(200, reply.clone()));
    let rest = "limits.max_cost = 5\nprices.'openai-chat:m' = { input = 1, output = 1 }\n";
    let project = Project::new(&manifest(
        Wire::Chat,
        &server,
        &(rest.to_owned() + &script_tool("look", "read", "true")),
    ));
    let ran = project.haft(&["run", "Go.", "--no-stream"]).exits(4);
    assert_has!(ran.stderr, "no count of tokens", "remove `max_cost`");
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn a_run_whose_history_the_server_held_is_exported_whole() {
    let first = Says::call("look", "{}").with_id("resp_1");
    let server = Wire::Responses.script([first, Says::text("Done.")]);
    let rest = format!("history = 'server'\n{}", script_tool("look", "read", "true"));
    let project = Project::new(&manifest(Wire::Responses, &server, &rest));
    let run = project.haft(&["run", "The prompt.", "--json"]).exits(0).json();
    assert!(server.requests()[1].body["previous_response_id"].is_string());
    project.haft(&["check", id_of(&run)]).exits(0);
    assert_has!(project.haft(&["export", id_of(&run)]).exits(0).stdout, "The prompt.");
}

#[test]
fn the_manifest_asks_for_server_held_history_only_where_there_is_such_a_thing() {
    let server = Wire::Responses.script([Says::text("Hi.")]);
    Project::new(&manifest(Wire::Responses, &server, "history = 'Server'"))
        .haft(&["run", "Go."])
        .exits(0);
    assert_eq!(server.requests()[0].body["store"], true);
    for (wire, setting, reason) in [
        (Wire::Gemini, "history = 'server'", "keep no history"),
        (Wire::Responses, "history = 'cloud'", "\"server\""),
        (Wire::Responses, "fallback = ['gpt']", "is not a model"),
        (
            Wire::Responses,
            "fallback = [{ model = 'ollama:a', apikey = 'k' }]",
            "did you mean `api_key`",
        ),
        (Wire::Responses, "prices.m = { input = 1, output = 1 }", "is not a model"),
        (Wire::Responses, "prices.'openai:m' = { input = -1, output = 1 }", "none negative"),
        (Wire::Responses, "context.window = 0", "nonzero"),
    ] {
        let project = Project::new(&manifest(wire, &server, setting));
        assert_has!(project.haft(&["run", "Go."]).exits(2).stderr, reason);
    }
}
