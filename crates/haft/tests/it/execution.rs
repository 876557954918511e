use std::time::Duration;

use haft::{
    CancellationToken, CheckedCall, Effect, Hook,
    Outcome::*,
    Secrets, Session, StopReason, Tool, ToolCall, ToolError, ToolResult, Toolbox, async_trait,
    json,
    model::{Finish, Response},
};
use haft_testkit::assert_has;
use proptest::prelude::*;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn reads_overlap_writes_run_alone_and_results_keep_call_order() {
    let log = Log::default();
    let reply = Response::call("read", json!({"n": "a", "ms": 20}))
        .and_call("read", json!({"n": "b", "ms": 10}))
        .and_call("write", json!({"n": "c", "ms": 20}))
        .and_call("write", json!({"n": "d", "ms": 10}))
        .and_call("read", json!({"n": "e"}));
    let (_, run) = drive(log.agent([reply, done()])).await;
    assert_eq!(log.lines(), ["+a", "+b", "-b", "-a", "+c", "-c", "+d", "-d", "+e", "-e"]);
    let texts: Vec<_> = results(&run).iter().map(|result| result.text().into_owned()).collect();
    assert_eq!(texts, ["a done", "b done", "c done", "d done", "e done"]);
}

#[tokio::test(start_paused = true)]
async fn reads_stay_under_their_bound() {
    let log = Log::default();
    let toolbox = Toolbox::builder().tools(log.tools()).max_concurrent_reads(3).build().unwrap();
    toolbox
        .execute(vec![ToolCall::new("read", json!({"ms": 5})); 10], &mut Session::default())
        .await;
    let running = log.lines().into_iter().scan(0, |n, line| {
        *n += if line.starts_with('+') { 1 } else { -1 };
        Some(*n)
    });
    assert_eq!((running.max(), log.started().len()), (Some(3), 10));
}

#[tokio::test]
async fn a_reply_that_ends_badly_runs_no_write_and_its_early_reads_are_dropped() {
    let log = Log::default();
    let reply = call("read").and_call("write", json!({})).and_call("read", json!({"n": "late"}));
    let (stop, run) = drive(log.agent([reply.ending(Finish::Refused("no".into()))])).await;
    assert_eq!(
        (stop.reason, run.calls().count(), run.messages().len()),
        (StopReason::Refused, 0, 1)
    );
    assert_eq!(log.started(), ["read"]);
}

#[tokio::test(start_paused = true)]
async fn a_panic_error_or_timeout_is_a_result_and_the_run_goes_on() {
    let reply = ["panic", "fail", "hang"]
        .into_iter()
        .fold(call("read"), |reply, then| reply.and_call("read", json!({"then": then})));
    let (stop, run) = drive(Log::default().agent([reply, done()])).await;
    assert_eq!(
        (stop.reason, outcomes(&run)),
        (StopReason::Answered, vec![Succeeded, Failed, Failed, Failed])
    );
    assert!(!results(&run)[1].text().contains("hunter2"));
    assert_has!(results(&run)[3].text(), "timed out after 30s");
}

#[tokio::test(start_paused = true)]
async fn after_a_write_that_fails_later_writes_do_not_run() {
    for (then, outcome) in [("fail", Failed), ("hang", Unknown), ("panic", Unknown)] {
        let log = Log::default();
        let reply = Response::call("write", json!({"then": then}))
            .and_call("write", json!({"n": "second"}))
            .and_call("read", json!({}));
        let (_, run) = drive(log.agent([reply, done()])).await;
        assert_eq!(outcomes(&run), [outcome, NotRun, Succeeded]);
        assert_has!(results(&run)[1].text(), "an earlier call");
        assert_eq!(log.started(), ["write", "read"]);
    }
}

#[tokio::test(start_paused = true)]
async fn cancelling_gives_every_call_a_result_and_the_conversation_can_go_on() {
    for by_drop in [false, true] {
        let log = Log::default();
        let reply = call("read")
            .and_call("write", json!({"then": "hang"}))
            .and_call("write", json!({"n": "next"}));
        let (agent, mut run) = (log.agent([reply, done()]).build().unwrap(), prompted());
        let token = CancellationToken::new();
        let limit = tokio::time::sleep(Duration::from_secs(1));
        let driver = agent.drive(&mut run).cancel_on(token.clone()).into_future();
        if by_drop {
            tokio::select! { _ = driver => panic!("it hangs"), () = limit => {} }
        } else {
            tokio::join!(driver, async {
                limit.await;
                token.cancel()
            });
        }
        assert_eq!(run.stop().unwrap().reason, StopReason::Cancelled);
        assert_eq!(outcomes(&run), [Succeeded, Unknown, NotRun]);
        assert_has!(results(&run)[1].text(), "may or may not have taken effect");

        run.prompt("Never mind.");
        assert_eq!(agent.drive(&mut run).await.reason, StopReason::Answered);
        assert_eq!(log.started(), ["read", "write"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_tool_that_listens_can_return_partial_output_at_its_deadline() {
    let tool = Tool::new("t", "Waits.", Effect::Read, json!({}), |_, context| async move {
        context.cancellation().cancelled().await;
        Ok("3 of 9 pages")
    });
    let result = call_alone(tool, json!({})).await;
    assert_eq!(result.outcome, Failed);
    assert_has!(result.text(), "timed out", "3 of 9 pages");
}

#[tokio::test(start_paused = true)]
async fn reads_retry_only_transient_failures() {
    for (error, attempts) in
        [(ToolError::transient("busy"), 3), (ToolError::new("no such order"), 1)]
    {
        let log = Log::default();
        let seen = log.clone();
        let tool = Tool::new("t", "Fails.", Effect::Read, json!({}), move |_, _| {
            seen.push("+");
            std::future::ready(Err::<(), _>(error.clone()))
        });
        assert!(call_alone(tool.retries(2), json!({})).await.is_error());
        assert_eq!(log.started().len(), attempts);
    }
}

struct Guard;

#[async_trait]
impl Hook for Guard {
    async fn before_call(&self, call: &CheckedCall<'_>) -> Result<(), ToolError> {
        if call.arguments["n"] == "forbidden" {
            Err(ToolError::new("Policy forbids this."))
        } else {
            Ok(())
        }
    }

    async fn after_call(&self, call: &CheckedCall<'_>, result: &mut ToolResult) {
        if call.arguments["n"] == "private" {
            std::panic::resume_unwind(Box::new(()));
        }
        result.content = vec![result.text().to_uppercase().into()];
    }
}

#[tokio::test]
async fn hooks_can_refuse_a_call_and_rewrite_a_result_and_a_broken_one_leaks_nothing() {
    let log = Log::default();
    let reply = call("read")
        .and_call("read", json!({"n": "forbidden"}))
        .and_call("read", json!({"n": "private"}));
    let (_, run) = drive(log.agent([reply, done()]).hook(Guard)).await;
    let results = results(&run);
    assert_eq!(
        (results[0].text(), results[1].text()),
        ("READ DONE".into(), "Policy forbids this.".into())
    );
    assert!(results[2].is_error() && !results[2].text().contains("private"));
    assert_eq!(log.started(), ["read", "private"]);
}

const SECRET: &str = "s3cr\"et/value+42";

/// Passes `text` through a tool's capture in chunks, with `SECRET` to mask.
fn through_the_cap(text: String, chunk: usize, limit: usize) -> String {
    let tool = Tool::new("t", "Prints.", Effect::Read, json!({}), move |_, context| {
        let mut capture = context.capture();
        text.as_bytes().chunks(chunk).for_each(|bytes| capture.push(bytes));
        async { Ok(capture.finish()) }
    });
    let secrets = Secrets::new([("TOKEN", SECRET), ("SHORT", "abc")]).unwrap();
    let toolbox = Toolbox::builder().tool(tool.max_output(limit)).secrets(secrets).build().unwrap();
    with_paused_clock(call_in(&toolbox, &mut Session::default(), "t", json!({}))).text().into()
}

#[test]
fn secrets_are_masked_in_each_spelling() {
    let text = format!("abc {SECRET} {} s3cr%22et%2Fvalue%2B42", json!(SECRET));
    assert_eq!(
        through_the_cap(text, 3, 500),
        r#"[masked SHORT] [masked TOKEN] "[masked TOKEN]" [masked TOKEN]"#
    );
}

#[test]
fn secrets_are_masked_when_escaped_twice_or_as_ascii() {
    let secrets = Secrets::new([("A", "pass\"word1"), ("B", "pässword2")]).unwrap();
    assert_eq!(secrets.mask(r#"pass\\\"word1 p\u00e4ssword2"#), "[masked A] [masked B]");
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn the_cap_keeps_both_ends_and_counts_what_it_cut(length in 0..6000usize, chunk in 1..900usize, limit in 200..400usize) {
        let text: String = ["<", &"aé日🦀".chars().cycle().take(length).collect::<String>(), ">"].concat();
        let capped = through_the_cap(text.clone(), chunk, limit);
        prop_assert!(capped.chars().count() <= limit && capped.starts_with('<') && capped.ends_with('>'));
        prop_assert!(!capped.contains(char::REPLACEMENT_CHARACTER));
        prop_assert_eq!(capped == text, length + 2 <= limit);
        if let Some((_, rest)) = capped.split_once(" of ") {
            let total: usize = rest.split(' ').next().unwrap().parse().unwrap();
            // A character that the capture split is counted on both sides.
            prop_assert!(total.abs_diff(length + 2) <= 3);
        }
    }

    #[test]
    fn no_part_of_a_secret_survives_the_cap(gap in 0..40usize, copies in 1..400usize, chunk in 1..900usize, limit in 20..400usize) {
        let capped = through_the_cap(format!("{}{SECRET}", ".".repeat(gap)).repeat(copies), chunk, limit);
        prop_assert!(!capped.contains("s3") && !capped.contains("+42"), "{}", capped);
    }
}
