//! The manifest from Rust.

#![allow(clippy::unwrap_used)]

use std::sync::mpsc;

use haft::{Decision, Run, StopReason};
use haft_journal::{Decisions, Location, Store};
use haft_manifest::{Manifest, RunOptions, Setup, StoredRun};
use haft_testkit::{Says, Wire, assert_has};

#[tokio::test]
async fn reading_starts_nothing_and_notes_go_to_the_application() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("haft.toml");
    std::fs::write(&path, "[mcp.s]\ncommand = ['touch', 'started']\noptional = true").unwrap();
    let (sender, notes) = mpsc::channel();
    let manifest =
        Manifest::read(&path).unwrap().on_note(move |note| sender.send(note.to_owned()).unwrap());
    assert!(!folder.path().join("started").exists());
    manifest.connect().await.unwrap();
    assert!(folder.path().join("started").exists());
    assert_has!(notes.try_recv().unwrap(), "`s`");
}

#[tokio::test]
async fn a_run_is_started_decided_resumed_and_cancelled() {
    let model = Wire::Anthropic.model(|_| Says::call("pay", "{}"));
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("haft.toml");
    let tool = "[tools.pay]\ndescription = 'Pays.'\neffect = 'destructive'\ncommand = ['sh', '-c', 'echo paid >> log']";
    std::fs::write(&path, format!("model = 'anthropic:m'\nbase_url = '{}'\n{tool}", model.url))
        .unwrap();
    let project = Manifest::read(&path).unwrap().connect().await.unwrap();
    let store = Store::open(Location::File(folder.path().join("runs.db"))).await.unwrap();
    let setup = Setup::new(&project, RunOptions::default()).unwrap();
    let prepared = setup.prepare(project).unwrap();
    let mut run = Run::default();
    run.prompt("Pay.");
    let mut stored = StoredRun::start(&store, &setup, prepared.clone(), run).await.unwrap();
    assert_eq!(stored.drive().await.reason, StopReason::Waiting);
    let run = stored.close().await;

    let approval = |call: &str| Decisions::new([(call.parse().unwrap(), Decision::Approve)]);
    let resume = |decisions| StoredRun::resume(&store, run.id(), prepared.clone(), decisions);
    assert_has!(resume(approval("7.1")).await.unwrap_err(), "the waiting calls are 1.1");
    let shown = run.entries().len();
    let mut stored = resume(approval("1.1").if_unchanged(shown)).await.unwrap();
    assert_eq!(stored.drive().await.reason, StopReason::Waiting);
    stored.close().await;
    assert_has!(resume(approval("2.1").if_unchanged(shown)).await.unwrap_err(), "moved on");

    store.cancel(run.id()).await.unwrap();
    let run = store.load(run.id()).await.unwrap();
    assert_eq!(run.stop().unwrap().reason, StopReason::Cancelled);
    assert_eq!(std::fs::read_to_string(folder.path().join("log")).unwrap(), "paid\n");
}
