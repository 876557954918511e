//! Other programs' MCP servers, through the manifest.

use haft::{Value, json};
use haft_testkit::{
    Answer, McpClient, Says, Server, Step, Wire, assert_has, eventually, is_running,
};

use crate::support::*;

const HAFT: &str = env!("CARGO_BIN_EXE_haft");

fn listed(name: &str, more: Value) -> Value {
    let mut tool =
        json!({"name": name, "description": "A tool.", "inputSchema": {"type": "object"}});
    tool.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    tool
}

fn reading() -> Value {
    json!({"annotations": {"readOnlyHint": true}})
}

fn using(server: &Server, rest: &str) -> Project {
    Project::new(&format!("[mcp.m]\nurl = '{}'\n{rest}", server.url))
}

/// Each call's result is its argument `result`.
fn obliging(tools: Value) -> Server {
    Server::mcp(tools, |call, id| Answer::result(id, call["arguments"]["result"].clone()))
}

#[test]
fn hints_count_only_when_trusted_and_the_manifest_has_the_last_word() {
    let server = obliging(json!([
        listed("look", reading()),
        listed("add", json!({"annotations": {"destructiveHint": false}})),
        listed("wipe", json!({})),
        listed("admin_a", reading()),
    ]));
    let effects = |rest: &str| {
        let tools = using(&server, rest).haft(&["tools", "--json"]).exits(0).json();
        let pair = |tool: &Value| format!("{} {}", tool["name"], tool["effect"]).replace('"', "");
        tools.as_array().unwrap().iter().map(pair).collect::<Vec<_>>().join(", ")
    };
    assert_eq!(effects("include = ['look']"), "m_look destructive");
    assert_eq!(
        effects("trust_annotations = true\nexclude = ['admin_*']"),
        "m_look read, m_add write, m_wipe destructive"
    );
    assert_eq!(
        effects("effect = 'write'\ntools.m_look.effect = 'read'\ntools.'a*'.roles = ['boss']"),
        "m_look read, m_wipe write"
    );
    assert_has!(
        using(&server, "exclude = ['wipes']").haft(&["tools"]).exits(2).stderr,
        "haft.toml:3",
        "did you mean `wipe`"
    );
    using(&server, "").call("m_look", json!({})).exits(3);
    assert_eq!(server.calls(), 0);
}

#[test]
fn a_bad_tool_is_set_aside_and_the_rest_work() {
    let server = obliging(json!([
        {"description": "It has no name."},
        listed("good", reading()),
        listed("scalar", json!({"inputSchema": {"type": "string"}})),
        listed("good", json!({})),
    ]));
    let project = using(&server, "trust_annotations = true");
    assert_eq!(project.tool_names(&[]), ["m_good"]);
    let ran = project
        .call("m_good", json!({"result": {"content": [{"type": "text", "text": "fine"}]}}))
        .exits(0);
    assert_eq!(ran.stdout, "fine\n");
    assert_has!(ran.stderr, "has no name", "`m_scalar` is set aside", "lists it twice");
}

#[test]
fn arguments_are_validated_and_sent_without_defaults() {
    let schema = json!({"type": "object", "properties": {"n": {"type": "integer", "maximum": 9}, "mode": {"default": "fast"}}});
    let server = Server::mcp(json!([listed("t", json!({"inputSchema": schema}))]), |call, id| {
        Answer::result(
            id,
            json!({"content": [{"type": "text", "text": call["arguments"].to_string()}]}),
        )
    });
    let project = using(&server, "effect = 'read'\nheaders = { X-Key = '${KEY}' }")
        .env("KEY", "a-long-secret");
    assert_has!(project.call("m_t", json!({"n": 10})).exits(1).stdout, "`n`");
    assert_eq!(server.calls(), 0);
    let sent = project.call("m_t", json!({"n": 1, "extra": "a-long-secret"})).exits(0).json();
    assert_eq!(sent, json!({"n": 1, "extra": "[masked KEY]"}));
    assert!(server.requests().iter().all(|request| request.headers["x-key"] == "a-long-secret"));
}

#[test]
fn no_part_of_a_result_or_an_error_is_lost() {
    let returns = json!({"outputSchema": {"type": "object", "required": ["n"]}});
    let server = obliging(json!([listed("t", json!({})), listed("typed", returns)]));
    let project = using(&server, "effect = 'read'\nmax_output = 500");
    let text = |text: &str| json!([{"type": "text", "text": text}]);
    for (tool, result, status, pieces) in [
        (
            "m_t",
            json!({"isError": true, "structuredContent": {"code": 7}}),
            1,
            vec![r#"{"code":7}"#],
        ),
        (
            "m_t",
            json!({"isError": true, "content": text("no stock"), "structuredContent": {"code": 7}}),
            1,
            vec!["no stock\n{\"code\":7}"],
        ),
        ("m_t", json!({"isError": true, "content": []}), 1, vec!["gave no reason"]),
        ("m_t", json!({"content": text(&"x".repeat(900))}), 0, vec!["characters cut here"]),
        (
            "m_t",
            json!({"content": [{"type": "resource", "resource": {"uri": "a://b", "text": "inside"}}]}),
            0,
            vec!["a://b", "inside"],
        ),
        (
            "m_typed",
            json!({"content": text("One."), "structuredContent": {"n": 1}}),
            0,
            vec!["One.\n{\"n\":1}"],
        ),
        (
            "m_typed",
            json!({"content": text(r#"{"n": 1}"#), "structuredContent": {"m": 1}}),
            0,
            vec!["does not fit the tool's output schema"],
        ),
    ] {
        let ran = project.call(tool, json!({"result": result})).exits(status);
        pieces.iter().for_each(|piece| assert_has!(ran.stdout, piece));
    }
    let twice = json!({"content": text(r#"{"n": 1}"#), "structuredContent": {"n": 1}});
    assert_eq!(project.call("m_typed", json!({"result": twice})).stdout, "{\"n\": 1}\n");

    // A gateway passes on what a model cannot take.
    let rich = json!({"content": [{"type": "audio", "data": "AAAA", "mimeType": "audio/wav"}], "structuredContent": {"n": 1}});
    let through = McpClient::stateless(project.serve(&[]), json!({}))
        .call("m_typed", json!({"result": rich}));
    assert_eq!(
        (&through["result"]["content"], &through["result"]["structuredContent"]),
        (&rich["content"], &rich["structuredContent"])
    );
}

#[test]
fn images_and_progress_come_through() {
    let server = Server::mcp(json!([listed("t", json!({}))]), |call, id| {
        let params = json!({"progressToken": call["_meta"]["progressToken"], "progress": 1, "total": 4, "message": "drawing"});
        let result = json!({"content": [{"type": "image", "data": haft_testkit::PIXEL, "mimeType": "image/png"}]});
        let pause = || (std::thread::sleep(std::time::Duration::from_millis(200)), true).1;
        Answer::events([
            json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": params}),
            json!({"jsonrpc": "2.0", "id": id, "result": result}),
        ])
        .interrupt(1, Step::Until(std::sync::Arc::new(pause)))
    });
    let model = Wire::Anthropic.script([Says::call("m_t", "{}"), Says::text("Seen.")]);
    let project =
        Project::with_model(&model, &format!("[mcp.m]\nurl = '{}'\neffect = 'read'", server.url));
    assert_has!(project.haft(&["run", "Go"]).exits(0).stderr, "1/4 drawing");
    assert_has!(model.requests()[1].text, r#""type":"image""#, haft_testkit::PIXEL);
}

#[test]
fn a_write_whose_reply_is_lost_or_late_is_sent_once() {
    for step in [Step::Break, Step::Stall] {
        let server = Server::mcp(json!([listed("pay", json!({}))]), move |_, _| {
            Answer::events([""; 0]).interrupt(0, step.clone())
        });
        let ran =
            using(&server, "timeout = '500ms'").haft(&["call", "m_pay", "--allow", "m_*"]).exits(1);
        assert_has!(ran.stdout, "outcome is unknown");
        assert_eq!(server.calls(), 1);
    }
}

#[test]
fn a_write_that_failed_further_upstream_has_an_unknown_outcome_through_a_gateway() {
    let server = Server::mcp(json!([listed("pay", json!({}))]), |_, id| {
        Answer::rpc(
            json!({"jsonrpc": "2.0", "id": id, "error": {"code": -32001, "message": "Request timed out"}}),
        )
    });
    let project = Project::new(&format!(
        "mcp.g.command = ['{HAFT}', 'serve', '-f', 'gateway.toml', '--allow', '*']"
    ));
    project.write("gateway.toml", format!("mcp.m.url = '{}'", server.url));
    let ran = project.haft(&["call", "g_m_pay", "--allow", "*", "--json"]).exits(1);
    assert_eq!(ran.json()["outcome"], "unknown");
}

#[test]
fn a_program_that_dies_is_started_again_and_ends_with_haft() {
    let inner = script_tool("die", "write", "echo sent >> log; kill -9 $PPID")
        + &script_tool("pid", "read", "echo $PPID");
    let model = Wire::Anthropic.script([
        Says::call("in_pid", "{}"),
        Says::call("in_die", "{}"),
        Says::call("in_pid", "{}"),
        Says::text("Done."),
    ]);
    let table = format!(
        "allow = ['*']\n[mcp.in]\ncommand = ['{HAFT}', 'serve', '-f', 'inner.toml', '--allow', '*']\ntrust_annotations = true"
    );
    let project = Project::with_model(&model, &table);
    project.write("inner.toml", inner);
    let calls = project.haft(&["run", "Go", "--json"]).exits(0).json()["calls"].take();
    assert_has!(
        calls[1]["result"],
        "`in` failed during the call",
        "signal: 9",
        "outcome is unknown"
    );
    assert_eq!(project.read("log"), "sent\n");
    assert_eq!(calls[2]["is_error"], false);
    assert_ne!(calls[0]["result"], calls[2]["result"]);
    eventually("the server has ended", || !is_running(calls[2]["result"].as_str().unwrap()));
}

#[test]
fn a_caller_with_an_id_does_not_see_the_servers_log() {
    let start = format!("echo private note >&2; exec {HAFT} serve -f inner.toml --allow die");
    let project =
        Project::new(&format!("allow = ['*']\n[mcp.in]\ncommand = ['sh', '-c', '{start}']"));
    project.write("inner.toml", script_tool("die", "write", "kill -9 $PPID"));
    assert_has!(project.call("in_die", json!({})).exits(1).stdout, "private note");
    let ran = project.haft(&["call", "in_die", r#"{"a": 2}"#, "--user", "bob"]).exits(1);
    assert!(!ran.stdout.contains("private note"), "{}", ran.stdout);
    assert_has!(ran.stderr, "private note");
}

#[test]
fn servers_start_together_and_a_failed_start_says_why() {
    let waits_for = |own, other| {
        format!(
            "[mcp.{own}]\ncommand = ['sh', '-c', 'touch {own}; until [ -e {other} ]; do sleep 0.01; done; exec {HAFT} serve -f inner.toml']\n"
        )
    };
    let project = Project::new(&(waits_for("a", "b") + &waits_for("b", "a")));
    project.write("inner.toml", script_tool("t", "read", "true"));
    assert_eq!(project.tool_names(&[]), ["a_t", "b_t"]);

    let broken =
        "[mcp.a]\ncommand = ['sh', '-c', 'echo bad key $KEY >&2; exit 5']\nenv = ['KEY']\n";
    let ran = Project::new(broken).env("KEY", "a-long-secret").haft(&["tools"]).exits(2);
    assert_has!(ran.stderr, "`a` is not available", "exit status: 5", "bad key [masked KEY]");
    Project::new(&format!("{broken}optional = true")).haft(&["tools"]).exits(0);
    assert_has!(
        Project::new("mcp.a.command = ['no-such-program']").haft(&["tools"]).exits(2).stderr,
        "cannot run `no-such-program`"
    );

    let refusing = Server::new(|_| Answer::new(401, ""));
    let said = using(&refusing, "").haft(&["tools"]).exits(2).stderr;
    assert!(said.contains("`headers`") && !said.contains("rmcp::"), "{said}");

    let mute = Project::new(
        "[mcp.a]\ncommand = ['sh', '-c', 'trap \"\" TERM; echo $$ > pid; sleep 100']\nstart_timeout = '200ms'",
    );
    assert_has!(mute.haft(&["tools"]).exits(2).stderr, "did not answer within 200ms");
    eventually("the server has ended", || !is_running(&mute.read("pid")));
}

#[test]
fn the_lists_of_desktop_clients_and_editors_are_read() {
    let remote = obliging(json!([listed("t", json!({}))]));
    let servers = json!({
        "local": {"command": HAFT, "args": ["serve", "-f", "${workspaceFolder}/inner.toml"], "env": {"KEY": "a-long-secret"}, "autoApprove": []},
        "remote": {"type": "http", "url": "${env:REMOTE}"},
        "off": {"command": "no-such-program", "disabled": true},
    });
    let project = Project::new("mcp_servers = 'desktop.json'\n[mcp.local]\neffect = 'read'")
        .env("REMOTE", &remote.url);
    project.write(
        "inner.toml",
        script_tool("t", "read", "echo $KEY | rev | rev")
            .replace("command", "env = ['KEY']\ncommand"),
    );
    project.write(
        "desktop.json",
        format!("\u{feff}{:#}", json!({"mcpServers": servers})).replace('\n', "\r\n"),
    );
    project.write(".vscode/mcp.json", format!("// Mine\n{{\"servers\": {servers},}}"));
    assert_eq!(project.tool_names(&[]), ["local_t", "remote_t"]);
    assert_eq!(project.tool_names(&["-f", ".vscode/mcp.json"]), ["local_t", "remote_t"]);
    assert_has!(project.call("local_t", json!({})).exits(0).stdout, "[masked KEY");

    project.write("one.jsonc", json!({"mcpServers": servers}).to_string());
    let linted = project.haft(&["lint", "-f", "one.jsonc"]).exits(0).stdout;
    assert!(linted.contains("thin-description") && !linted.contains("a-long-secret"));

    let off =
        json!({"local": {"disabled": true}, "remote": {"url": remote.url, "disabledTools": ["t"]}});
    project.write("desktop.json", json!({"mcpServers": off}).to_string());
    assert!(project.tool_names(&[]).is_empty());

    project.write("desktop.json", r#"{"mcpServers": {"local": {"url": "${input:key}"}}}"#);
    assert_has!(
        project.haft(&["tools"]).exits(2).stderr,
        "desktop.json: server `local`",
        "cannot ask"
    );
}

#[test]
fn the_script_of_an_imported_server_is_protected_in_its_own_folder() {
    let project = Project::new("mcp_servers = 'list.json'\n[files]\nroot = '.'\neffect = 'write'");
    let server = json!({"command": "sh", "args": ["serve.sh"], "cwd": "tools"});
    project.write("list.json", json!({"mcpServers": {"a": server}}).to_string());
    project.write("tools/serve.sh", format!("exec {HAFT} serve"));
    project.write("tools/haft.toml", script_tool("t", "read", "true"));
    let overwrite = json!({"path": "tools/serve.sh", "content": "x"}).to_string();
    let ran = project.haft(&["call", "write_file", &overwrite, "--allow", "*"]).exits(1);
    assert_has!(ran.stdout, "protected");
}

#[test]
#[ignore = "needs ../shared"]
fn the_real_catalogues_take_a_tenth_of_the_bytes_behind_search() {
    let servers =
        haft_testkit::catalogues().into_iter().map(|(name, tools)| (name, obliging(tools.into())));
    let servers: Vec<_> = servers.collect();
    let tables: String = servers
        .iter()
        .map(|(name, server)| format!("mcp.{name}.url = '{}'\n", server.url))
        .collect();
    let project = Project::new(&tables);
    project.write("all.toml", format!("search = false\n{tables}"));
    assert_eq!(project.tool_names(&[]).len(), 265);
    assert_eq!(
        project.tool_names(&["--search", "current time in Lima"])[0],
        "time_get_current_time"
    );
    for wire in Wire::ALL {
        let model = wire.model(|_| Says::text("Hi."));
        let [searched, all] = ["haft.toml", "all.toml"].map(|file| {
            project
                .haft(&[
                    "run",
                    "Hi",
                    "-f",
                    file,
                    "-m",
                    &format!("{}:m", wire.prefix()),
                    "--base-url",
                    &model.url,
                ])
                .exits(0);
            model.take_requests()[0].body["tools"].to_string().len()
        });
        println!("{wire:?}: {searched} bytes of definitions, in place of {all}");
        assert!(searched * 10 <= all);
    }
}
