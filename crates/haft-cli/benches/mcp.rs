//! Calls per second of an echo tool on several MCP servers, and what a gateway adds to a read.

#![allow(clippy::unwrap_used)]

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    path::Path,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use haft::{Caller, Toolbox, Value, json};
use haft_mcp::{Access, Server};
use haft_testkit::{McpClient, eventually, service};

const HAFT: &str = env!("CARGO_BIN_EXE_haft");
const PYTHON_SERVER: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../../bench/drivers/python/mcp_echo.py");
const IN_FLIGHT: usize = 16;
const SPAN: Duration = Duration::from_secs(3);

/// Repeats a text.
#[haft::tool(read)]
async fn echo(text: String) -> String {
    text
}

#[tokio::main(flavor = "current_thread")]
async fn serve(port: Option<String>) {
    let server = Server::new(Toolbox::builder().tool(echo).build().unwrap());
    let Some(port) = port else { return server.stdio(Caller::default()).await.unwrap() };
    let listener = tokio::net::TcpListener::bind(format!("127.0.0.1:{port}")).await.unwrap();
    server.http(listener, Access::default().without_token(Caller::default())).await.unwrap();
}

fn start(folder: &Path, words: &[&str]) -> Child {
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).current_dir(folder).env("HAFT_JOURNAL", folder.join("runs.db"));
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap()
}

fn call(tool: &str) -> Value {
    json!({"name": tool, "arguments": {"text": "hello"}, "_meta": McpClient::meta(json!({}))})
}

fn per_second(mut one_call: impl FnMut()) -> f64 {
    let (start, mut calls) = (Instant::now(), 0.0);
    while start.elapsed() < SPAN {
        one_call();
        calls += 1.0;
    }
    calls / start.elapsed().as_secs_f64()
}

/// Calls per second with several in flight, and the median microseconds of one alone.
fn on_stdio(child: Child, tool: &str) -> (f64, f64) {
    let mut client = McpClient::stateless(child, json!({}));
    let answered = |reply: Value| {
        assert!(
            reply["result"]["content"][0]["text"].as_str().unwrap().contains("hello"),
            "{reply}"
        )
    };
    let alone = |_| {
        let start = Instant::now();
        answered(client.request("tools/call", call(tool)));
        start.elapsed().as_secs_f64() * 1e6
    };
    let mut times: Vec<_> = (0..2001).map(alone).collect();
    (0..IN_FLIGHT).for_each(|_| client.begin("tools/call", call(tool)));
    let rate = per_second(|| answered(client.request("tools/call", call(tool))));
    (0..IN_FLIGHT).for_each(|_| answered(client.receive()));
    (rate, *times.select_nth_unstable_by(1000, f64::total_cmp).1)
}

fn on_http(port: u16, tool: &str) -> f64 {
    let body = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call(tool)})
        .to_string();
    let request = format!(
        "POST /mcp HTTP/1.1\r\nhost: 127.0.0.1:{port}\r\naccept: application/json, text/event-stream\r\n\
         content-type: application/json\r\nmcp-protocol-version: 2026-07-28\r\nmcp-method: tools/call\r\n\
         mcp-name: {tool}\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    );
    eventually("the server listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    let connect = |_| {
        let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        BufReader::new(stream)
    };
    let (mut connections, mut turn): (Vec<_>, _) = ((0..IN_FLIGHT).map(connect).collect(), 0);
    per_second(|| {
        turn = (turn + 1) % IN_FLIGHT;
        let connection = &mut connections[turn];
        let headers = connection.lines().map(Result::unwrap).take_while(|line| !line.is_empty());
        let lengths: Vec<_> = headers
            .filter_map(|line| line.strip_prefix("content-length: ")?.parse().ok())
            .collect();
        assert!(std::io::read_to_string(connection.take(lengths[0])).unwrap().contains("hello"));
        connection.get_mut().write_all(request.as_bytes()).unwrap();
    })
}

fn main() {
    let mut arguments = std::env::args();
    let (own, mode) = (arguments.next().unwrap(), arguments.next());
    if mode.is_some_and(|mode| mode == "serve") {
        return serve(arguments.next());
    }
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let tool = "[tools.echo]\ndescription = 'Repeats a text.'\neffect = 'read'\nparameters.properties.text.type = 'string'\n";
    rusqlite::Connection::open(folder.join("empty.db"))
        .unwrap()
        .execute_batch("create table t (a)")
        .unwrap();
    for (name, manifest) in [
        (
            "sql.toml",
            format!("{tool}sql = {{ database = 'empty.db', query = 'select :text as text' }}"),
        ),
        ("command.toml", format!("{tool}command = ['echo', '{{text}}']")),
        (
            "gateway.toml",
            format!("[mcp.inner]\ncommand = ['{own}', 'serve']\ntrust_annotations = true"),
        ),
    ] {
        std::fs::write(folder.join(name), manifest).unwrap();
    }

    let python = service("HAFT_TEST_PYTHON_BIN") + "/python";
    println!(
        "| server | stdio calls/s | HTTP calls/s | one call on stdio, µs |\n|---|--:|--:|--:|"
    );
    for (name, words, tool) in [
        ("Python SDK", vec![&*python, PYTHON_SERVER], "echo"),
        ("library, a Rust function", vec![&own, "serve"], "echo"),
        ("`haft serve`, a query that echoes", vec![HAFT, "serve", "-f", "sql.toml"], "echo"),
        (
            "`haft serve`, a gateway to that function",
            vec![HAFT, "serve", "-f", "gateway.toml"],
            "inner_echo",
        ),
        ("`haft serve`, the program `echo`", vec![HAFT, "serve", "-f", "command.toml"], "echo"),
    ] {
        let (stdio, alone) = on_stdio(start(folder, &words), tool);
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let flags = if words[0] == HAFT { &["--no-auth", "--http"][..] } else { &[] };
        let mut server = start(folder, &[&words, flags, &[&*port.to_string()]].concat());
        let http = on_http(port, tool);
        server.kill().unwrap();
        server.wait().unwrap();
        println!("| {name} | {stdio:.0} | {http:.0} | {alone:.0} |");
    }
}
