//! MCP programs that we did not write.

use std::process::Command;

use haft::json;
use haft_testkit::{assert_has, service};

use crate::support::*;

#[test]
#[ignore = "needs the reference servers"]
fn the_reference_servers_take_real_calls() {
    let (node, python) = (service("HAFT_TEST_NODE_BIN"), service("HAFT_TEST_PYTHON_BIN"));
    let project = Project::new(&format!(
        "[mcp]\n\
         everything = {{ command = ['{node}/mcp-server-everything'], trust_annotations = true }}\n\
         fs = {{ command = ['{node}/mcp-server-filesystem', 'work'], trust_annotations = true }}\n\
         git = {{ command = ['{python}/mcp-server-git'], trust_annotations = true }}\n\
         time = {{ command = ['{python}/mcp-server-time'], trust_annotations = true }}\n"
    ));
    project.write("work/a.txt", "alpha");
    assert!(
        Command::new("git")
            .args(["init", "-q"])
            .arg(project.path("work"))
            .status()
            .unwrap()
            .success()
    );
    let mut client =
        haft_testkit::McpClient::stateless(project.serve(&["--allow", "fs_write_file"]), json!({}));
    let (work, new) = (project.path("work"), project.path("work/b.txt"));
    for (tool, arguments, piece) in [
        ("everything_get-sum", json!({"a": 2, "b": 40}), "42"),
        ("everything_get-tiny-image", json!({}), "image/png"),
        (
            "everything_get-structured-content",
            json!({"location": "Chicago"}),
            r#""structuredContent":{"temperature""#,
        ),
        ("fs_read_text_file", json!({"path": project.path("work/a.txt")}), "alpha"),
        ("fs_write_file", json!({"path": new, "content": "beta"}), r#""isError":false"#),
        ("fs_read_text_file", json!({"path": project.path("haft.toml")}), r#""isError":true"#),
        ("git_git_status", json!({"repo_path": work}), "b.txt"),
        ("git_git_reset", json!({"repo_path": work}), "needs approval"),
        (
            "time_convert_time",
            json!({"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}),
            "21:00",
        ),
    ] {
        assert_has!(client.call(tool, arguments)["result"], piece);
    }
    assert_eq!(project.read("work/b.txt"), "beta");
    let slow = project
        .call("everything_trigger-long-running-operation", json!({"duration": 1, "steps": 2}));
    assert_has!(slow.exits(0).stderr, "1/2");
}

#[test]
#[ignore = "needs the official Python SDK"]
fn the_python_sdk_calls_haft_on_both_transports() {
    let token = "a-token-of-some-length";
    let tools = script_tool("echo", "read", "printf %s $1")
        + &script_tool("wipe", "destructive", "echo wiped >> log");
    let project = Project::new(&tools).env("HAFT_TOKEN", token);
    let server = project.listen(&["serve", "--http", "0"]);
    let mut python = Command::new(service("HAFT_TEST_PYTHON_BIN") + "/python");
    python.args([
        "-c",
        include_str!("python_client.py"),
        env!("CARGO_BIN_EXE_haft"),
        &server.url,
        token,
    ]);
    let status = python.current_dir(project.path("")).env("HOME", project.path("home")).status();
    assert!(status.unwrap().success());
    assert_eq!(project.read("log"), "wiped\n".repeat(4));
}
