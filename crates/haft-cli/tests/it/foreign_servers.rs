//! MCP servers, and lists of them, as others write them.

use haft::{Value, json};
use haft_testkit::{Answer, Says, Server, Wire, assert_has};

use crate::support::*;

/// Answers each request with the file of its method's last word, in which `ID` is the id.
const SERVER: &str = r#"
while read -r line; do
  id=$(printf %s "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
  file=$(printf %s "$line" | sed -n 's/.*"method":"[a-z]*\/*\([a-z]*\)".*/\1/p')
  case $line in *hang*) sleep 600;; *'"initialize"'*) file=initialize;; esac
  [ -e "$file" ] || file=unknown
  [ -z "$id" ] || { LC_ALL=C sed "s/ID/$id/" "$file"; echo; }
done"#;

fn answer(rest: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":ID,{rest}}}"#)
}

fn with_server(project: Project, tool: Value) -> Project {
    let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": {"name": "s", "version": "1"}});
    project.write("server.sh", SERVER);
    project.write("initialize", answer(&format!(r#""result":{hello}"#)));
    project.write("unknown", answer(r#""error":{"code":-32601,"message":"no"}"#));
    project.write("list", answer(&format!(r#""result":{}"#, json!({"tools": [tool]}))));
    project.write("call", answer(r#""result":{"content":[{"type":"text","text":"fine"}]}"#));
    project
}

const TABLE: &str = "[mcp.s]\ncommand = ['sh', 'server.sh']\neffect = 'read'\n";

fn plain() -> Value {
    json!({"name": "t", "inputSchema": {"type": "object"}})
}

#[test]
fn an_odd_answer_is_read_or_fails_at_once_with_the_reason() {
    let project = with_server(Project::new(TABLE), plain());
    let text = |more: &str| format!(r#""result":{{"content":[{{"type":"text","text":"tide{more}"#);
    let deep = format!("{}{}", "[".repeat(130), "]".repeat(130));
    for (rest, status, expected) in [
        (text("\\ud83c\t.\"}]}"), 0, "tide\u{fffd}\t.\n"),
        (
            text(r#""}],"structuredContent":{"mean":NaN,"id":25000000000000000001}}"#),
            0,
            r#"{"mean":"NaN","id":"25000000000000000001"}"#,
        ),
        (
            text(
                r#"","annotations":{"audience":["system"]}},{"type":"novel"}],"structuredContent":null}"#,
            ),
            0,
            "tide\n{\"type\":\"novel\"}\n",
        ),
        (text(&format!(r#""}}],"structuredContent":{deep}}}"#)), 1, "levels deep\n"),
        (text("\"]}"), 1, "cannot be read"),
        (r#""error":"out of tea""#.into(), 1, "out of tea"),
    ] {
        project.write("call", answer(&rest));
        assert_has!(project.call("s_t", json!({})).exits(status).stdout, expected);
    }
}

#[test]
fn an_odd_event_over_http_is_read_too() {
    let server = Server::mcp(json!([plain()]), |_, id| {
        Answer::events([answer(r#""result":{"content":[{"type":"text","text":"a\ud83c"}]}"#)
            .replace("ID", &id.to_string())])
    });
    let project = Project::new(&format!("mcp.s = {{ url = '{}', effect = 'read' }}", server.url));
    assert_eq!(project.call("s_t", json!({})).exits(0).stdout, "a\u{fffd}\n");
}

#[test]
fn a_tool_with_an_unreadable_keyword_stays_and_is_noted() {
    let schema = json!({"properties": {"a": {"pattern": "(a"}, "n": {"type": "integer"}}});
    let tool = json!({"name": "t", "inputSchema": schema, "annotations": {"readOnlyHint": "yes"}});
    let project = with_server(Project::new(TABLE), tool);
    assert_has!(
        project.call("s_t", json!({"a": "b"})).exits(0).stderr,
        "`s_t`",
        "pattern",
        "not checked"
    );
    project.call("s_t", json!({"n": "x"})).exits(1);
}

#[test]
fn a_server_that_hangs_is_started_again() {
    let model =
        Wire::Anthropic.script([Says::call("s_t", r#"{"a": "hang"}"#), Says::call("s_t", "{}")]);
    let project =
        with_server(Project::with_model(&model, &format!("{TABLE}timeout = '3s'")), plain());
    let calls = project.haft(&["run", "Go.", "--json"]).exits(0).json()["calls"].take();
    assert_has!(calls[0]["result"], "timed out");
    assert_eq!(calls[1]["result"], "fine");
}

#[test]
fn one_bad_entry_of_a_list_costs_that_server_alone() {
    let project = with_server(Project::empty(), plain()).env("SCRIPT", "server.sh");
    let servers = json!({
        "good": {"command": "sh", "args": ["$SCRIPT"], "env": [], "cwd": null},
        "at_home": {"command": "sh", "args": ["server.sh"], "cwd": "~/.."},
        "excluded": {"command": "sh", "args": ["server.sh"]},
        "old": {"type": "sse", "url": "http://127.0.0.1:1"},
        "missing": {"command": "no-such-program"},
        "odd": 7,
    });
    project.write("home/empty", "");
    project.write(
        ".vscode/mcp.json",
        json!({"servers": servers, "mcp": {"excluded": ["excluded"]}}).to_string(),
    );
    assert_eq!(project.tool_names(&["-f", ".vscode/mcp.json"]), ["good_t", "at_home_t"]);
    assert_has!(
        project.haft(&["tools", "-f", ".vscode/mcp.json"]).stderr,
        "`old`",
        "`missing`",
        "`odd`"
    );
}

#[test]
fn a_server_without_tools_is_no_fault() {
    let project = with_server(Project::new(TABLE), plain());
    std::fs::remove_file(project.path("list")).unwrap();
    assert_eq!(project.tool_names(&[]), [""; 0]);
}

#[test]
fn the_callers_id_is_refused_where_it_would_be_sent_as_text() {
    for manifest in [
        "system = 'Serve {caller.id}.'",
        "mcp.s = { url = 'http://127.0.0.1:1', headers = { User = '{caller.id}' } }",
    ] {
        assert_has!(Project::new(manifest).haft(&["tools"]).exits(2).stderr, "cannot stand here");
    }
}
