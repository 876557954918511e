//! A plain MCP server of an older revision, and a plain client.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout},
};

use serde_json::{Value, json};

use crate::{Answer, Server};

impl Server {
    /// Lists these tools, two to a page, and gives `call` the `params` and id of each call.
    pub fn mcp(
        tools: Value,
        call: impl Fn(&Value, &Value) -> Answer + Send + Sync + 'static,
    ) -> Self {
        Self::mcp_in_pages(tools, 2, call)
    }

    pub fn mcp_in_pages(
        tools: Value,
        page_size: usize,
        call: impl Fn(&Value, &Value) -> Answer + Send + Sync + 'static,
    ) -> Self {
        Self::new(move |request| {
            let params = &request.body["params"];
            let id = &request.body["id"];
            match request.body["method"].as_str().unwrap_or_default() {
                _ if request.method != "POST" => Answer::new(405, ""),
                _ if id.is_null() => Answer::new(202, ""),
                "initialize" => Answer::result(
                    id,
                    json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "mock", "version": "1"}}),
                ),
                "tools/list" => {
                    let page = params["cursor"].as_str().map_or(0, |page| page.parse().unwrap());
                    let mut pages = crate::list(&tools).chunks(page_size).skip(page);
                    let mut result = json!({"tools": pages.next().unwrap_or_default()});
                    if pages.next().is_some() {
                        result["nextCursor"] = json!((page + 1).to_string());
                    }
                    Answer::result(id, result)
                }
                "tools/call" => call(params, id),
                _ => Answer::rpc(
                    json!({"jsonrpc": "2.0", "id": id, "error": {"code": -32601, "message": "Method not found"}}),
                ),
            }
        })
    }

    /// How many calls an MCP server has had.
    pub fn calls(&self) -> usize {
        self.requests().iter().filter(|request| request.body["method"] == "tools/call").count()
    }
}

impl Answer {
    pub fn rpc(message: Value) -> Self {
        Self::new(200, message).header("content-type", "application/json")
    }

    pub fn result(id: &Value, result: Value) -> Self {
        Self::rpc(json!({"jsonrpc": "2.0", "id": id, "result": result}))
    }
}

/// Talks to a process on its standard streams. Dropping it closes them, and waits for the end.
pub struct McpClient {
    pub child: Child,
    output: BufReader<ChildStdout>,
    /// What a client of 2026-07-28 sends with each request.
    meta: Option<Value>,
    id: u64,
}

impl McpClient {
    pub fn stateless(mut child: Child, capabilities: Value) -> Self {
        let meta = Some(Self::meta(capabilities));
        Self { output: BufReader::new(child.stdout.take().unwrap()), child, meta, id: 0 }
    }

    pub fn meta(capabilities: Value) -> Value {
        json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "1"},
            "io.modelcontextprotocol/clientCapabilities": capabilities,
        })
    }

    pub fn with_handshake(child: Child, capabilities: Value) -> Self {
        let mut client = Self::stateless(child, json!({}));
        client.meta = None;
        client.request("initialize", json!({"protocolVersion": "2025-11-25", "capabilities": capabilities, "clientInfo": {"name": "test", "version": "1"}}));
        client.send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        client
    }

    pub fn send(&mut self, message: &Value) {
        self.child.stdin.as_mut().unwrap().write_all(format!("{message}\n").as_bytes()).unwrap();
    }

    pub fn receive(&mut self) -> Value {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap_or_else(|_| panic!("the server said {line:?}"))
    }

    pub fn begin(&mut self, method: &str, mut params: Value) {
        self.id += 1;
        if let Some(meta) = &self.meta {
            params["_meta"] = meta.clone();
        }
        self.send(&json!({"jsonrpc": "2.0", "id": self.id, "method": method, "params": params}));
    }

    /// Sends a request, and returns the next message.
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        self.begin(method, params);
        self.receive()
    }

    pub fn call(&mut self, name: &str, arguments: Value) -> Value {
        self.request("tools/call", json!({"name": name, "arguments": arguments}))
    }
}

impl Drop for McpClient {
    fn drop(&mut self) {
        let _ = self.child.wait();
    }
}
