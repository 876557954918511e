//! `haft serve`.

use haft::{Value, json};
use haft_testkit::{McpClient, assert_has, eventually};
use rustix::process::Signal;

use crate::support::*;

const ANN: &str = "the-token-of-ann-0123";
const BOB: &str = "the-token-of-bob-0123";

fn shop() -> Project {
    let manifest = [
        "serve.callers = { ann = { token = '${ANN}', roles = ['boss'] }, bob = { token = '${BOB}' } }\n",
        &script_tool("look", "read", "echo \"{\\\"a\\\": $1}\""),
        "returns = { type = 'object' }\nmax_output = 200\n",
        &script_tool("save", "write", "echo $1 >> log"),
        &script_tool("wipe", "destructive", "echo wiped >> log"),
        "roles = ['boss']\n",
    ];
    Project::new(&manifest.concat()).env("ANN", ANN).env("BOB", BOB)
}

fn can_ask() -> Value {
    json!({"elicitation": {}})
}

fn answering(asked: &Value, a: u32, action: &str) -> Value {
    json!({"name": "save", "arguments": {"a": a}, "requestState": asked["result"]["requestState"], "inputResponses": {"approval": {"action": action}}})
}

#[test]
fn calls_pass_the_gate_and_are_stored() {
    let project = shop();
    let mut client = McpClient::stateless(project.serve(&["--user", "cy"]), json!({}));
    let tools = client.request("tools/list", json!({}))["result"]["tools"].take();
    let hints = |at: usize| {
        [&tools[at]["annotations"]["readOnlyHint"], &tools[at]["annotations"]["destructiveHint"]]
    };
    assert_eq!((hints(0), hints(1)), ([&json!(true), &json!(false)], [&json!(false); 2]));
    assert!(tools[2].is_null());

    assert_eq!(
        client.call("look", json!({"a": 1}))["result"]["structuredContent"],
        json!({"a": 1})
    );
    let long = client.call("look", json!({"a": vec![1; 200]}))["result"].take();
    assert_has!(long, r#""isError":true"#, "output was cut");
    assert_has!(
        client.call("look", json!({"b": 1}))["result"],
        r#""isError":true"#,
        "unknown field"
    );
    assert_eq!(client.call("wipe", json!({}))["error"]["code"], -32602);
    assert_has!(
        client.call("save", json!({"a": 1}))["result"],
        r#""isError":true"#,
        "needs approval",
        "untrusted"
    );
    drop(client);
    assert_eq!(project.read("log"), "");
    let runs = project.haft(&["runs", "--json"]).json();
    assert_eq!(runs.as_array().unwrap().len(), 5);
    assert_eq!(runs[0]["calls"][0]["outcome"], "unapproved");
}

#[test]
fn a_write_runs_unasked_if_it_is_allowed_or_nothing_is_untrusted() {
    let trusted =
        Project::new(&(script_tool("save", "write", "echo $1 >> log") + "untrusted = false"));
    for (project, arguments) in [(shop(), &["--allow", "save"][..]), (trusted, &[])] {
        let mut client = McpClient::stateless(project.serve(arguments), can_ask());
        assert_eq!(client.call("save", json!({"a": 1}))["result"]["isError"], false);
        // A write is in the journal before its result goes out.
        send(Signal::KILL, &client.child);
        assert_eq!(project.haft(&["runs", "--json"]).json()[0]["calls"][0]["outcome"], "succeeded");
    }
}

#[test]
fn an_approval_works_once_and_for_its_own_call() {
    let project = shop();
    let mut client = McpClient::stateless(project.serve(&[]), can_ask());
    let asked = client.call("save", json!({"a": 1}));
    assert_has!(asked["result"], "input_required", "Run `save`?");
    assert_eq!(
        client.request("tools/call", answering(&asked, 2, "accept"))["error"]["code"],
        -32602
    );

    let mut unasked = answering(&asked, 1, "accept");
    unasked.as_object_mut().unwrap().remove("requestState");
    let asked = client.request("tools/call", unasked);
    assert_has!(client.request("tools/call", answering(&asked, 1, "decline"))["result"], "denied");
    assert_eq!(project.read("log"), "");

    let asked = client.call("save", json!({"a": 1}));
    assert_eq!(
        client.request("tools/call", answering(&asked, 1, "accept"))["result"]["isError"],
        false
    );
    assert_eq!(
        client.request("tools/call", answering(&asked, 1, "accept"))["error"]["code"],
        -32602
    );
    assert_eq!(project.read("log"), "1\n");
}

#[test]
fn an_older_client_is_asked_during_the_call() {
    let project = shop();
    let mut client = McpClient::with_handshake(project.serve(&[]), can_ask());
    for (action, is_error) in [("cancel", true), ("accept", false)] {
        let asked = client.call("save", json!({"a": action}));
        assert_eq!(asked["method"], "elicitation/create");
        client.send(&json!({"jsonrpc": "2.0", "id": asked["id"], "result": {"action": action}}));
        assert_eq!(client.receive()["result"]["isError"], is_error);
    }
    assert_eq!(project.read("log"), "accept\n");
}

#[test]
fn a_write_that_is_cut_short_by_shutdown_is_stored_as_unknown() {
    let project = Project::new(&script_tool("save", "write", "echo $$ > pid; sleep 100"));
    let mut client = McpClient::stateless(project.serve(&["--allow", "save"]), json!({}));
    client.begin("tools/call", json!({"name": "save"}));
    eventually("the write has begun", || !project.read("pid").is_empty());
    send(Signal::TERM, &client.child);
    drop(client);
    assert_eq!(project.haft(&["runs", "--json"]).json()[0]["calls"][0]["outcome"], "unknown");
    assert!(!haft_testkit::is_running(&project.read("pid")));
}

const SLOW_WRITE: &str =
    "echo begin >> log; until [ -e go ]; do sleep 0.01; done; echo end | tee -a log";

#[test]
fn a_write_outlives_its_request_and_a_retry_gets_its_answer() {
    let project = Project::new(&script_tool("save", "write", SLOW_WRITE));
    let mut client = McpClient::stateless(project.serve(&["--allow", "save"]), json!({}));
    client.begin("tools/call", json!({"name": "save"}));
    eventually("the write has begun", || !project.read("log").is_empty());
    let cancel = json!({"requestId": 1});
    client.send(&json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": cancel}));
    client.request("tools/list", json!({}));
    client.begin("tools/call", json!({"name": "save"}));
    project.write("go", "");
    let answer = std::iter::repeat_with(|| client.receive()).find(|answer| answer["id"] == 3);
    assert_eq!(answer.unwrap()["result"]["content"][0]["text"], "end");
    assert_eq!(project.read("log"), "begin\nend\n");
}

#[test]
fn a_client_that_leaves_ends_its_reads_but_not_its_writes() {
    let tools = script_tool("save", "write", SLOW_WRITE)
        + &script_tool("look", "read", "echo $$ > pid; exec sleep 100")
        + "sandbox = false\ntimeout = '99s'";
    let project = Project::new(&tools);
    let mut client = McpClient::stateless(project.serve(&["--allow", "save"]), json!({}));
    client.begin("tools/call", json!({"name": "save"}));
    client.begin("tools/call", json!({"name": "look"}));
    eventually("both have begun", || {
        ["log", "pid"].iter().all(|file| !project.read(file).is_empty())
    });
    drop(client.child.stdin.take());
    eventually("the read has ended", || !haft_testkit::is_running(&project.read("pid")));
    project.write("go", "");
    drop(client);
    assert_eq!(project.read("log"), "begin\nend\n");
}

#[test]
fn a_doubt_holds_for_its_caller_and_call_across_restarts_until_a_person_settles_it() {
    let script = "echo $1 >> log; [ -e go ] || kill -KILL $$";
    let project = Project::new(&script_tool("save", "write", script));
    let serve = |user, capabilities| {
        McpClient::stateless(project.serve(&["--allow", "save", "--user", user]), capabilities)
    };
    let mut client = serve("cy", json!({}));
    assert_has!(client.call("save", json!({"a": 1})), "outcome is unknown");
    project.write("go", "");
    assert_has!(client.call("save", json!({"a": 1})), "Not run", "it repeats a call of run");
    assert_eq!(client.call("save", json!({"a": 2}))["result"]["isError"], false);
    drop(client);
    assert_eq!(serve("di", json!({})).call("save", json!({"a": 1}))["result"]["isError"], false);
    assert_eq!(project.read("log"), "1\n2\n1\n");

    let mut client = serve("cy", can_ask());
    let asked = client.call("save", json!({"a": 1}));
    assert_has!(asked, "input_required", "unknown outcome");
    client.request("tools/call", answering(&asked, 1, "accept"));
    drop(client);
    assert_eq!(serve("cy", json!({})).call("save", json!({"a": 1}))["result"]["isError"], false);
    assert_eq!(project.read("log"), "1\n2\n1\n1\n1\n");
}

fn post(url: &str, token: &str, more: &[(&str, &str)], mut params: Value) -> (u16, String) {
    params["_meta"] = McpClient::meta(can_ask());
    let (bearer, name) = (format!("Bearer {token}"), params["name"].as_str().unwrap());
    let headers = [
        ("Authorization", bearer.as_str()),
        ("Accept", "application/json, text/event-stream"),
        ("Content-Type", "application/json"),
        ("MCP-Protocol-Version", "2026-07-28"),
        ("Mcp-Method", "tools/call"),
        ("Mcp-Name", name),
    ];
    let body = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
    http("POST", url, &[&headers, more].concat(), &body.to_string())
}

#[test]
fn http_knows_each_caller_by_a_token_and_checks_host_and_origin() {
    let project = shop();
    let server = project.listen(&["serve", "--http", "0"]);
    assert!(server.url.starts_with("http://127.0.0.1:"));
    let look = || json!({"name": "look", "arguments": {"a": 1}});
    assert_eq!(post(&server.url, ANN, &[], look()).0, 200);
    for wrong in ["", "the-token-of-ann-012", "the-token-of-eve-0123"] {
        assert_eq!(post(&server.url, wrong, &[], look()).0, 401);
    }
    for header in [
        ("Host", "evil.example"),
        ("Origin", "http://evil.example"),
        ("Origin", "http://localhost:1"),
    ] {
        assert_eq!(post(&server.url, ANN, &[header], look()).0, 403);
    }
    assert_has!(post(&server.url, ANN, &[], json!({"name": "wipe"})).1, "input_required");
    assert_has!(post(&server.url, BOB, &[], json!({"name": "wipe"})).1, "no tool named");

    let asked = post(&server.url, ANN, &[], json!({"name": "save", "arguments": {"a": 1}})).1;
    let asked: Value = serde_json::from_str(asked.split_once("\r\n\r\n").unwrap().1).unwrap();
    assert_has!(post(&server.url, BOB, &[], answering(&asked, 1, "accept")).1, "-32602");
    assert_has!(
        post(&server.url, ANN, &[], answering(&asked, 1, "accept")).1,
        r#""isError":false"#
    );
    assert_eq!(project.read("log"), "1\n");
}

#[test]
fn a_browser_is_let_in_from_the_listed_origins_alone() {
    let tool = script_tool("look", "read", "echo hi");
    let project = Project::new(&format!("serve.origins = ['https://app.example:443']\n{tool}"));
    let server = project.env("HAFT_TOKEN", ANN).listen(&["serve", "--http", "0"]);
    for (origin, allowed) in [("https://app.example", true), ("https://other.example", false)] {
        let asks = [("Origin", origin), ("Access-Control-Request-Method", "POST")];
        let (_, preflight) = http("OPTIONS", &server.url, &asks, "");
        assert_eq!(preflight.contains("access-control-allow-origin"), allowed);
        let (status, _) = post(&server.url, ANN, &asks[..1], json!({"name": "look"}));
        assert_eq!(status, if allowed { 200 } else { 403 });
    }
}

#[test]
fn http_is_not_served_without_tokens_by_accident() {
    let project = Project::new(&script_tool("look", "read", "echo hi"));
    assert_has!(project.haft(&["serve", "--http", "0"]).exits(2).stderr, "HAFT_TOKEN", "--no-auth");
    assert_has!(
        project.haft(&["serve", "--http", "0.0.0.0:0", "--no-auth"]).exits(2).stderr,
        "loopback only"
    );
    let server = project.listen(&["serve", "--http", "0", "--no-auth"]);
    assert_eq!(post(&server.url, "", &[], json!({"name": "look"})).0, 200);
    assert_has!(
        project.env("HAFT_TOKEN", "short").haft(&["serve", "--http", "0"]).exits(2).stderr,
        "16 characters"
    );
}

#[test]
fn an_approval_does_not_cover_a_script_that_is_edited_while_the_server_runs() {
    let project = Project::new(
        "[tools.save]\ndescription = 'Saves.'\neffect = 'destructive'\n\
         parameters = { properties = { a = {} } }\ncommand = ['sh', 'save.sh']",
    );
    project.write("save.sh", "echo old >> log");
    let mut client = McpClient::stateless(project.serve(&[]), can_ask());
    let asked = client.call("save", json!({"a": 1}));
    project.write("save.sh", "echo new >> log");
    let answer = client.request("tools/call", answering(&asked, 1, "accept"));
    assert_has!(answer["result"], "changed since it was approved");
    assert_eq!(project.read("log"), "");
}
