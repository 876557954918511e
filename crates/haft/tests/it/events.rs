//! Events as JSON, as an owned stream, and replayed.

use futures_util::StreamExt;
use haft::{Decision, Event, NumberedEvent, json, model::Response};

use crate::support::*;

fn kinds(events: &[NumberedEvent]) -> Vec<String> {
    let mut kinds: Vec<_> = events.iter().map(|event| json!(event.event).to_string()).collect();
    kinds.sort();
    kinds
}

#[tokio::test]
async fn a_stream_owns_its_run_and_any_cursor_replays_the_rest() {
    let script = [
        Response::text("Looking.").and_call("read", json!({})).and_call("destroy", json!({})),
        Response::call("nope", json!({})),
        done(),
    ];
    let agent = Log::default().agent(script).approver(|_: &_| Decision::Approve).build().unwrap();
    let mut stream = agent.stream(prompted());
    drop(agent);
    let reading = async move {
        let events: Vec<_> = stream.by_ref().collect().await;
        (events, stream.into_run().await)
    };
    let (events, run) = tokio::spawn(reading).await.unwrap();

    assert!(events.iter().map(|event| event.seq).eq(0..events.len() as u64));
    assert_eq!(
        json!(events[0]),
        json!({"seq": 0, "cursor": 2, "type": "text", "text": "Looking."})
    );
    assert_eq!(json!(events.last())["type"], "stopped");
    assert_eq!(serde_json::from_value::<Vec<NumberedEvent>>(json!(events)).unwrap(), events);

    let run = reloaded(&run);
    assert_eq!(kinds(&run.replay(0).collect::<Vec<_>>()), kinds(&events));
    let is_stored =
        |it: &NumberedEvent| !matches!(it.event, Event::Text(_) | Event::CallStarted { .. });
    for (seen, last) in events.iter().enumerate() {
        let missed: Vec<_> =
            events[seen + 1..].iter().filter(|it| is_stored(it)).cloned().collect();
        let replayed: Vec<_> = run.replay(last.cursor).filter(is_stored).collect();
        assert_eq!(kinds(&replayed), kinds(&missed));
    }
}
