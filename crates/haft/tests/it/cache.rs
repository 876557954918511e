use std::time::Duration;

use haft::{Caller, Effect, Session, ToolCall, Toolbox, ToolboxBuilder, Value, json};

use crate::support::*;

fn cached(log: &Log, time_to_live: Duration) -> ToolboxBuilder {
    let look = log.tool("look", Effect::Read).cache(time_to_live).untrusted(true);
    Toolbox::builder().tool(look).tools(log.tools())
}

fn toolbox(log: &Log) -> Toolbox {
    cached(log, Duration::from_secs(600)).build().unwrap()
}

/// Calls `look` in a new session of this user.
async fn look(toolbox: &Toolbox, user: &str, arguments: Value) -> Session {
    let mut session = Session::new(Caller::new(user));
    call_in(toolbox, &mut session, "look", arguments).await;
    session
}

#[tokio::test]
async fn the_key_is_the_caller_and_the_canonical_arguments() {
    let log = Log::default();
    let toolbox = toolbox(&log);
    look(&toolbox, "alex", json!({"a": 1, "b": 2})).await;
    let hit = look(&toolbox, "alex", json!({"b": 2, "a": 1})).await;
    assert_eq!(log.started().len(), 1);
    assert!(hit.is_untrusted(), "the mark survives a hit");
    look(&toolbox, "blake", json!({"a": 1, "b": 2})).await;
    look(&toolbox, "alex", json!({"a": 2, "b": 2})).await;
    assert_eq!(log.started().len(), 3);
}

#[tokio::test]
async fn without_an_id_entries_last_one_run() {
    let log = Log::default();
    let toolbox = toolbox(&log);
    for mut session in [Session::default(), Session::default()] {
        call_in(&toolbox, &mut session, "look", json!({})).await;
        call_in(&toolbox, &mut session, "look", json!({})).await;
    }
    assert_eq!(log.started().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn identical_calls_in_flight_run_once_and_errors_are_not_kept() {
    let log = Log::default();
    let toolbox = toolbox(&log);
    let results = toolbox
        .execute(vec![ToolCall::new("look", json!({"ms": 10})); 5], &mut Session::default())
        .await;
    assert!(results.iter().all(|result| result.text() == "look done"));
    assert_eq!(log.started().len(), 1);
    look(&toolbox, "alex", json!({"then": "fail"})).await;
    look(&toolbox, "alex", json!({"then": "fail"})).await;
    assert_eq!(log.started().len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_waiting_call_takes_over_when_the_one_in_flight_is_dropped() {
    let log = Log::default();
    let toolbox = toolbox(&log);
    let slow = || look(&toolbox, "alex", json!({"ms": 100}));
    let (dropped, _) =
        tokio::join!(biased; tokio::time::timeout(Duration::from_millis(10), slow()), slow());
    assert!(dropped.is_err());
    assert_eq!(log.lines(), ["+look", "+look", "-look"]);
}

#[tokio::test(start_paused = true)]
async fn anyones_write_clears_the_cache_and_reads_in_flight() {
    let log = Log::default();
    let toolbox = toolbox(&log);
    look(&toolbox, "alex", json!({"n": "stored"})).await;
    let mut writer = Session::new(Caller::new("blake"));
    let in_flight = json!({"n": "in flight", "ms": 100});
    tokio::join!(biased; look(&toolbox, "alex", in_flight.clone()), call_in(&toolbox, &mut writer, "write", json!({"ms": 10})));
    look(&toolbox, "alex", json!({"n": "stored"})).await;
    look(&toolbox, "alex", in_flight).await;
    assert_eq!(log.started(), ["stored", "in flight", "write", "stored", "in flight"]);
}

#[tokio::test]
async fn entries_expire_and_the_size_is_bounded() {
    let log = Log::default();
    let brief = cached(&log, Duration::from_millis(1)).build().unwrap();
    look(&brief, "alex", json!({})).await;
    std::thread::sleep(Duration::from_millis(5));
    look(&brief, "alex", json!({})).await;
    assert_eq!(log.started().len(), 2);

    let log = Log::default();
    let small = cached(&log, Duration::from_secs(600)).cache_bytes(10_000).build().unwrap();
    for key in (0..1000).chain(0..1000) {
        look(&small, "alex", json!({"key": key})).await;
    }
    assert!(log.started().len() > 1800, "{} calls ran", log.started().len());
}
