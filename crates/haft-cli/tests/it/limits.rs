//! Each stated limit on size, from just below and just above, under a cap on memory and time.

use haft::{Value, json};
use haft_testkit::{Answer, Says, Server, Wire, assert_has};
use rustix::process::{Pid, Resource, Rlimit, prlimit};

use crate::support::*;

const MIB: usize = 1 << 20;
/// Room for what surrounds the content that is sized.
const MARGIN: usize = 4096;

fn capped(project: &Project, arguments: &[&str]) -> Ran {
    let child = project.spawn(arguments);
    for (resource, limit) in [(Resource::Data, 8 << 30), (Resource::Cpu, 60)] {
        let limit = Rlimit { current: Some(limit), maximum: Some(limit) };
        let _ = prlimit(Some(Pid::from_child(&child)), resource, limit);
    }
    Ran::from_child(child)
}

/// `attempt` must succeed at `below`, and at `above` fail in order and say `why`.
#[track_caller]
fn holds([below, above]: [usize; 2], why: &str, attempt: impl Fn(usize) -> Ran) {
    attempt(below).exits(0);
    let refused = attempt(above);
    assert!(matches!(refused.status, 1 | 2), "status {}: {}", refused.status, refused.stderr);
    assert_has!(refused.stdout + &refused.stderr, why);
}

fn around(mebibytes: usize) -> [usize; 2] {
    [mebibytes * MIB - MARGIN, mebibytes * MIB + 1]
}

fn tool(kind: &str) -> String {
    format!("[tools.t]\ndescription = 'A tool.'\neffect = 'read'\n{kind}\n")
}

#[test]
#[ignore = "slow without optimisation"]
fn files_that_users_give() {
    holds(around(256), "256 MiB", |size| {
        let project = Project::new(&format!("system = '{}'", "x".repeat(size)));
        capped(&project, &["tools"])
    });
    holds(around(256), "256 MiB", |size| {
        let project = Project::empty();
        project.write("c.json", json!([{"role": "user", "content": "x".repeat(size)}]).to_string());
        capped(&project, &["check", "c.json"])
    });
}

#[test]
#[ignore = "slow without optimisation"]
fn what_a_model_sends() {
    holds([64, 65], "64", |depth| {
        let nested = (1..depth).fold(json!(1), |inner, _| json!([inner]));
        let project = Project::new(&script_tool("t", "read", "true"));
        capped(&project, &["call", "t", &json!({"a": nested}).to_string()])
    });
    holds([1024, 1025], "too many calls", |count| {
        let many = (1..count).fold(Says::call("t", "{}"), |says, a| says.and("t", json!({"a": a})));
        let model = Wire::Anthropic.model(move |request| {
            if request.text.contains("tool_result") { Says::text("Done.") } else { many.clone() }
        });
        capped(&Project::with_model(&model, &script_tool("t", "read", "true")), &["run", "Go"])
    });
    holds([249_000, 250_001], "250000 values", |count| {
        let project = Project::new(&script_tool("t", "read", "true").replace(", '{a}'", ""));
        project.haft_with_input(&["call", "t", "-"], &json!({"a": vec![0; count]}).to_string())
    });
    holds(around(32), "32 MiB", |size| {
        let model = Wire::Anthropic.model(move |_| Says::text("x".repeat(size)));
        capped(&Project::with_model(&model, ""), &["run", "Go", "--no-stream"])
    });
    holds(around(64), "64 MiB", |size| {
        let reply = json!({"content": [{"type": "text", "text": "Hi"}], "stop_reason": "end_turn"});
        let model = Server::new(move |_| Answer::new(200, format!("{reply}{}", " ".repeat(size))));
        capped(&Project::with_model(&model, ""), &["run", "Go", "--no-stream"])
    });
}

#[test]
#[ignore = "slow without optimisation, and needs GNU time"]
fn a_reply_at_the_limit_takes_under_a_gibibyte() {
    for (wire, stream) in [
        (Wire::Anthropic, true),
        (Wire::Chat, true),
        (Wire::Chat, false),
        (Wire::Gemini, false),
        (Wire::Responses, false),
    ] {
        let size = 64 * MIB - MARGIN;
        let numbers = format!(r#"{{"a":[{}0]}}"#, "0,".repeat(size / 2));
        let texts = [32 * MIB - MARGIN, size].map(|size| Says::text("x".repeat(size)));
        for says in texts.into_iter().chain([Says::call("t", numbers)]) {
            let model =
                Server::script([wire.answer(&says, stream), wire.answer(&Says::text("."), stream)]);
            let manifest = format!(
                "model = '{}:m'\nbase_url = '{}'\napi_key = 'made-up-key'",
                wire.prefix(),
                model.url
            );
            let project = Project::new(&manifest);
            let mut timed = std::process::Command::new("/usr/bin/time");
            timed.args(["-f%M", "-opeak", env!("CARGO_BIN_EXE_haft"), "run", "Go", "--json"]);
            timed.current_dir(project.path("")).env("HAFT_JOURNAL", "runs.db");
            let output = timed.output().unwrap();
            assert!(!output.stdout.is_empty());
            let peak: usize = project.read("peak").lines().last().unwrap().parse().unwrap();
            println!("{wire:?}, streamed {stream}: {} MiB", peak / 1024);
            assert!(peak < MIB);
        }
    }
}

#[test]
#[ignore = "slow without optimisation"]
fn what_ready_tools_take() {
    holds(around(64), "64 MiB", |size| {
        let project = Project::new("files = { root = '.', effect = 'write' }\nallow = ['*']");
        project.write("big.txt", "old\n".to_owned() + &"xxxxxxx\n".repeat(size / 8));
        let edit = json!({"path": "big.txt", "old_text": "old", "new_text": "new"});
        capped(&project, &["call", "edit_file", &edit.to_string()])
    });
    holds(around(16), "16 MiB", |size| {
        let sql =
            format!("sql = {{ database = 'a.db', query = 'select length(zeroblob({size}))' }}");
        let project = Project::new(&tool(&sql));
        project.write("a.db", "");
        capped(&project, &["call", "t"])
    });
    holds(around(16), "16 MiB", |size| {
        let server = Server::new(move |_| Answer::new(200, "x".repeat(size)));
        let http = format!("http = {{ method = 'GET', url = '{}' }}", server.url);
        capped(&Project::new(&tool(&http)), &["call", "t"])
    });
}

#[test]
#[ignore = "slow without optimisation"]
fn what_an_mcp_server_sends() {
    let listed = |at: usize| json!({"name": format!("t{at}"), "inputSchema": {"type": "object"}});
    let using = |server: &Server| {
        Project::new(&format!("mcp.m = {{ url = '{}', effect = 'read' }}", server.url))
    };
    holds(around(32), "maximum size", |size| {
        let server = Server::mcp(json!([listed(0)]), move |_, id| {
            Answer::result(id, json!({"content": [{"type": "text", "text": "x".repeat(size)}]}))
        });
        capped(&using(&server), &["call", "m_t0"])
    });
    holds([100_000, 100_001], "more than 100000 tools", |count| {
        let tools: Value = (0..count).map(listed).collect();
        let server = Server::mcp_in_pages(tools, 10_000, |_, id| Answer::result(id, json!({})));
        capped(&using(&server), &["call", "m_t0"])
    });
}
