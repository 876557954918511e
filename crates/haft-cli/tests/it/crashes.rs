//! Kills runs at seeded random times, and resumes them. `HAFT_CRASH_RUNS` sets how many.

use std::{thread::sleep, time::Duration};

use haft::{Value, json};
use haft_testkit::{Says, Server, Wire, eventually};

use crate::support::*;

/// The calls of each round. A label that begins with `w` is a write's.
const PLAN: [&[&str]; 3] = [&["r1", "w1", "w2"], &["w3", "r2", "r3"], &["r4", "w4"]];
/// A little more than a run takes.
const LONGEST_MS: u64 = 330;

/// It answers 400 to a damaged history, which would fail the resumed run.
fn model() -> Server {
    Wire::Anthropic.model(|request| {
        match PLAN.get(Wire::Anthropic.messages(&request.body).len() / 2) {
            Some(labels) => labels
                .iter()
                .fold(Says::default(), |says, label| says.and(&label[..1], json!({"a": label}))),
            None => Says::text("Done."),
        }
    })
}

#[derive(Debug, Default)]
struct Tally {
    inside_a_write: usize,
    before_it_was_stored: usize,
    unknown_outcomes: usize,
}

fn crash_and_resume(server: &Server, journal: Option<&str>, after: Duration, tally: &mut Tally) {
    let logging =
        |seconds| format!("echo +$1 >> log; sleep {seconds}; echo -$1 >> log; echo $1 by $$");
    let tools = format!(
        "allow = ['*']\n{}sandbox = false\n{}",
        script_tool("r", "read", &logging(0.01)),
        script_tool("w", "write", &logging(0.05))
    );
    let project =
        Project::with_model(server, &tools).env("HAFT_JOURNAL", journal.unwrap_or("runs.db"));
    let latest = || project.haft(&["runs", "--json", "-n", "1"]).exits(0).json()[0].clone();
    let earlier = latest();

    let mut child = project.spawn(&["run", "Go."]);
    sleep(after);
    child.kill().and_then(|()| child.wait()).unwrap();
    let log_at_crash = project.read("log");
    tally.inside_a_write +=
        usize::from(log_at_crash.lines().last().is_some_and(|line| line.starts_with("+w")));
    let at_crash = latest();
    if at_crash == earlier {
        assert_eq!(log_at_crash, "", "a tool ran for a run that was not stored");
        tally.before_it_was_stored += 1;
        return;
    }

    let run = resume_to_the_end(&project, id_of(&at_crash));
    let calls = run["calls"].as_array().unwrap();
    assert_eq!(calls.len(), PLAN.concat().len());
    assert!(
        at_crash["calls"].as_array().unwrap().iter().all(|finished| calls.contains(finished)),
        "a stored result changed"
    );
    for call in calls {
        let label = call["arguments"]["a"].as_str().unwrap();
        let starts = project.read("log").matches(&format!("+{label}")).count();
        let since = log_at_crash.split_once(&format!("-{label}")).map_or("", |(_, since)| since);
        // Whatever follows a write, and any write, starts only once earlier results are stored.
        let was_finished = since.contains(if label.starts_with('w') { "+" } else { "+w" });
        assert!(
            !was_finished || (starts, &call["outcome"]) == (1, &json!("succeeded")),
            "{label}: a finished result was lost"
        );
        match (&label[..1], call["outcome"].as_str().unwrap()) {
            ("r", "succeeded") => assert!(starts >= 1),
            ("w", "succeeded") => assert_eq!(starts, 1, "{label}"),
            ("w", "not_run") => assert_eq!(starts, 0, "{label}"),
            ("w", "unknown") => {
                assert!(starts <= 1, "{label} ran twice");
                tally.unknown_outcomes += 1;
            }
            other => panic!("{other:?}"),
        }
    }
}

fn resume_to_the_end(project: &Project, id: &str) -> Value {
    let mut ran = project.haft(&["resume", id, "--json"]);
    // PostgreSQL takes a moment to notice that the holder has died.
    eventually("the run is free", || {
        !ran.stderr.contains("another process") || {
            ran = project.haft(&["resume", id, "--json"]);
            false
        }
    });
    while ran.status == 3 {
        let waiting = ran.json()["pending"][0].take();
        assert!(waiting["reason"].as_str().unwrap().contains("unknown outcome"));
        ran =
            project.haft(&["resume", id, "--json", "--approve", waiting["call"].as_str().unwrap()]);
    }
    ran.exits(0).json()
}

fn crash_many(journal: Option<&str>) {
    let runs = std::env::var("HAFT_CRASH_RUNS").map_or(16, |runs| runs.parse().unwrap());
    let (server, mut random, mut tally) = (model(), fastrand::Rng::with_seed(7), Tally::default());
    for _ in 0..runs {
        crash_and_resume(
            &server,
            journal,
            Duration::from_micros(random.u64(..LONGEST_MS * 1000)),
            &mut tally,
        );
    }
    println!("{runs} runs killed: {tally:?}");
    // Where the kills land depends on the machine's load, so only a full run is held to a share.
    assert!(runs < 200 || tally.inside_a_write >= runs / 4);
}

#[test]
fn no_write_runs_twice_and_no_result_is_lost() {
    crash_many(None);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn no_write_runs_twice_and_no_result_is_lost_in_postgres() {
    crash_many(Some(&haft_testkit::fresh_postgres()));
}

#[test]
fn the_model_is_told_that_an_interrupted_write_has_an_unknown_outcome() {
    let server = Wire::Anthropic.script([Says::call("pay", "{}")]);
    let project = Project::with_model(
        &server,
        &script_tool("pay", "write", "echo paid >> log; kill -9 $PPID"),
    );
    project.haft(&["run", "Pay."]).exits(-1);
    let run = project.haft(&["runs", "--json"]).json()[0].take();
    assert_eq!(run["stop"], Value::Null);
    project.haft(&["resume", id_of(&run)]).exits(0);
    haft_testkit::assert_has!(server.requests()[1].text, "The outcome is unknown");
    assert_eq!(project.read("log"), "paid\n");
}
