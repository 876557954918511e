//! `haft serve` with more to do than it can do at once.

use std::{
    io::{BufRead, BufReader},
    process::{Command, Stdio},
};

use haft::{Value, json};
use haft_testkit::{McpClient, assert_has};

use crate::support::*;

const JSON: [(&str, &str); 2] =
    [("Content-Type", "application/json"), ("Accept", "application/json, text/event-stream")];

/// Serves after `limits`, which are commands of the shell.
fn serve_under(limits: &str, project: &Project) -> Listening {
    let script = format!("{limits}; exec \"$0\" serve --http 0 --no-auth --allow '*' 2> errors");
    let mut command = Command::new("sh");
    command.args(["-c", &script, env!("CARGO_BIN_EXE_haft")]).current_dir(project.path(""));
    let mut child = command.env("HAFT_JOURNAL", "runs.db").stdout(Stdio::piped()).spawn().unwrap();
    let mut url = String::new();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut url).unwrap();
    Listening { url: url.trim().into(), child }
}

fn call(url: &str, name: &str, arguments: &str) -> String {
    let meta = McpClient::meta(json!({}));
    let params = format!(r#"{{"name": "{name}", "arguments": {arguments}, "_meta": {meta}}}"#);
    let headers =
        [("Mcp-Protocol-Version", "2026-07-28"), ("Mcp-Method", "tools/call"), ("Mcp-Name", name)];
    let body =
        format!(r#"{{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {params}}}"#);
    http("POST", url, &[&JSON[..], &headers].concat(), &body).1
}

fn write_at_once(writes: usize, files: usize) {
    let project = Project::new(&script_tool("w", "write", "echo $1 >> log; sleep 0.2"));
    let server = serve_under(&format!("ulimit -n {files}"), &project);
    std::thread::scope(|scope| {
        for number in 0..writes {
            let url = &server.url;
            scope.spawn(move || {
                assert_has!(call(url, "w", &json!({"a": number}).to_string()), r#""isError":false"#)
            });
        }
    });
    assert_eq!(
        (project.read("log").lines().count(), project.read("errors").as_str()),
        (writes, "")
    );
}

#[test]
fn writes_wait_their_turn_when_files_are_scarce() {
    write_at_once(120, 200);
}

#[test]
#[ignore = "needs over 1,000 open files of its own"]
fn a_thousand_writes_at_once_complete_with_1024_files() {
    write_at_once(1000, 1024);
}

#[test]
fn a_full_journal_is_named_to_the_caller_and_in_the_log() {
    let project = Project::new(&script_tool("w", "write", "seq 5000"));
    let server = serve_under("trap '' XFSZ; ulimit -f 400", &project);
    let mut answers =
        (0..50).map(|number| call(&server.url, "w", &json!({"a": number}).to_string()));
    assert!(answers.any(|answer| answer.contains("journal could not be written")));
    assert_has!(project.read("errors"), "the journal failed");
}

#[test]
fn arguments_are_refused_before_parsing_could_round_or_inflate_them() {
    let project = Project::new(&script_tool("r", "read", "true"));
    let server = serve_under("true", &project);
    assert_has!(call(&server.url, "r", r#"{"a": 25000000000000000001}"#), "exactly");
    assert_has!(
        call(&server.url, "r", &json!({"a": vec![0; 600_000]}).to_string()),
        "250000 values"
    );
}

#[test]
fn a_session_outlasts_hundreds_of_later_ones() {
    let project = Project::new(&script_tool("r", "read", "echo seen"));
    let server = serve_under("true", &project);
    let post = |session: Option<&str>, message: Value| {
        let headers: Vec<_> =
            JSON.into_iter().chain(session.map(|id| ("Mcp-Session-Id", id))).collect();
        http("POST", &server.url, &headers, &message.to_string()).1
    };
    let open = || {
        let params = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "c", "version": "1"}});
        let answer = post(
            None,
            json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params}),
        );
        let id = answer.lines().find_map(|line| line.strip_prefix("mcp-session-id: ")).unwrap();
        post(Some(id), json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        id.to_owned()
    };
    let sessions: Vec<_> = (0..300).map(|_| open()).collect();
    let request =
        json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "r"}});
    assert_has!(post(Some(&sessions[0]), request), "seen");
}
