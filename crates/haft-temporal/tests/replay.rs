//! A workflow that an earlier release began must go on in this one.

#![allow(clippy::unwrap_used)]

/// Two reads, a write that is approved and one that is denied, with the workers restarted between.
const HISTORY: &str = include_str!("history.json");

#[tokio::test]
async fn a_stored_history_replays_and_an_altered_one_does_not() {
    haft_temporal::replay(HISTORY.as_bytes()).await.unwrap();
    let altered = HISTORY.replace(r#""name":"write""#, r#""name":"read""#);
    assert!(altered != HISTORY && haft_temporal::replay(altered.as_bytes()).await.is_err());
}
