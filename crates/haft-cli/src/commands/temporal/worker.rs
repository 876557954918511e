//! `haft worker`.

use std::{
    collections::HashMap,
    sync::{Mutex, PoisonError},
};

use haft::{CancellationToken, Value};
use haft_journal::{Prepared, Store};
use haft_temporal::Pool;

use crate::{
    arguments::Worker,
    failure::{Exit, Result},
    manifest::Manifest,
    setup::Setup,
    signals::Signals,
    terminal,
};

/// How many different sets of options stay ready.
const MAX_PREPARED: usize = 64;

pub async fn worker(store: &Store, Worker { address, task_queue, slots, file }: Worker) -> Result {
    let manifest = Manifest::load(file.file.as_deref()).await?.unattended();
    let tools = manifest.toolbox(&[])?.definitions().count();
    let pool = Pool::connect(&address, &task_queue, store.clone()).await?;
    let ready = Mutex::new(HashMap::<Value, Prepared>::new());
    // The run's own model and options, with this worker's manifest and keys.
    let prepare = move |setup: &Value| {
        let mut ready = ready.lock().unwrap_or_else(PoisonError::into_inner);
        if ready.len() == MAX_PREPARED {
            ready.clear();
        }
        if !ready.contains_key(setup) {
            ready.insert(
                setup.clone(),
                Setup::from_stored(setup.clone())?.prepare(manifest.clone())?,
            );
        }
        Ok(ready[setup].clone())
    };
    let (mut signals, shutdown) = (Signals::listen()?, CancellationToken::new());
    terminal::progress(format_args!(
        "Serving {tools} tools on the task queue `{task_queue}`. Ctrl-C finishes the running steps, and exits.\n"
    ));
    let worker = haft_temporal::Worker::preparing(pool, prepare).slots(slots.into());
    signals.cancelling(&shutdown, worker.run(shutdown.clone())).await.0?;
    Ok(Exit::Done)
}
