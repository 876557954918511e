//! Each dialect's CPU time per round, beside Anthropic's. The mock server runs on other threads,
//! and only the client's thread is measured.

use std::{error::Error, time::Duration};

use haft::{Agent, Effect, Tool, json, provider::Api};
use haft_testkit::{Says, Server, Wire};
use rustix::time::{ClockId, clock_gettime};

const REPEATS: usize = 7;

struct Scenario {
    name: &'static str,
    conversations: usize,
    rounds: usize,
    result_bytes: usize,
}

const SCENARIOS: [Scenario; 2] = [
    Scenario { name: "short", conversations: 300, rounds: 3, result_bytes: 64 },
    Scenario { name: "long", conversations: 1, rounds: 200, result_bytes: 4096 },
];

fn thread_time() -> Result<Duration, Box<dyn Error>> {
    Ok(clock_gettime(ClockId::ThreadCPUTime).try_into()?)
}

async fn microseconds_per_round(
    wire: Wire,
    stream: bool,
    scenario: &Scenario,
) -> Result<f64, Box<dyn Error>> {
    let Scenario { conversations, rounds, result_bytes, .. } = *scenario;
    let server = Server::new(move |request| {
        let says = match request.text.matches("RESULT").count() {
            done if done == rounds => Says::text("done"),
            done => Says::call("tool_0", json!({"key": format!("k{done}")})),
        };
        wire.answer(&says, stream)
    });
    let tools = (0..10).map(|n| {
        let schema = json!({"properties": {"key": {"type": "string"}}, "required": ["key"]});
        let look_up = move |_, _| async move { Ok(format!("RESULT{}", "x".repeat(result_bytes))) };
        Tool::new(
            format!("tool_{n}"),
            "Looks up a record by its key.",
            Effect::Read,
            schema,
            look_up,
        )
    });
    let model = wire.prefix().parse::<Api>()?.connect("model", Some(&server.url), None)?;
    let agent =
        Agent::builder(model).tools(tools).max_rounds(rounds as u32).stream(stream).build()?;

    let start = thread_time()?;
    for _ in 0..conversations {
        agent.run("Go.").await?;
    }
    Ok((thread_time()? - start).as_secs_f64() * 1e6 / (conversations * rounds) as f64)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    println!(
        "| CPU µs per round | {} |\n|---|--:|--:|--:|--:|",
        Wire::ALL.map(Wire::prefix).join(" | ")
    );
    for (scenario, stream) in
        SCENARIOS.iter().flat_map(|scenario| [(scenario, false), (scenario, true)])
    {
        let mut samples = Wire::ALL.map(|_| Vec::new());
        for wire in Wire::ALL.repeat(REPEATS) {
            samples[wire as usize].push(microseconds_per_round(wire, stream, scenario).await?);
        }
        let medians = samples
            .map(|mut samples| *samples.select_nth_unstable_by(REPEATS / 2, f64::total_cmp).1);
        let cells = medians.map(|median| format!("{median:.0} ({:.2}x)", median / medians[0]));
        println!(
            "| {}{} | {} |",
            scenario.name,
            if stream { ", streamed" } else { "" },
            cells.join(" | ")
        );
    }
    Ok(())
}
