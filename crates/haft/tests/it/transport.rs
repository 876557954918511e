use std::{sync::Arc, time::Duration};

use haft::{Agent, Event, Provider, StopReason, json, model::ModelErrorKind as Kind};
use haft_testkit::{Answer, Says, Server, Step, Wire, assert_has};
use proptest::prelude::*;

use crate::support::*;

fn error(status: u16, kind: &str, message: &str) -> Answer {
    Answer::new(status, json!({"error": {"type": kind, "message": message}}))
}

fn hello() -> Answer {
    Wire::Anthropic.answer(&Says::text("Hello."), true)
}

/// The waits that a run announces before it is cancelled at the first long one.
async fn waits(provider: Provider) -> Vec<Duration> {
    let (waits, token) = (std::sync::Mutex::new(Vec::new()), haft::CancellationToken::new());
    let listen = |event| {
        if let Event::Retrying { wait, .. } = event {
            waits.lock().unwrap().push(wait);
            if wait > Duration::from_millis(100) {
                token.cancel();
            }
        }
    };
    Agent::builder(provider)
        .build()
        .unwrap()
        .drive(&mut prompted())
        .on_event(listen)
        .cancel_on(token.clone())
        .await;
    waits.into_inner().unwrap()
}

#[tokio::test]
async fn retries_wait_as_the_server_asks() {
    let busy = || error(429, "rate_limit_error", "Slow down.");
    let in_a_minute =
        httpdate::fmt_http_date(std::time::SystemTime::now() + Duration::from_secs(60));
    let details =
        json!([{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "34.4s"}]);
    for (answer, range) in [
        (busy(), 375..=500),
        (busy().header("retry-after", "7"), 7000..=7000),
        (busy().header("retry-after", "7").header("retry-after-ms", "20"), 20..=20),
        (busy().header("retry-after", &in_a_minute), 30_000..=60_000),
        (busy().header("retry-after", "-1e999"), 375..=500),
        (
            Answer::new(
                429,
                json!({"error": {"message": "You exceeded your current quota.", "details": details}}),
            ),
            34_399..=34_400,
        ),
        (error(400, "odd", "Try again.").header("x-should-retry", "true"), 375..=500),
    ] {
        let waits = waits(provider(Wire::Anthropic, &Server::script([answer, hello()]))).await;
        assert!(
            waits.len() == 1 && range.contains(&waits[0].as_millis()),
            "{waits:?} for {range:?}"
        );
    }
}

#[tokio::test]
async fn only_errors_that_waiting_can_cure_are_retried() {
    for (answer, kind, requests) in [
        (error(529, "overloaded_error", "Overloaded"), Kind::Unavailable, 8),
        (Answer::new(502, "<html>Bad gateway</html>"), Kind::Unavailable, 3),
        (error(429, "rate_limit_error", "Slow down."), Kind::RateLimit, 3),
        (
            error(429, "rate_limit_error", "You have reached your monthly spend cap."),
            Kind::Quota,
            1,
        ),
        (error(429, "insufficient_quota", "Check your plan."), Kind::Quota, 1),
        (error(503, "down", "Down.").header("x-should-retry", "false"), Kind::Unavailable, 1),
        (
            error(429, "rate_limit_error", "Later.").header("retry-after-ms", "3600000"),
            Kind::RateLimit,
            1,
        ),
        (error(401, "authentication_error", "Bad key."), Kind::Authentication, 1),
        (error(400, "invalid_request_error", "temperature: range: 0..1"), Kind::InvalidRequest, 1),
        (
            error(400, "invalid_request_error", "prompt is too long: 210000 tokens"),
            Kind::ContextFull,
            1,
        ),
        (Answer::new(307, "").header("location", "/elsewhere"), Kind::InvalidRequest, 1),
    ] {
        let server = Server::new(move |_| answer.clone().header("retry-after", "0"));
        let (stop, _) = drive(Agent::builder(provider(Wire::Anthropic, &server))).await;
        assert_eq!(
            (stop.error.unwrap().kind, server.requests().len()),
            (kind, requests),
            "{}",
            stop.detail
        );
        assert_eq!(stop.reason == StopReason::ContextFull, kind == Kind::ContextFull);
    }
}

#[tokio::test]
async fn a_stalled_broken_or_garbled_stream_is_retried_and_its_write_runs_once() {
    let overloaded =
        json!({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}});
    let upsets = [
        Step::Stall,
        Step::Break,
        Step::Send(b"data: {\"type\n\n".into()),
        Step::Send(format!("data: {overloaded}\n\n").into()),
    ];
    let cases = Wire::ALL.into_iter().flat_map(|wire| upsets.clone().map(|upset| (wire, upset)));
    futures_util::future::join_all(cases.map(async |(wire, upset)| {
        let (log, reply) = (Log::default(), wire.answer(&Says::call("write", "{}"), true));
        let server = Server::script([
            reply.clone().interrupt(1, upset),
            reply,
            wire.answer(&Says::text("Done."), true),
        ]);
        let provider = provider(wire, &server).stall_timeout(Duration::from_secs(2));
        let (_, run) = drive(Agent::builder(provider).tools(log.tools())).await;
        assert_eq!(
            (run.text(), log.started(), server.requests().len()),
            ("Done.".into(), vec!["write".into()], 3),
            "{wire:?}"
        );
    }))
    .await;
}

#[tokio::test]
async fn a_stream_that_just_ends_runs_nothing() {
    for wire in Wire::ALL {
        let (log, mut reply) = (Log::default(), wire.answer(&Says::call("write", "{}"), true));
        reply.steps.truncate(reply.steps.len() - if wire == Wire::Chat { 2 } else { 1 });
        let server = Server::script([reply]);
        let (stop, _) =
            drive(Agent::builder(provider(wire, &server).retries(0)).tools(log.tools())).await;
        assert_eq!(
            (stop.detail.as_str(), log.lines()),
            ("the reply ended before it was complete", vec![])
        );
    }
}

#[tokio::test]
async fn reads_start_while_the_reply_streams_and_nothing_after_a_write_does() {
    for wire in Wire::ALL {
        let log = Log::default();
        let says = Says::call("read", r#"{"n": "early"}"#)
            .and("write", "{}")
            .and("read", r#"{"n": "late"}"#);
        let seen = log.clone();
        let after_the_early_read =
            Step::Until(Arc::new(move || seen.lines() == ["+early", "-early"]));
        let server = Server::script([
            wire.answer(&says, true).interrupt(1, after_the_early_read),
            wire.answer(&Says::text("Done."), true),
        ]);
        let (stop, _) =
            drive(Agent::builder(provider(wire, &server).retries(0)).tools(log.tools())).await;
        assert_eq!(
            (stop.reason, log.started().join(" ")),
            (StopReason::Answered, "early write late".into())
        );
    }
}

#[tokio::test]
async fn a_key_that_the_server_repeats_is_masked() {
    let server = Server::script([error(401, "authentication_error", "Bad key sk-0123456789.")]);
    let (stop, _) =
        drive(Agent::builder(provider(Wire::Chat, &server).api_key("sk-0123456789\n").unwrap()))
            .await;
    assert_has!(stop.detail, "HTTP 401: Bad key [masked key].");
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn any_split_and_any_line_ending_give_the_same_reply(wire in 0..4usize, ending in 0..3usize, seed: u64, text in "[a-zé日🦀\"\\\\\n]{1,20}x") {
        let (wire, mut random) = (Wire::ALL[wire], fastrand::Rng::with_seed(seed));
        let mut answer = wire.answer(&Says::text(&text).and("echo", json!({"text": text})), true);
        for step in &mut answer.steps {
            let Step::Send(bytes) = step else { continue };
            *bytes = format!(": comment\nevent: any\n{}", str::from_utf8(bytes).unwrap()).replace('\n', ["\n", "\r\n", "\r"][ending]).into();
        }
        let server = Server::script([answer.split(|| random.usize(1..12))]);
        let agent = Agent::builder(provider(wire, &server)).tool(echo("echo", json!({"additionalProperties": true})));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let (_, run) = runtime.block_on(drive(agent));
        let haft::Message::Model { reply, .. } = &run.messages()[1] else { panic!() };
        prop_assert_eq!((&reply.text, &reply.calls[0].arguments), (&text, &json!({"text": text})));
    }

    #[test]
    fn a_damaged_reply_ends_with_a_named_stop_and_a_valid_history(wire in 0..4usize, stream: bool, seed: u64) {
        let (wire, mut random) = (Wire::ALL[wire], fastrand::Rng::with_seed(seed));
        let mut answer = wire.answer(&Says::text("So.").signed("s").and("read", "{}").and("write", r#"{"a": [1]}"#), stream).split(|| 1);
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..answer.steps.len());
            answer.steps[at] = Step::Send(random.choice([&b""[..], b"\"", b"}", b"0", b"\xff", b"null"]).unwrap().into());
        }
        let server = Server::script([answer, wire.answer(&Says::text("Done."), stream)]);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(drive(Agent::builder(provider(wire, &server).retries(0)).tools(Log::default().tools())));
        prop_assert!(server.requests().iter().all(|request| request.body.is_object()));
    }
}
