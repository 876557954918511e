//! Loads a run, takes one step, and lets go of it.

use std::{convert::Infallible, sync::Arc, time::Duration};

use haft::{Next, Run, StopReason, Value};
use haft_journal::{Prepared, Store};
use indexmap::IndexMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use temporalio_macros::activities;
use temporalio_sdk::{
    ApplicationFailure,
    activities::{ActivityContext, ActivityError},
};

use crate::Assignment;

pub const HEARTBEAT: Duration = Duration::from_secs(1);
/// How many workers may decline a step, in the hope that another can take it.
const MAX_DECLINES: u32 = 8;
/// How many runs stay in memory, so that a step reads only the records that are new.
const MAX_REMEMBERED: usize = 256;

pub(crate) type Prepare = dyn Fn(&Value) -> Result<Prepared, String> + Send + Sync;

/// Where a run stands. This is all that Temporal is told.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Position {
    pub run: String,
    /// How many records the run has.
    pub step: usize,
    /// Unknown until a worker has looked.
    pub next: Option<Next>,
}

pub struct Activities {
    store: Store,
    prepare: Box<Prepare>,
    remembered: Mutex<IndexMap<String, (Run, Prepared)>>,
}

#[activities]
impl Activities {
    #[activity(name = "request")]
    pub async fn request(
        self: Arc<Self>,
        ctx: ActivityContext,
        at: Position,
    ) -> Result<Position, ActivityError> {
        with_heartbeat(&ctx, self.step(&ctx, at)).await
    }

    #[activity(name = "read")]
    pub async fn read(
        self: Arc<Self>,
        ctx: ActivityContext,
        at: Position,
    ) -> Result<Position, ActivityError> {
        with_heartbeat(&ctx, self.step(&ctx, at)).await
    }

    #[activity(name = "write")]
    pub async fn write(
        self: Arc<Self>,
        ctx: ActivityContext,
        at: Position,
    ) -> Result<Position, ActivityError> {
        with_heartbeat(&ctx, self.step(&ctx, at)).await
    }

    /// Finds the next step, without taking it.
    #[activity(name = "look")]
    pub async fn look(
        self: Arc<Self>,
        ctx: ActivityContext,
        at: Position,
    ) -> Result<Position, ActivityError> {
        with_heartbeat(&ctx, self.step(&ctx, Position { next: None, ..at })).await
    }

    #[activity(name = "cancel")]
    pub async fn cancel(
        self: Arc<Self>,
        ctx: ActivityContext,
        at: Position,
    ) -> Result<(), ActivityError> {
        with_heartbeat(&ctx, self.stop(&ctx, &at.run, Run::cancel)).await
    }
}

impl Activities {
    pub fn new(store: Store, prepare: Box<Prepare>) -> Self {
        Self { store, prepare, remembered: Mutex::default() }
    }

    async fn step(&self, ctx: &ActivityContext, at: Position) -> Result<Position, ActivityError> {
        let known = self.remembered.lock().shift_remove(&at.run);
        let (mut known, prepared, assignment) = match known {
            Some((run, prepared)) => (Some(run), prepared, None),
            None => {
                let setup = self.store.setup(&at.run).await.map_err(|error| failure(ctx, error))?;
                match (self.prepare)(&setup) {
                    Ok(prepared) => (None, prepared, Assignment::of(&setup)),
                    Err(why) => {
                        return self
                            .decline(ctx, at, format!("the worker cannot serve this run: {why}"))
                            .await;
                    }
                }
            }
        };
        let hold = || self.store.resume_from(&at.run, known.take(), prepared.secrets());
        let (mut run, mut journal) = match acquire_with_retry(&self.store, ctx, &at.run, hold).await
        {
            Err(changed @ haft_journal::Error::SecretChanged(_)) => {
                return self.decline(ctx, at, changed.to_string()).await;
            }
            held => held.map_err(|error| failure(ctx, error))?,
        };
        if let Some(why) = assignment
            .and_then(|assignment| assignment.difference(prepared.agent.toolbox(), run.caller()))
        {
            journal.close().await;
            return self.decline(ctx, at, why).await;
        }
        let agent = &prepared.agent;
        if matches!(at.next, Some(Next::Reads(_))) {
            let count = self.store.write_count().await.map_err(|error| failure(ctx, error))?;
            agent.toolbox().clear_cache_if_changed(count);
        }
        // If not, an earlier attempt took the step, and only its report was lost.
        if at.next == Some(agent.next(&run)) {
            let stop = prepared.drive(&mut run, &mut journal).step().await;
            if let Some(stop) = stop.filter(|stop| stop.reason == StopReason::JournalError) {
                return Err(ApplicationFailure::new(stop.detail).into());
            }
        }
        if matches!(at.next, Some(Next::Write(_))) {
            self.store.count_write().await.map_err(|error| failure(ctx, error))?;
        }
        journal.close().await;
        let at = Position { step: run.entries().len(), next: Some(agent.next(&run)), ..at };
        if !matches!(at.next, Some(Next::Stop(_))) {
            let mut remembered = self.remembered.lock();
            let excess = remembered.len().saturating_sub(MAX_REMEMBERED - 1);
            remembered.drain(..excess);
            remembered.insert(at.run.clone(), (run, prepared));
        }
        Ok(at)
    }

    async fn decline(
        &self,
        ctx: &ActivityContext,
        at: Position,
        why: String,
    ) -> Result<Position, ActivityError> {
        if ctx.info().attempt < MAX_DECLINES {
            return Err(ApplicationFailure::new(why).into());
        }
        self.stop(ctx, &at.run, |run| run.refuse(&why)).await?;
        Ok(Position { next: Some(Next::Stop(StopReason::SetupError)), ..at })
    }

    /// Stops a run that has not ended, which needs neither its tools nor its secrets.
    async fn stop(
        &self,
        ctx: &ActivityContext,
        id: &str,
        stop: impl Fn(&mut Run),
    ) -> Result<(), ActivityError> {
        self.remembered.lock().shift_remove(id);
        match acquire_with_retry(&self.store, ctx, id, || self.store.stop_with(id, &stop)).await {
            Ok(()) | Err(haft_journal::Error::Ended { .. }) => Ok(()),
            Err(error) => Err(failure(ctx, error)),
        }
    }
}

/// Ends the workflow on an error that time will not mend, once other workers have had their try.
fn failure(ctx: &ActivityContext, error: haft_journal::Error) -> ActivityError {
    use haft_journal::Error::{InvalidRun, NotFound, Unreadable};
    let why = match &error {
        _ if ctx.info().attempt < MAX_DECLINES => return error.into(),
        NotFound(id) => {
            format!("run {id} is not in the worker's journal; every machine must use the same one")
        }
        InvalidRun(_) | Unreadable(_) => error.to_string(),
        _ => return error.into(),
    };
    ApplicationFailure::non_retryable(why).into()
}

/// Waits a little for a run's holder. One that Temporal has given up on may be frozen or cut
/// off, and would hold the run for ever, so a later attempt takes it by force.
async fn acquire_with_retry<T, F>(
    store: &Store,
    ctx: &ActivityContext,
    id: &str,
    mut hold: impl FnMut() -> F,
) -> Result<T, haft_journal::Error>
where
    F: Future<Output = Result<T, haft_journal::Error>>,
{
    for tries in 1..30 {
        match hold().await {
            Err(haft_journal::Error::Busy(_)) if tries == 10 && ctx.info().attempt > 1 => {
                store.evict(id).await?
            }
            Err(haft_journal::Error::Busy(_)) => {
                tokio::time::sleep(Duration::from_millis(100)).await
            }
            outcome => return outcome,
        }
    }
    hold().await
}

/// Shows that the worker lives, and drops the work, with any running tools, if it is not wanted.
/// Nothing is stored then: the attempt may only have timed out.
async fn with_heartbeat<T>(
    ctx: &ActivityContext,
    work: impl Future<Output = Result<T, ActivityError>>,
) -> Result<T, ActivityError> {
    let beat = async || -> Infallible {
        loop {
            tokio::time::sleep(HEARTBEAT).await;
            let _ = ctx.record_heartbeat(()).await;
        }
    };
    tokio::select! {
        outcome = work => outcome,
        () = ctx.cancelled() => Err(ActivityError::cancelled()),
        never = beat() => match never {},
    }
}
