//! Runs on Temporal's dev server, with the journal in PostgreSQL.

use std::{
    collections::HashSet,
    process::{Child, Stdio},
    time::{Duration, Instant},
};

use haft::{Value, json};
use haft_testkit::{
    Received, Says, Server, TemporalServer, Wire, assert_has, eventually, fresh_postgres,
    is_running,
};
use rustix::process::Signal;

use crate::support::*;

struct Cluster {
    workers: Vec<Child>,
    temporal: TemporalServer,
    model: Server,
    project: Project,
}

impl Cluster {
    fn new(tools: &str, say: impl Fn(&Received) -> Says + Send + Sync + 'static) -> Self {
        let model = Wire::Anthropic.model(say);
        let project = Project::with_model(&model, tools).env("HAFT_JOURNAL", &fresh_postgres());
        Self {
            workers: Vec::new(),
            temporal: TemporalServer::start(&project.path("")),
            model,
            project,
        }
    }

    fn worker(&self, more: &[&str]) -> Child {
        let mut command = self
            .project
            .command(&[&["worker", "--temporal", &self.temporal.address], more].concat());
        command.stderr(Stdio::null()).spawn().unwrap()
    }

    fn with_workers(mut self, count: usize) -> Self {
        self.workers = (0..count).map(|_| self.worker(&[])).collect();
        self
    }

    fn replace_worker(&mut self, at: usize) {
        let new = self.worker(&[]);
        let mut old = std::mem::replace(&mut self.workers[at], new);
        old.kill().unwrap();
        old.wait().unwrap();
    }

    fn start(&self, prompt: &str, more: &[&str]) -> Child {
        self.project.spawn(
            &[&["run", prompt, "--json", "--temporal", &self.temporal.address], more].concat(),
        )
    }

    fn run(&self, prompt: &str, more: &[&str]) -> Ran {
        Ran::from_child(self.start(prompt, more))
    }

    fn history(&self, run: &Value) -> String {
        self.temporal.cli(&[
            "workflow",
            "show",
            "--output",
            "json",
            "--workflow-id",
            &format!("haft-{}", id_of(run)),
        ])
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        for worker in &mut self.workers {
            let _ = (worker.kill(), worker.wait());
        }
    }
}

/// What stands between two `#` in the run's prompt.
fn name_of(request: &Received) -> String {
    request.body["messages"][0].to_string().split('#').nth(1).unwrap().into()
}

fn rounds(request: &Received) -> usize {
    request.body["messages"].as_array().unwrap().len() / 2
}

#[tokio::test]
#[ignore = "needs Temporal and PostgreSQL"]
async fn an_approval_outlives_every_worker_and_the_history_holds_only_ids() {
    let together = |own, other| {
        script_tool(
            own,
            "read",
            &format!("touch {own}; until [ -e {other} ]; do sleep 0.01; done; echo private"),
        ) + "sandbox = false\n"
    };
    let tools = [
        together("a", "b"),
        together("b", "a"),
        script_tool("pay", "destructive", "echo $1 >> log"),
    ]
    .concat();
    let mut cluster = Cluster::new(&tools, |request| match rounds(request) {
        0 => Says::call("a", "{}")
            .and("b", "{}")
            .and("pay", r#"{"a": "first"}"#)
            .and("pay", r#"{"a": "second"}"#),
        _ => Says::text("private"),
    })
    .with_workers(2);
    let run = cluster.run("private", &[]).exits(3).json();
    assert_eq!(
        (&run["pending"][0]["call"], &run["pending"][1]["call"]),
        (&json!("1.3"), &json!("1.4"))
    );
    assert!(
        !cluster
            .temporal
            .cli(&["workflow", "describe", "--workflow-id", &format!("haft-{}", id_of(&run))])
            .contains("ActivityId")
    );

    (0..2).for_each(|at| cluster.replace_worker(at));
    cluster.project.haft(&["resume", id_of(&run), "--approve", "1.1"]).exits(2);
    cluster.project.haft(&["resume", id_of(&run), "--approve", "1.3"]).exits(3);
    assert_eq!(cluster.project.read("log"), "first\n");

    let inspector = cluster.project.listen(&["inspect", "--port", "0"]);
    let address =
        |path: &str| inspector.url.replace("/?", &format!("/runs/{}{path}?", id_of(&run)));
    let page = http("GET", &address(""), &[], "").1;
    let seen = page.split(r#"name="seen" value=""#).nth(1).unwrap().split('"').next().unwrap();
    let form = [("Content-Type", "application/x-www-form-urlencoded")];
    assert_eq!(
        http(
            "POST",
            &address("/decide"),
            &form,
            &format!("call=1.4&seen={seen}&approve=false&reason=private")
        )
        .0,
        303
    );
    let done = cluster.project.haft(&["resume", id_of(&run), "--json"]).exits(0).json();
    assert_eq!(
        (&done["calls"][3]["outcome"], cluster.project.read("log")),
        (&json!("denied"), "first\n".into())
    );
    assert_eq!(cluster.project.haft(&["runs", "--json"]).json()[0], done);

    eventually("the workflow has ended", || {
        cluster.history(&run).contains("WORKFLOW_EXECUTION_COMPLETED")
    });
    let readable = cluster.temporal.cli(&[
        "workflow",
        "show",
        "--detailed",
        "--workflow-id",
        &format!("haft-{}", id_of(&run)),
    ]);
    assert!(
        readable.contains("1.4") && !readable.contains("private") && !readable.contains("second"),
        "{readable}"
    );
    let store =
        haft_journal::Store::open(haft_journal::Location::parse(&cluster.project.variables[0].1))
            .await
            .unwrap();
    let pool =
        haft_temporal::Pool::connect(&cluster.temporal.address, "haft", store).await.unwrap();
    let history = pool.history(id_of(&run)).await.unwrap();
    haft_temporal::replay(&history).await.unwrap();
    std::env::var("HAFT_SAVE_HISTORY")
        .into_iter()
        .for_each(|path| std::fs::write(path, &history).unwrap());
}

#[test]
#[ignore = "needs Temporal and PostgreSQL"]
fn a_lost_worker_s_read_runs_again_and_its_write_does_not() {
    let hangs_once = |name| format!("echo $PPID >> {name}; [ $(wc -l < {name}) = 2 ] || sleep 20");
    let tools = script_tool("look", "read", &hangs_once("looks"))
        + "sandbox = false\n"
        + &script_tool("pay", "write", &hangs_once("pays"));
    let mut cluster = Cluster::new(&tools, |request| {
        [Says::call("look", "{}"), Says::call("pay", "{}"), Says::text("Done.")][rounds(request)]
            .clone()
    })
    .with_workers(1);
    let following = cluster.start("Go", &["--allow", "pay"]);
    eventually("the read has begun", || !cluster.project.read("looks").is_empty());
    cluster.replace_worker(0);
    eventually("the write has begun", || !cluster.project.read("pays").is_empty());
    // A frozen worker, unlike a dead one, keeps its hold on the run.
    send(Signal::STOP, &cluster.workers[0]);
    cluster.workers.push(cluster.worker(&[]));
    let lost = Instant::now();

    eventually("the write has its result", || {
        cluster.project.haft(&["runs", "--json"]).stdout.contains("unknown")
    });
    println!("the outcome was unknown {:?} after the worker froze", lost.elapsed());
    let run = Ran::from_child(following).exits(0).json();
    assert_eq!(
        (&run["calls"][0]["outcome"], &run["calls"][1]["outcome"]),
        (&json!("succeeded"), &json!("unknown"))
    );
    assert_eq!(["looks", "pays"].map(|file| cluster.project.read(file).lines().count()), [2, 1]);
}

#[test]
#[ignore = "needs Temporal and PostgreSQL"]
fn a_cached_read_sees_the_run_s_write_from_another_worker() {
    let tools = script_tool("pay", "write", "echo $PPID >> ${1%.*}")
        + &script_tool("count", "read", "wc -l < $1")
        + "cache = '1h'";
    let mut cluster = Cluster::new(&tools, |request| match (name_of(request), rounds(request)) {
        (_, 12) => Says::text("Done."),
        (log, round) => Says::call("pay", json!({"a": format!("{log}.{round}")}))
            .and("count", json!({"a": log})),
    });
    // A run stays with its worker unless that one is busy.
    cluster.workers = (0..2).map(|_| cluster.worker(&["--slots", "1"])).collect();
    let logs = ["a", "b", "c", "d"];
    for following in logs.map(|log| cluster.start(&format!("#{log}#"), &["--allow", "pay"])) {
        let run = Ran::from_child(following).exits(0).json();
        let counts = run["calls"].as_array().unwrap().iter().filter(|call| call["name"] == "count");
        let counts: Vec<usize> =
            counts.map(|call| call["result"].as_str().unwrap().trim().parse().unwrap()).collect();
        assert_eq!(counts, Vec::from_iter(1..=12));
    }
    let workers_of = |log| cluster.project.read(log).lines().collect::<HashSet<_>>().len();
    assert!(logs.map(workers_of).contains(&2));
}

#[test]
#[ignore = "needs Temporal and PostgreSQL"]
fn a_cached_read_sees_another_runs_write_from_another_worker() {
    let tools = script_tool("pay", "write", "echo paid >> log")
        + &script_tool("count", "read", "wc -l < log; date +%N")
        + "cache = '1h'";
    let mut cluster = Cluster::new(&tools, |request| match rounds(request) {
        0 => Says::call(&name_of(request), "{}"),
        _ => Says::text("Done."),
    });
    cluster.project.write("log", "");
    cluster.workers =
        ["reads", "writes"].map(|queue| cluster.worker(&["--task-queue", queue])).into();
    let call = |tool: &str, queue| {
        let run = cluster.run(&format!("#{tool}#"), &["--task-queue", queue, "--user", "cy"]);
        run.exits(0).json()["calls"][0]["result"].as_str().unwrap().to_owned()
    };
    let first = call("count", "reads");
    assert_eq!(call("count", "reads"), first);
    call("pay", "writes");
    assert!(first.starts_with("0\n") && call("count", "reads").starts_with("1\n"));
}

#[test]
#[ignore = "needs Temporal and PostgreSQL"]
fn cancelling_reaches_the_running_tool_and_a_worker_with_other_tools_refuses() {
    let tools = script_tool("pay", "write", "echo $$ > pid; sleep 100");
    let mut cluster = Cluster::new(&tools, |request| {
        [Says::call("pay", "{}"), Says::text("Done.")][rounds(request)].clone()
    });
    cluster.project.variables.push(("TEMPORAL_NAMESPACE", "other".into()));
    cluster.project.write(
        "other.toml",
        cluster.project.read("haft.toml").replace("'write'", "'read'")
            + &script_tool("more", "read", "true"),
    );
    cluster.workers.push(cluster.worker(&["-f", "other.toml"]));
    let refused = cluster.run("Go", &[]).exits(2);
    assert_has!(
        refused.stderr,
        "tools differ from the run's: it also has `more`; it has another `pay`"
    );
    assert!(cluster.model.requests().is_empty());
    assert_has!(
        cluster.temporal.cli(&["workflow", "list", "--namespace", "other"]),
        id_of(&refused.json())
    );

    cluster.replace_worker(0);
    let following = cluster.project.spawn(&["resume", id_of(&refused.json()), "--json"]);
    eventually("the write has begun", || !cluster.project.read("pid").is_empty());
    send(Signal::INT, &following);
    let run = Ran::from_child(following).exits(130).json();
    assert_eq!(
        (&run["stop"], &run["calls"][0]["outcome"]),
        (&json!("cancelled"), &json!("unknown"))
    );
    assert!(!is_running(&cluster.project.read("pid")));
    cluster.project.haft(&["resume", id_of(&run)]).exits(0);
}

#[test]
#[ignore = "needs Temporal and PostgreSQL"]
fn a_long_run_and_a_huge_result_stay_within_the_server_s_limits() {
    let count = std::env::var("HAFT_TEMPORAL_ROUNDS").map_or(100, |count| count.parse().unwrap());
    let tools = script_tool("fill", "read", "head -c ${1%.*} /dev/zero | tr '\\0' x")
        + "max_output = 6000000";
    let cluster = Cluster::new(&tools, move |request| {
        match (request.body["messages"][0].to_string().contains("Huge"), rounds(request)) {
            (true, 0) => Says::call("fill", json!({"a": "5000000"})),
            (false, round) if round < count => {
                Says::call("fill", json!({"a": format!("4096.{round}")}))
            }
            _ => Says::text("Done."),
        }
    })
    .with_workers(2);
    assert_eq!(
        cluster.run("Huge", &[]).exits(0).json()["calls"][0]["result"].as_str().unwrap().len(),
        5_000_000
    );

    let mut following = cluster.start("Long", &["--max-rounds", "5000", "--detach"]);
    following.wait().unwrap();
    let run = Ran::from_child(following).exits(0).json();
    let ended = std::thread::scope(|scope| {
        let following = scope.spawn(|| cluster.project.haft(&["resume", id_of(&run), "--json"]));
        while !following.is_finished() {
            // The mock keeps every request, which would take gigabytes.
            cluster.model.take_requests();
            std::thread::sleep(Duration::from_millis(100));
        }
        following.join().unwrap()
    });
    assert_eq!(ended.exits(0).json()["rounds"], count);
    assert_has!(cluster.history(&run), "continuedExecutionRunId");
}

#[test]
#[ignore = "needs Temporal and PostgreSQL"]
fn no_write_runs_twice_while_workers_are_killed_and_the_server_restarts() {
    let count: usize = std::env::var("HAFT_CRASH_RUNS").map_or(24, |count| count.parse().unwrap());
    let tools = [
        script_tool("look", "read", "echo $1"),
        script_tool("pay", "write", "echo $1 $PPID >> begun; sleep 0.3; echo $1 >> ended"),
    ]
    .concat();
    let say = |request: &Received| {
        let key = json!({"a": format!("{}.{}", name_of(request), rounds(request))});
        match Wire::Anthropic.history(&request.body).unwrap() {
            // After an unknown outcome, the next write would wait for a person.
            done if done.len() == 24 || done.iter().any(|call| call.is_error) => {
                Says::text("Done.")
            }
            _ => Says::call("look", &key).and("pay", &key),
        }
    };
    let mut cluster = Cluster::new(&tools, say).with_workers(3);
    let (mut random, mut kills, mut kills_in_a_write) = (fastrand::Rng::with_seed(10), 0, 0);
    let mut submitted = 0;
    while submitted < count {
        for _ in 0..3.min(count - submitted) {
            cluster.run(&format!("#{submitted}#"), &["--allow", "pay", "--detach"]).exits(0);
            submitted += 1;
            if submitted == count / 2 {
                cluster.temporal.restart();
            }
        }
        std::thread::sleep(Duration::from_millis(random.u64(200..900)));
        let (begun, ended) = (cluster.project.read("begun"), cluster.project.read("ended"));
        let ended: HashSet<_> = ended.lines().collect();
        let is_writing = |worker: &Child| {
            begun
                .lines()
                .filter_map(|line| line.split_once(' '))
                .any(|(key, pid)| pid == worker.id().to_string() && !ended.contains(key))
        };
        let first = random.usize(..3);
        let victim =
            (first..first + 3).map(|at| at % 3).find(|at| is_writing(&cluster.workers[*at]));
        cluster.replace_worker(victim.unwrap_or(first));
        (kills, kills_in_a_write) = (kills + 1, kills_in_a_write + usize::from(victim.is_some()));
    }

    let ids = cluster.project.haft(&["runs", "--json", "-n", "1000"]).json();
    let (begun, mut unknown) = (|| cluster.project.read("begun"), 0);
    assert_eq!(ids.as_array().unwrap().len(), count);
    for id in ids.as_array().unwrap().iter().map(id_of) {
        let run = cluster.project.haft(&["resume", id, "--json"]).exits(0).json();
        for call in run["calls"].as_array().unwrap().iter().filter(|call| call["name"] == "pay") {
            let times = begun()
                .lines()
                .filter(|line| line.split(' ').next() == call["arguments"]["a"].as_str())
                .count();
            assert!(
                times == 1 || times == 0 && call["outcome"] == "unknown",
                "{call} ran {times} times"
            );
            unknown += usize::from(call["outcome"] == "unknown");
        }
        let found = cluster.project.haft(&["check", id, "--json"]).exits(0).json();
        assert_eq!(found, json!([]));
    }
    let begun = begun();
    let keys: HashSet<_> = begun.lines().map(|line| line.split(' ').next()).collect();
    println!(
        "{count} runs, {} writes, {kills} kills, {kills_in_a_write} inside a write, {unknown} unknown outcomes",
        keys.len()
    );
    assert_eq!(keys.len(), begun.lines().count());
    assert!(kills_in_a_write >= count / 4 && unknown > 0);
}
