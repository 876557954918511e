//! The wall time of `haft lint` and `haft check` on large inputs.

#![allow(clippy::unwrap_used)]

use std::{
    process::{Command, Stdio},
    time::Instant,
};

use haft::{Value, json};

fn conversation(megabytes: usize, result_bytes: usize) -> Value {
    let (result, mut messages) =
        ("word ".repeat(result_bytes / 5), vec![json!({"role": "user", "content": "Go."})]);
    for round in 0..megabytes * 1_000_000 / (result_bytes + 200) {
        let id = format!("call_{round}");
        messages.push(json!({"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": "look", "input": {"n": round}}]}));
        messages.push(json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": result}]}));
    }
    // One fault, so that it must be found in the text too.
    messages.pop();
    json!({"tools": [{"name": "look", "input_schema": {"type": "object", "properties": {"n": {"type": "integer"}}}}], "messages": messages})
}

fn report(what: &str, arguments: &[&str], input: &Value) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, input.to_string()).unwrap();
    let time = |_| {
        let start = Instant::now();
        let mut haft = Command::new(env!("CARGO_BIN_EXE_haft"));
        let status = haft
            .args(arguments)
            .arg(file.path())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .status();
        assert!(status.unwrap().code().unwrap() < 2);
        start.elapsed().as_millis()
    };
    let median = *(0..3).map(time).collect::<Vec<_>>().select_nth_unstable(1).1;
    println!("| `haft {}`, {what} | {median} |", arguments.join(" "));
}

fn main() {
    println!("| command | median ms |\n|---|--:|");
    for count in [100, 10_000, 100_000] {
        report(&format!("{count} tools"), &["lint"], &haft_testkit::many_tools(count).collect());
    }
    for (megabytes, result_bytes) in [(5, 4000), (50, 4000), (50, 300), (200, 4000)] {
        let (what, input) = (
            format!("{megabytes} MB in results of {result_bytes} bytes"),
            conversation(megabytes, result_bytes),
        );
        report(&what, &["check"], &input);
        report(&what, &["check", "--fix"], &input);
    }
}
