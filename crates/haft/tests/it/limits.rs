use std::time::Duration;

use haft::{
    Agent, Limits, Outcome, StopReason, Usage, json,
    model::{Finish, ModelError, ModelErrorKind, Response, Scripted},
};
use haft_testkit::assert_has;

use crate::support::*;

/// An agent whose model makes the reply for each request's number.
fn endless(log: &Log, reply: impl Fn(usize) -> Response + Send + 'static) -> haft::AgentBuilder {
    let mut count = 0..;
    Agent::builder(Scripted::from_fn(move |_| Ok(reply(count.next().unwrap())))).tools(log.tools())
}

#[tokio::test]
async fn the_round_limit_names_the_most_called_tool_and_how_its_arguments_varied() {
    let log = Log::default();
    let search = |n| Response::call("read", json!({"query": format!("q{n}"), "limit": 10}));
    let agent = endless(&log, search).max_rounds(6).build().unwrap();
    let mut run = prompted();
    let stop = agent.drive(&mut run).await;
    assert_eq!((stop.reason, run.rounds(), log.started().len()), (StopReason::MaxRounds, 6, 6));
    assert_has!(
        stop.detail,
        "`read` most, 6 times",
        r#"`query` took 6 values: "q0", "q1""#,
        "`limit` was always 10"
    );

    assert_eq!(agent.drive(&mut run).await.reason, StopReason::MaxRounds);
    assert_eq!(run.rounds(), 6, "a caller's retry loop gets no more rounds");
    run.resume();
    agent.drive(&mut run).await;
    assert_eq!(run.rounds(), 12, "resuming grants a new allowance");
}

#[tokio::test]
async fn the_model_may_still_answer_after_its_last_round() {
    let (stop, _) = drive(Log::default().agent([call("read"), done()]).max_rounds(1)).await;
    assert_eq!(stop.reason, StopReason::Answered);
}

#[tokio::test]
async fn only_rounds_in_which_every_call_fails_count_as_errors() {
    let failing = |n| Response::call("read", json!({"then": "fail", "try": n}));
    let (stop, run) = drive(endless(&Log::default(), failing)).await;
    assert_eq!((stop.reason, run.rounds()), (StopReason::MaxErrors, 5));
    assert_has!(stop.detail, "it failed");

    let mixed = move |n| failing(n).and_call("read", json!({"try": n}));
    assert_eq!(drive(endless(&Log::default(), mixed)).await.0.reason, StopReason::MaxRounds);
}

#[tokio::test]
async fn a_repeating_model_is_warned_and_then_stopped() {
    let same = |n| {
        Response::call(
            "read",
            if n % 2 == 0 { json!({"a": 1, "b": 2}) } else { json!({"b": 2, "a": 1}) },
        )
    };
    let (stop, run) = drive(endless(&Log::default(), same)).await;
    assert_eq!(stop.reason, StopReason::MaxRepeats);
    let warned: Vec<_> =
        results(&reloaded(&run)).iter().map(|result| result.text().contains("Warning")).collect();
    assert_eq!(warned, [false, false, true, false]);
}

#[tokio::test]
async fn polling_that_changes_and_looking_again_after_a_write_are_not_repeats() {
    /// Reports progress.
    #[haft::tool(read)]
    async fn poll(context: haft::Context) -> u32 {
        context.call_id().round
    }
    let polling = endless(&Log::default(), |_| call("poll")).tool(poll);
    assert_eq!(drive(polling).await.0.reason, StopReason::MaxRounds);
    let editing =
        |n| if n % 2 == 0 { call("read") } else { Response::call("write", json!({"edit": n})) };
    assert_eq!(drive(endless(&Log::default(), editing)).await.0.reason, StopReason::MaxRounds);
}

#[tokio::test(start_paused = true)]
async fn tokens_and_time_have_their_own_stops() {
    let usage = Usage { input_tokens: 40, output_tokens: 10, ..Usage::default() };
    let costly =
        move |n| Response { usage, ..Response::call("write", json!({"ms": 4000, "try": n})) };
    let tokens = Limits { max_total_tokens: Some(120), ..Limits::default() };
    let (stop, run) = drive(endless(&Log::default(), costly).limits(tokens)).await;
    assert_eq!((stop.reason, run.usage().total()), (StopReason::MaxTokens, 150));

    let time = Limits { max_time: Some(Duration::from_secs(6)), ..Limits::default() };
    let (stop, run) = drive(endless(&Log::default(), costly).limits(time)).await;
    assert_eq!(
        (stop.reason, outcomes(&run)),
        (StopReason::MaxTime, vec![Outcome::Succeeded, Outcome::Unknown])
    );
}

#[tokio::test]
async fn a_reply_cut_off_inside_a_call_is_asked_for_again_with_a_larger_budget() {
    let log = Log::default();
    let cut = || call("write").ending(Finish::CutOff { in_call: true });
    let model = Scripted::new([cut(), call("read"), cut(), cut(), cut()]);
    let (stop, _) = drive(Agent::builder(model.clone()).tools(log.tools()).max_tokens(100)).await;
    let budgets: Vec<_> =
        model.requests().iter().map(|request| request.max_tokens.unwrap()).collect();
    assert_eq!((stop.reason, budgets), (StopReason::MaxTokens, vec![100, 200, 200, 400, 800]));
    assert_eq!(log.started(), ["read"]);
}

#[tokio::test]
async fn each_bad_ending_has_its_named_stop_and_stays_out_of_the_history() {
    for (finish, reason, requests) in [
        (Finish::CutOff { in_call: false }, StopReason::MaxTokens, 1),
        (Finish::ContextFull, StopReason::ContextFull, 1),
        (Finish::Refused("no".into()), StopReason::Refused, 1),
        (Finish::Failed("odd".into()), StopReason::ProviderError, 1),
        (Finish::Malformed("slip".into()), StopReason::InvalidOutput, 3),
    ] {
        let model = Scripted::new(vec![Response::text("Half an ans").ending(finish); 5]);
        let (stop, run) = drive(Agent::builder(model.clone())).await;
        assert_eq!(
            (stop.reason, model.requests().len(), run.messages().len()),
            (reason, requests, 1)
        );
        assert_eq!(run.text(), "Half an ans");
    }
}

#[tokio::test]
async fn pauses_are_continued_within_the_round_limit() {
    let paused = |text| Response::text(text).ending(Finish::Paused);
    let (_, run) = drive(Log::default().agent([paused("One, "), paused("two, "), done()])).await;
    assert_eq!((run.text().as_str(), run.messages().len()), ("One, two, done", 4));
    assert_eq!(
        drive(endless(&Log::default(), move |_| paused("."))).await.0.reason,
        StopReason::MaxRounds
    );
}

#[tokio::test]
async fn a_provider_error_is_kept_and_the_run_can_be_driven_again() {
    let mut outcomes =
        [Err(ModelError::new(ModelErrorKind::Unavailable, "down")), Ok(done())].into_iter();
    let agent =
        Agent::builder(Scripted::from_fn(move |_| outcomes.next().unwrap())).build().unwrap();
    let mut error = agent.run("Hi").await.unwrap_err();
    assert_eq!(error.stop.error.unwrap().kind, ModelErrorKind::Unavailable);
    assert_eq!(agent.drive(&mut error.run).await.reason, StopReason::Answered);
}
