//! `haft worker`.

use haft::{CancellationToken, Value};
use haft_journal::{Prepared, Store};
use haft_manifest::Setup;
use haft_temporal::Pool;

use crate::{
    arguments::Worker,
    failure::{Exit, Result},
    project,
    signals::Signals,
    terminal,
};

/// How many different sets of options stay ready.
const MAX_PREPARED: u64 = 64;

pub async fn worker(store: &Store, Worker { address, task_queue, slots, file }: Worker) -> Result {
    let project = project::load(file.file.as_deref()).await?;
    let tools = project.toolbox(&[])?.definitions().count();
    let pool = Pool::connect(&address, &task_queue, store.clone()).await?;
    let ready = moka::sync::Cache::<Value, Prepared>::new(MAX_PREPARED);
    // The run's own model and options, with this worker's manifest and keys.
    let prepare = move |setup: &Value| {
        let make = || Setup::from_stored(setup.clone())?.prepare(project.clone());
        ready.try_get_with_by_ref(setup, make).map_err(|error| error.to_string())
    };
    let mut signals = Signals::listen()?;
    let shutdown = CancellationToken::new();
    terminal::progress(format_args!(
        "Serving {tools} tools on the task queue `{task_queue}`. Ctrl-C finishes the running steps, and exits.\n"
    ));
    let worker = haft_temporal::Worker::preparing(pool, prepare).slots(slots.into());
    signals.cancelling(&shutdown, worker.run(shutdown.clone())).await.0?;
    Ok(Exit::Done)
}
