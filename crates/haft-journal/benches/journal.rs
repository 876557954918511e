//! The wall time that a journal adds to a round, in SQLite and, if `HAFT_TEST_POSTGRES` is set,
//! in PostgreSQL. With the argument `reads` or `writes` it runs only that, in SQLite, so that
//! `strace` can count the syncs.

use std::{error::Error, time::Instant};

use haft::{
    Agent, Effect, Model, Run, Secrets, StopReason, Tool, Value, async_trait, json,
    model::{ModelError, Request, Response},
};
use haft_journal::{Location, Store};

const ROUNDS: usize = 1000;

/// Makes one call in each round, at no cost of its own.
struct Caller;

#[async_trait]
impl Model for Caller {
    fn name(&self) -> &str {
        "caller"
    }

    async fn respond(
        &self,
        request: Request,
        _: haft::model::Observer<'_>,
    ) -> Result<Response, ModelError> {
        Ok(match request.messages.len() {
            round @ ..=ROUNDS => Response::call("tool", json!({"key": round})),
            _ => Response::text("done"),
        })
    }
}

async fn milliseconds_per_round(
    effect: Effect,
    bytes: usize,
    store: Option<&Store>,
) -> Result<f64, Box<dyn Error>> {
    let handler = move |_, _| async move { Ok("x".repeat(bytes)) };
    let tool =
        Tool::new("tool", "Returns text.", effect, json!({"properties": {"key": {}}}), handler);
    let agent =
        Agent::builder(Caller).tool(tool.max_output(bytes)).max_rounds(ROUNDS as u32).build()?;
    let mut run = Run::default();
    run.prompt("Go.");
    let secrets = Secrets::new([("KEY", "a-key-to-keep-out")])?;
    let start = Instant::now();
    let stop = match store {
        Some(store) => {
            let mut journal = store.create(&run, &Value::Null, secrets).await?;
            agent.drive(&mut run).journal(&mut journal).await
        }
        None => agent.drive(&mut run).await,
    };
    assert_eq!(stop.reason, StopReason::Answered);
    Ok(start.elapsed().as_secs_f64() * 1e3 / ROUNDS as f64)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let mut stores =
        vec![("SQLite", Store::open(Location::File(folder.path().join("runs.db"))).await?)];
    for (argument, effect) in [("reads", Effect::Read), ("writes", Effect::Write)] {
        if std::env::args().any(|given| given == argument) {
            return milliseconds_per_round(effect, 64, Some(&stores[0].1)).await.map(drop);
        }
    }
    if std::env::var_os("HAFT_TEST_POSTGRES").is_some() {
        stores.push((
            "PostgreSQL",
            Store::open(Location::Postgres(haft_testkit::fresh_postgres())).await?,
        ));
    }
    println!(
        "| added ms per round | read, 64 B | read, 4 KB | read, 40 KB | write, 64 B |\n|---|--:|--:|--:|--:|"
    );
    for (name, store) in &stores {
        print!("| {name} |");
        for (effect, bytes) in
            [(Effect::Read, 64), (Effect::Read, 4096), (Effect::Read, 40_960), (Effect::Write, 64)]
        {
            let without = milliseconds_per_round(effect, bytes, None).await?;
            print!(" {:.2} |", milliseconds_per_round(effect, bytes, Some(store)).await? - without);
        }
        println!();
    }
    Ok(())
}
