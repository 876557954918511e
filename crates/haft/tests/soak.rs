//! Many runs against a server that spoils a tenth of its replies. A program of its own, so that
//! no other test shares its memory. `HAFT_SOAK_RUNS` sets the number.

#![allow(clippy::expect_used, clippy::unwrap_used)]

use std::{collections::BTreeMap, sync::Mutex, time::Duration};

use futures_util::{StreamExt, stream};
use haft::{Agent, Effect, Run, Tool, json, provider::Api};
use haft_testkit::{Answer, Says, Server, Step, Wire};

const AT_ONCE: usize = 200;
const HANG: Duration = Duration::from_secs(120);
const RESULT: &str = "the tool's result";

fn spoil(mut answer: Answer, random: &mut fastrand::Rng) -> Answer {
    let at = random.usize(..answer.steps.len());
    let Step::Send(bytes) = &mut answer.steps[at] else { return answer };
    let place = random.usize(..bytes.len());
    match random.u8(..6) {
        0 => return answer.interrupt(at + 1, Step::Break),
        1 => return answer.interrupt(at + 1, Step::Stall),
        2 => bytes[place] = random.u8(..),
        3 => bytes.truncate(place),
        4 => random.fill(bytes),
        _ => _ = answer.steps.remove(at),
    }
    answer
}

fn unreliable(wire: Wire, streams: bool) -> (Server, Agent) {
    let random = Mutex::new(fastrand::Rng::with_seed(wire as u64 * 2 + u64::from(streams)));
    let server = Server::new(move |request| {
        let has_result = request.text.contains(RESULT);
        let says = if has_result { Says::text("Done.") } else { Says::call("look", r#"{"n": 1}"#) };
        let (answer, mut random) = (wire.answer(&says, streams), random.lock().unwrap());
        if random.u8(..10) == 0 { spoil(answer, &mut random) } else { answer }
    });
    let api: Api = wire.prefix().parse().unwrap();
    let model = api.connect("model", Some(&server.url), Some("key")).unwrap();
    let schema = json!({"properties": {"n": {"type": "integer"}}});
    let look = Tool::new("look", "Looks.", Effect::Read, schema, |_, _| async { Ok(RESULT) });
    let agent = Agent::builder(model.stall_timeout(Duration::from_secs(1))).stream(streams);
    (server, agent.tool(look).build().unwrap())
}

fn resident_kib() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    line.trim_end_matches("kB").trim().parse().unwrap()
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn every_run_ends_with_a_named_stop_and_memory_stays_flat() {
    let runs: usize = std::env::var("HAFT_SOAK_RUNS").map_or(1_000, |runs| runs.parse().unwrap());
    let pairs = Wire::ALL.into_iter().flat_map(|wire| [false, true].map(|on| unreliable(wire, on)));
    let pairs: Vec<_> = pairs.collect();
    let one = async |index: usize| {
        let ((server, agent), mut run) = (&pairs[index % pairs.len()], Run::default());
        run.prompt("Go.");
        let stop = tokio::time::timeout(HANG, agent.drive(&mut run)).await.expect("a run hung");
        server.take_requests();
        assert_eq!(run.stop(), Some(&stop));
        stop.reason.to_string()
    };
    let mut ended = stream::iter(0..runs).map(one).buffer_unordered(AT_ONCE).enumerate();
    let (mut stops, mut memory) = (BTreeMap::<_, usize>::new(), Vec::new());
    while let Some((done, stop)) = ended.next().await {
        *stops.entry(stop).or_default() += 1;
        memory.extend((done % (runs / 10) == 0).then(|| resident_kib() / 1024));
    }
    println!("stops: {stops:?}\nresident MiB at each tenth: {memory:?}");
    assert!(stops["answered"] * 10 > runs * 9);
    assert!(memory[9] < memory[4] + 16);
}
