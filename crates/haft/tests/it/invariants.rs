//! The design's invariants, under random replies, failures, cancellations and crashes.

use std::{collections::HashSet, time::Duration};

use haft::{
    Agent, CancellationToken, Decision, Limits, Message, Outcome, Run, StopReason, async_trait,
    journal::{Durability, Journal, JournalError},
    json,
    model::{Finish, ModelError, ModelErrorKind, Response, Scripted},
};
use haft_testkit::Wire;
use proptest::{collection::vec, prelude::*, sample::select};

use crate::support::*;

#[derive(Clone, Debug)]
enum Upset {
    None,
    Cancel(u64),
    Drop(u64),
    /// Keeps only this share, in percent, of the records that the drive made.
    Crash(usize),
    /// Dies after this many milliseconds, and goes on from what the journal holds.
    Kill(u64),
}

type Call = (&'static str, &'static str, u64);

fn replies() -> impl Strategy<Value = Vec<(Vec<Call>, Option<Finish>)>> {
    let tool = select(
        &["read", "read", "write", "write", "destroy", "inbox", "fetch", "missing", "strict"][..],
    );
    let call = (tool, select(&["ok", "ok", "ok", "ok", "fail", "panic", "hang"][..]), 0..20u64);
    let bad = vec![
        Finish::Paused,
        Finish::CutOff { in_call: true },
        Finish::Refused("no".into()),
        Finish::Malformed("slip".into()),
        Finish::ContextFull,
    ];
    let finish = prop_oneof![8 => Just(Some(Finish::Complete)), 2 => select(bad).prop_map(Some), 1 => Just(None)];
    vec((vec(call, 0..5), finish), 1..12)
}

fn upsets() -> impl Strategy<Value = Vec<(Upset, bool)>> {
    let upset = prop_oneof![
        Just(Upset::None),
        (0..60u64).prop_map(Upset::Cancel),
        (0..60u64).prop_map(Upset::Drop),
        (0..100usize).prop_map(Upset::Crash),
        (0..60u64).prop_map(Upset::Kill),
    ];
    vec((upset, any::<bool>()), 1..8)
}

/// A journal that takes time, so that upsets land inside saves too.
struct Disk(Run);

#[async_trait]
impl Journal for Disk {
    async fn save(&mut self, run: &Run, _: Durability) -> Result<(), JournalError> {
        tokio::time::sleep(Duration::from_millis(1)).await;
        self.0 = reloaded(run);
        tokio::time::sleep(Duration::from_millis(1)).await;
        Ok(())
    }
}

/// Each call's label says its tool, its place, whether the model had been sent a stranger's
/// words, and whether its reply may be used.
fn model(replies: Vec<(Vec<Call>, Option<Finish>)>) -> Scripted {
    let mut replies = replies.into_iter().enumerate();
    Scripted::from_fn(move |request| {
        let mut seen = request.messages.iter().flat_map(Message::calls_and_results);
        let steered = seen.any(|(call, result)| {
            let text = result.text();
            call.name == "inbox" && (text.starts_with("inbox") || text.starts_with("it failed"))
        });
        let steered = if steered { "steered" } else { "free" };
        let Some((number, (calls, finish))) = replies.next() else { return Ok(done()) };
        let finish = finish.ok_or_else(|| ModelError::new(ModelErrorKind::Unavailable, "down"))?;
        let usable = matches!(finish, Finish::Complete | Finish::Paused);
        let add = |reply: Response, (position, (tool, then, ms)): (usize, Call)| {
            reply.and_call(tool, json!({"n": format!("{tool} {number}.{position} {steered} {usable}"), "then": then, "ms": ms}))
        };
        Ok(calls.into_iter().enumerate().fold(Response::text("So."), add).ending(finish))
    })
}

async fn drive_with(upset: &Upset, agent: &Agent, run: &mut Run, log: &Log, journaled: bool) {
    let (before, token) = (run.entries().len(), CancellationToken::new());
    let mut disk = Disk(run.clone());
    let mut driver = agent.drive(run).cancel_on(token.clone());
    if journaled {
        driver = driver.journal(&mut disk);
    }
    let driver = driver.into_future();
    let after = |ms| tokio::time::sleep(Duration::from_millis(ms));
    match *upset {
        Upset::Cancel(ms) => {
            _ = tokio::join!(driver, async {
                after(ms).await;
                token.cancel()
            })
        }
        Upset::Drop(ms) | Upset::Kill(ms) => {
            tokio::select! { biased; _ = driver => {}, () = after(ms) => {} }
        }
        Upset::None | Upset::Crash(_) => _ = driver.await,
    }
    assert!(run.stop().is_some(), "every run ends with a named reason");
    if journaled && matches!(upset, Upset::Kill(_)) {
        *run = disk.0;
    }
    if let Upset::Crash(share) = *upset {
        let kept = before + (run.entries().len() - before) * share / 100;
        // What happened after the crash did not happen.
        for entry in &run.entries()[kept..] {
            if let haft::run::Record::Began(id) = entry.record {
                let (_, call, _) = run.calls().find(|(other, ..)| *other == id).unwrap();
                log.push(format!("!{}", call.arguments["n"].as_str().unwrap()));
            }
        }
        *run = Run::from_entries(run.entries()[..kept].to_vec()).unwrap();
    }
}

fn check_history(run: &Run, earlier: &[Message]) {
    assert_eq!(
        run.messages()[..earlier.len().saturating_sub(1)],
        earlier[..earlier.len().saturating_sub(1)]
    );
    let mut results = 0;
    for (call, result) in run.messages().iter().flat_map(Message::calls_and_results) {
        let label = call.arguments["n"].as_str().unwrap();
        assert!(label.ends_with("true"), "a discarded reply is in the history");
        assert!(!result.text().trim().is_empty() && !result.text().contains("hunter2"));
        assert!(
            result.outcome != Outcome::Succeeded || result.text().starts_with(label),
            "a result went to another call"
        );
        results += 1;
    }
    for wire in Wire::ALL {
        thread_local!(static PROVIDERS: [haft::Provider; 4] = Wire::ALL.map(|wire| api(wire).connect("m", Some("http://127.0.0.1:1"), None).unwrap()));
        let body = PROVIDERS
            .with(|providers| providers[wire as usize].request_body(None, &[], run.messages()))
            .unwrap();
        assert_eq!(wire.history(&serde_json::from_str(&body).unwrap()).unwrap().len(), results);
    }
    let rebuilt = reloaded(run);
    assert_eq!(
        (rebuilt.messages(), rebuilt.stop(), rebuilt.usage()),
        (run.messages(), run.stop(), run.usage())
    );
    assert!(rebuilt.pending().eq(run.pending()) && rebuilt.calls().eq(run.calls()));
}

fn check_effects(log: &Log, approved: &HashSet<String>) {
    let mut written = HashSet::new();
    for line in log.lines() {
        let (mark, label) = line.split_at(1);
        let tool = label.split(' ').next().unwrap();
        match (mark, tool) {
            ("!", _) => _ = written.remove(label),
            ("+", "write" | "destroy") => {
                assert!(written.insert(label.to_owned()), "{label} ran twice")
            }
            _ => {}
        }
        assert!(
            label.ends_with("true") || ["read", "inbox"].contains(&tool),
            "{label} is from a discarded reply"
        );
        let is_steered = label.contains("steered") && ["write", "fetch"].contains(&tool);
        let needs_approval = tool == "destroy" || is_steered;
        assert!(!needs_approval || approved.contains(label), "{label} was not approved");
    }
}

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn the_invariants_hold(replies in replies(), upsets in upsets(), stream: bool, journaled: bool) {
        let log = Log::default();
        let strict = haft::Tool::new("strict", "Takes nothing.", haft::Effect::Write, json!({}), |_, _| async { Ok("it saw invalid arguments") });
        let limits = Limits { max_rounds: 6, ..Limits::default() };
        let agent = Agent::builder(model(replies)).tools(log.tools()).tool(strict).limits(limits).stream(stream).build().unwrap();
        let (mut run, mut approved) = (prompted(), HashSet::new());
        for (upset, approve) in upsets {
            let earlier = run.messages().to_vec();
            with_paused_clock(drive_with(&upset, &agent, &mut run, &log, journaled));
            check_history(&run, &earlier);
            check_effects(&log, &approved);

            let question = run.pending().next().cloned();
            match (run.stop().map(|stop| stop.reason), question) {
                (Some(StopReason::Waiting), Some(question)) => {
                    approved.extend(approve.then(|| question.arguments["n"].as_str().unwrap().to_owned()));
                    run.decide(question.call, if approve { Decision::Approve } else { Decision::Deny(String::new()) }).unwrap();
                }
                (Some(StopReason::Waiting) | None, _) => {}
                (Some(_), _) => {
                    prop_assert!(run.calls().all(|(.., result)| result.is_some()));
                    run.prompt("Go on.");
                }
            }
        }
    }
}
