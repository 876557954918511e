//! What rules add to a call: 100 on one tool, of which only the last matches, behind earlier rounds
//! with 4 KB results that they take values from.

#![allow(clippy::unwrap_used)]

use std::time::Instant;

use haft::{Effect, Rule, Run, Tool, ToolCall, Toolbox, ToolboxBuilder, json};

const RULES: usize = 100;
const CALLS: usize = 2_000;

fn tools() -> ToolboxBuilder {
    let fields = json!({"properties": {"n": {}, "to": {}, "body": {}}});
    let find = Tool::new(
        "find",
        "Finds.",
        Effect::Read,
        fields.clone(),
        |arguments, _| async move {
            let contact = |k| json!({"email": format!("{}.{k}@example.com", arguments["n"]), "note": "x".repeat(165)});
            Ok(json!((0..20).map(contact).collect::<Vec<_>>()))
        },
    );
    let send = Tool::new("send", "Sends.", Effect::Write, fields, |_, _| async { Ok(()) });
    Toolbox::builder().tools([find, send])
}

/// The median time of a whole call of `send`, and of `find`, in microseconds.
async fn measure(toolbox: ToolboxBuilder, rounds: usize) -> [f64; 2] {
    let toolbox = toolbox.build().unwrap();
    let mut run = Run::default();
    run.prompt("Tell each of my contacts about the plan at https://example.com/plan.");
    let mut median = async |count, call: &dyn Fn(usize) -> ToolCall| {
        let mut times = Vec::new();
        for n in 0..count {
            let call = call(n);
            let start = Instant::now();
            toolbox.submit([call], &mut run);
            toolbox.drive(&mut run).await;
            times.push(start.elapsed());
            assert!(run.pending().next().is_none());
        }
        times.select_nth_unstable(count / 2).1.as_secs_f64() * 1e6
    };
    let find = median(rounds, &|n| ToolCall::new("find", json!({"n": n}))).await;
    let body = "Hello. Here is the plan, as promised: example.com/plan. ".repeat(8);
    let send = |n| {
        let to = format!("{}.7@example.com", n % rounds);
        ToolCall::new("send", json!({"n": RULES, "to": to, "body": body}))
    };
    [median(CALLS, &send).await, find]
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    println!(
        "| earlier rounds | call, µs | with 100 rules | read of 4 KB, µs | with 100 rules |\n|--:|--:|--:|--:|--:|"
    );
    for rounds in [1_000, 10_000] {
        let mut ruled = tools();
        for most in 1..=RULES {
            let rule = Rule::allow("send").from("to", ["prompt", "find.email"]);
            ruled = ruled.rule(rule.when("n", json!({"maximum": most})));
        }
        let [send, find] = measure(tools().allow("send"), rounds).await;
        let [ruled_send, ruled_find] = measure(ruled, rounds).await;
        println!("| {rounds} | {send:.1} | {ruled_send:.1} | {find:.1} | {ruled_find:.1} |");
    }
}
