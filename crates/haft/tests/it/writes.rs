//! A write is never repeated, or reported as what it was not.

use std::{
    sync::{Arc, Mutex, mpsc},
    time::Duration,
};

use haft::{
    Agent, Caller, CancellationToken, Decision, Effect, Limits,
    Outcome::*,
    Run, Session, State, StopReason, Tool, ToolError, Toolbox, async_trait,
    journal::{Durability, Journal, JournalError},
    json,
    model::{Response, Scripted},
    run::Record,
};
use haft_testkit::assert_has;

use crate::support::*;

#[tokio::test]
async fn a_doubt_stays_with_its_call_until_a_person_approves_that_call() {
    let log = Log::default();
    let seen = log.clone();
    let schema = json!({"properties": {"to": {}, "cents": {"type": "number", "default": 5}}});
    let pay = Tool::new("pay", "Pays.", Effect::Write, schema, move |arguments, _| {
        let is_first = seen.lines().is_empty();
        seen.push(arguments["to"].as_str().unwrap());
        async move { if is_first { Err(ToolError::cut_short("Lost.")) } else { Ok(()) } }
    });
    let script = [
        json!({"to": "A"}),
        json!({"to": "B"}),
        json!({"to": "C"}),
        json!({"cents": "5.0", "to": "A"}),
        json!({"to": "A", "cents": 5}),
        json!({"to": "A"}),
    ];
    let script = script.map(|arguments| Response::call("pay", arguments)).into_iter();
    let agent = Agent::builder(Scripted::new(script.chain([done()]))).tool(pay).allow("*");
    let agent = agent.build().unwrap();

    let mut run = prompted();
    for (call, reason, decision) in [
        ("2.1", "call 1.1 of this tool", Decision::Approve),
        ("4.1", "it repeats call 1.1", Decision::Deny(String::new())),
        ("5.1", "it repeats call 1.1", Decision::Approve),
    ] {
        agent.drive(&mut run).await;
        assert_has!(run.pending().next().unwrap().reason, reason, "unknown outcome");
        run.decide(call.parse().unwrap(), decision).unwrap();
        run = reloaded(&run);
    }
    assert_eq!(agent.drive(&mut run).await.reason, StopReason::Answered);
    assert_eq!(log.lines().concat(), "ABCAA");
}

#[tokio::test]
async fn an_error_that_was_only_passed_on_leaves_a_writes_outcome_unknown() {
    /// Pays.
    #[haft::tool(write)]
    async fn pay(known: bool) -> Result<(), ToolError> {
        if known {
            return Err(ToolError::new("No such account."));
        }
        Err(std::io::Error::from(std::io::ErrorKind::ConnectionReset))?
    }
    assert_eq!(call_alone(pay(), json!({"known": false})).await.outcome, Unknown);
    assert_eq!(call_alone(pay(), json!({"known": true})).await.outcome, Failed);
    let as_read = pay().effect(Effect::Read);
    assert_eq!(call_alone(as_read, json!({"known": false})).await.outcome, Failed);
}

#[tokio::test]
async fn a_misspelt_name_stops_the_later_writes_of_its_reply() {
    let log = Log::default();
    let reply = call("wirte").and_call("read", json!({})).and_call("write", json!({}));
    let (_, run) = drive(log.agent([reply, done()])).await;
    assert_eq!(outcomes(&run), [NotRun, Succeeded, NotRun]);
    assert_eq!(log.started(), ["read"]);
}

#[tokio::test]
async fn no_write_runs_beside_a_blocking_one_that_timed_out() {
    /// Blocks until it is let go.
    #[haft::tool(write, timeout = Duration::from_millis(10))]
    fn stuck(release: State<Mutex<mpsc::Receiver<()>>>) {
        let _ = release.lock().unwrap().recv();
    }
    let log = Log::default();
    let (release, released) = mpsc::channel::<()>();
    let brief = log.tool("brief", Effect::Write).timeout(Duration::from_millis(20));
    let toolbox = Toolbox::builder().tool(stuck).tool(brief).tools(log.tools());
    let toolbox = toolbox.state(Mutex::new(released)).build().unwrap();
    let mut session = Session::default();

    assert_eq!(call_in(&toolbox, &mut session, "stuck", json!({})).await.outcome, Unknown);
    assert_has!(call_in(&toolbox, &mut session, "brief", json!({})).await.text(), "still running");
    drop(release);
    call_in(&toolbox, &mut session, "write", json!({})).await;
    assert_eq!(log.started(), ["write"]);
}

#[tokio::test]
async fn runs_with_state_of_their_own_share_no_cached_result() {
    /// Names the tenant.
    #[haft::tool(read, cache = Duration::from_secs(60))]
    async fn tenant(name: State<&'static str>) -> &'static str {
        *name
    }
    let toolbox = Toolbox::builder().tool(tenant).build().unwrap();
    let mut session = Session::new(Caller::new("alex"));
    for name in ["north", "south"] {
        session = session.with_state(name);
        assert_eq!(call_in(&toolbox, &mut session, "tenant", json!({})).await.text(), name);
    }
}

#[tokio::test]
async fn an_approval_lapses_when_the_fingerprint_changes_under_a_running_agent() {
    let (log, version) = (Log::default(), Arc::new(Mutex::new("1")));
    let current = version.clone();
    let tool = log.tool("pay", Effect::Destructive);
    let tool = tool.fingerprint(move || current.lock().unwrap().to_string());
    let agent = Agent::builder(Scripted::new([call("pay")])).tool(tool).build().unwrap();
    let mut run = *agent.run("Pay.").await.unwrap_err().run;
    run.decide("1.1".parse().unwrap(), Decision::Approve).unwrap();
    *version.lock().unwrap() = "2";
    agent.drive(&mut run).await;
    assert_has!(run.pending().next().unwrap().reason, r#"binding (from "1" to "2")"#);
    assert!(log.lines().is_empty());
}

/// Never answers once a call has finished.
#[derive(Default)]
struct Stalling {
    in_background: Option<Run>,
}

#[async_trait]
impl Journal for Stalling {
    async fn save(&mut self, run: &Run, _: Durability) -> Result<(), JournalError> {
        if run.entries().iter().any(|entry| matches!(entry.record, Record::Finished { .. })) {
            std::future::pending::<()>().await;
        }
        Ok(())
    }

    fn save_in_background(&mut self, run: &Run) {
        self.in_background = Some(run.clone());
    }
}

#[tokio::test(start_paused = true)]
async fn a_stalled_save_holds_up_neither_reads_nor_cancellation() {
    let log = Log::default();
    let slow = json!({"n": "slow", "ms": 50});
    let reply = call("read").and_call("read", slow).and_call("write", json!({}));
    let agent = log.agent([reply]).stream(false).build().unwrap();
    let (mut run, mut journal) = (prompted(), Stalling::default());
    let token = CancellationToken::new();
    let driver = agent.drive(&mut run).journal(&mut journal).cancel_on(token.clone());
    let cancel = async {
        tokio::time::sleep(Duration::from_secs(1)).await;
        assert!(log.lines().contains(&"-slow".into()));
        token.cancel();
    };
    let (stop, ()) = tokio::join!(driver.into_future(), cancel);
    assert_eq!(stop.reason, StopReason::JournalError);
    let handed_over = journal.in_background.unwrap();
    assert_eq!(handed_over.stop().unwrap().reason, StopReason::Cancelled);
    assert_eq!(outcomes(&handed_over)[2], NotRun);
}

#[tokio::test]
async fn the_time_limit_spans_the_steps_of_a_turn() {
    let limits = Limits { max_time: Some(Duration::from_secs(60)), ..Limits::default() };
    let agent = Log::default().agent([call("read"), done()]).limits(limits).build().unwrap();
    let mut run = prompted();
    assert_eq!(agent.drive(&mut run).step().await, None);

    let mut entries = run.entries().to_vec();
    for entry in &mut entries {
        entry.at -= 61_000_000;
    }
    let mut run = Run::from_entries(entries).unwrap();
    assert_eq!(agent.drive(&mut run).step().await.unwrap().reason, StopReason::MaxTime);
    run.resume();
    assert_eq!(agent.drive(&mut run).step().await.unwrap().reason, StopReason::Answered);
}
