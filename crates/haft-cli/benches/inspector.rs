//! How long the inspector takes to open a long run, and to take a step, in a real browser.

#![allow(clippy::unwrap_used)]

use std::{
    io::{BufRead, BufReader},
    process::{Command, Stdio},
};

use haft::{
    Agent, Run, Secrets, Value, json,
    model::{Response, Scripted},
};
use haft_journal::{Location, Store};

/// Returns four kilobytes.
#[haft::tool(read)]
async fn look(n: u32) -> String {
    format!("{n} {}", "word ".repeat(800))
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(Location::File(folder.path().join("runs.db"))).await.unwrap();
    let mut haft = Command::new(env!("CARGO_BIN_EXE_haft"));
    haft.args(["inspect", "--port", "0"])
        .current_dir(&folder)
        .env("HAFT_JOURNAL", "runs.db")
        .env("HOME", folder.path());
    let (mut inspector, mut url) = (haft.stdout(Stdio::piped()).spawn().unwrap(), String::new());
    BufReader::new(inspector.stdout.take().unwrap()).read_line(&mut url).unwrap();

    println!("| rounds | open, ms | step, median ms | step, slowest ms |\n|--:|--:|--:|--:|");
    for rounds in [10, 1000, 10_000] {
        let mut run = Run::default();
        run.prompt("Look.");
        let agent =
            Agent::builder(Scripted::new([Response::text("Done.")])).tool(look).build().unwrap();
        for n in 0..rounds {
            agent.toolbox().submit([haft::ToolCall::new("look", json!({"n": n}))], &mut run);
            agent.toolbox().drive(&mut run).await;
        }
        store.create(&run, &Value::Null, Secrets::default()).await.unwrap().close().await;
        let mut node = Command::new("node");
        node.args([
            concat!(env!("CARGO_MANIFEST_DIR"), "/benches/inspector.cjs"),
            url.trim(),
            run.id(),
            &rounds.to_string(),
        ]);
        assert!(
            node.env("NODE_PATH", haft_testkit::service("HAFT_TEST_NODE_BIN") + "/..")
                .status()
                .unwrap()
                .success()
        );
    }
    inspector.kill().unwrap();
    inspector.wait().unwrap();
}
