//! The ready tools, on files, databases and loopback servers that the tests set up.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod email;
mod files;
mod http;
#[cfg(target_os = "linux")]
mod sandbox;
mod sql;

use std::{fs, path::Path};

use haft::{Caller, Session, Tool, ToolCall, ToolResult, Toolbox, Value};

/// Calls the tool of this name, or the only one, for the user `alex`.
async fn call(tools: &[Tool], name: &str, arguments: Value) -> ToolResult {
    let toolbox = Toolbox::builder().tools(tools.to_vec()).allow("*").build().unwrap();
    toolbox
        .execute([ToolCall::new(name, arguments)], &mut Session::new(Caller::new("alex")))
        .await
        .remove(0)
}

async fn call_tool(tool: &Tool, arguments: Value) -> ToolResult {
    call(std::slice::from_ref(tool), &tool.definition().name, arguments).await
}

#[track_caller]
fn success(result: ToolResult) -> String {
    assert!(!result.is_error(), "{}", result.text());
    result.text().into()
}

#[track_caller]
fn failure(result: ToolResult) -> String {
    assert!(result.is_error(), "{}", result.text());
    result.text().into()
}

fn write(folder: &Path, name: &str, content: impl AsRef<[u8]>) {
    fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
    fs::write(folder.join(name), content).unwrap();
}

fn read(folder: &Path, name: &str) -> String {
    fs::read_to_string(folder.join(name)).unwrap()
}
