//! Haft's driver for the benchmark. See `bench/README.md` for the contract.

use std::{error::Error, io::stdin, sync::Arc, time::Duration};

use futures_util::{StreamExt, TryStreamExt, stream};
use haft::{Agent, Anthropic, Effect, Tool, ToolError, Value, json};
use serde::Deserialize;

#[derive(Deserialize)]
struct Job {
    base_url: String,
    model: String,
    max_tokens: u32,
    max_turns: u32,
    stream: bool,
    filler: Arc<str>,
    tools: Vec<ToolSpec>,
    batches: Vec<Batch>,
}

#[derive(Deserialize)]
struct ToolSpec {
    name: String,
    description: String,
}

#[derive(Deserialize)]
struct Batch {
    prompt: String,
    conversations: usize,
    concurrency: usize,
}

#[derive(Deserialize)]
struct Arguments {
    key: String,
    size: usize,
    sleep_ms: u64,
    payload: String,
}

async fn lookup(filler: Arc<str>, arguments: Value) -> Result<String, ToolError> {
    let Arguments { key, size, sleep_ms, payload } = serde_json::from_value(arguments)?;
    if sleep_ms > 0 {
        tokio::time::sleep(Duration::from_millis(sleep_ms)).await;
    }
    Ok(format!("{key}:{}:{}", payload.len(), &filler[..size]))
}

fn agent(job: &Job) -> Result<Agent, Box<dyn Error>> {
    let schema = json!({
        "type": "object",
        "properties": {
            "key": {"type": "string"}, "size": {"type": "integer"},
            "sleep_ms": {"type": "integer"}, "payload": {"type": "string"},
        },
        "required": ["key", "size", "sleep_ms", "payload"],
    });
    let tools = job.tools.iter().map(|spec| {
        let filler = job.filler.clone();
        let handler = move |arguments, _| lookup(filler.clone(), arguments);
        Tool::new(&spec.name, &spec.description, Effect::Read, schema.clone(), handler)
    });
    let mut model = Anthropic::at(&job.base_url, &job.model)?;
    if std::env::args().any(|argument| argument == "--thread") {
        model = model.server_history()?;
    }
    // The mock checks that the whole history comes, as it does from each peer.
    let builder = Agent::builder(model).tools(tools).compaction(false);
    Ok(builder
        .max_tokens(job.max_tokens)
        .max_rounds(job.max_turns - 1)
        .stream(job.stream)
        .build()?)
}

async fn converse(agent: &Agent, prompt: &str) -> Result<(), Box<dyn Error>> {
    match agent.run(prompt).await?.text.as_str() {
        "done" => Ok(()),
        wrong => Err(format!("wrong answer: {wrong}").into()),
    }
}

// One thread and one shared agent, like Rig's driver.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let job: Job = serde_json::from_str(&stdin().lines().next().ok_or("no job")??)?;
    let agent = agent(&job)?;
    for batch in &job.batches {
        stream::iter(0..batch.conversations)
            .map(|_| converse(&agent, &batch.prompt))
            .buffer_unordered(batch.concurrency)
            .try_collect::<()>()
            .await?;
        println!("done");
        stdin().read_line(&mut String::new())?;
    }
    Ok(())
}
