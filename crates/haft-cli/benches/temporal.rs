//! What Temporal adds to a round, and how runs per second grow with workers.

#![allow(clippy::unwrap_used)]

use std::{
    process::{Child, Command, Stdio},
    time::Instant,
};

use haft_testkit::{Says, TemporalServer, Wire, fresh_postgres};

const ROUNDS: usize = 50;
const RUNS: usize = 120;
const SLOTS: &str = "4";

fn main() {
    let (folder, journal) = (tempfile::tempdir().unwrap(), fresh_postgres());
    let temporal = TemporalServer::start(folder.path());
    let model = Wire::Anthropic.model(|request| {
        let (messages, is_quick) =
            (request.body["messages"].as_array().unwrap(), request.text.contains("Quick"));
        match (is_quick, messages.len() / 2) {
            (true, round @ ..ROUNDS) => {
                Says::call("wait", format!(r#"{{"seconds": 0, "round": {round}}}"#))
            }
            (false, 0) => Says::call("wait", r#"{"seconds": 2}"#),
            _ => Says::text("Done."),
        }
    });
    let manifest = format!(
        "model = 'anthropic:mock'\nbase_url = '{}'\nlimits.max_rounds = {ROUNDS}\n[tools.wait]\ndescription = 'Waits.'\n\
         effect = 'read'\nparameters.properties = {{ seconds = {{}}, round = {{}} }}\ncommand = ['sleep', '{{seconds}}']",
        model.url
    );
    std::fs::write(folder.path().join("haft.toml"), manifest).unwrap();
    let haft = |arguments: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_haft"));
        command.args(arguments).current_dir(&folder).env("HAFT_JOURNAL", &journal);
        command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap()
    };
    let finish = |child: Child| {
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success());
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    };
    let seconds = |work: &dyn Fn()| {
        let start = Instant::now();
        work();
        start.elapsed().as_secs_f64()
    };
    let pool = ["--temporal", temporal.address.as_str()];
    let worker = || haft(&[&["worker", "--slots", SLOTS], &pool[..]].concat());
    let per_round = |more: &[&str]| {
        seconds(&|| _ = finish(haft(&[&["run", "Quick"], more].concat()))) * 1e3 / ROUNDS as f64
    };
    let runs_per_second = || {
        let submit = |_| finish(haft(&[&["run", "Slow", "--detach"], &pool[..]].concat()));
        RUNS as f64
            / seconds(&|| {
                (0..RUNS)
                    .map(submit)
                    .collect::<Vec<_>>()
                    .iter()
                    .for_each(|id| _ = finish(haft(&["resume", id])))
            })
    };

    let mut workers = vec![worker()];
    per_round(&pool);
    println!(
        "ms per round: {:.1} in one process, {:.1} on Temporal",
        per_round(&[]),
        per_round(&pool)
    );
    let one = runs_per_second();
    workers.extend([worker(), worker()]);
    per_round(&pool);
    let three = runs_per_second();
    println!("runs per second: {one:.2} on one worker, {three:.2} on three ({:.2}x)", three / one);
    for mut worker in workers {
        worker.kill().unwrap();
        worker.wait().unwrap();
    }
}
