//! Submits, follows, resumes and cancels a run that workers drive.

use std::time::Duration;

use haft::{Approver, CallId, Event, Run, Secrets, SignedDecision, StopReason, json};
use haft_journal::{Decisions, Store};
use haft_manifest::{Project, Setup};
use haft_temporal::{Assignment, Pool};

use crate::{
    arguments::{Format, Temporal},
    commands::outcome::Ending,
    failure::{Exit, Failure, Result},
    report,
    signals::{Received, Signals},
    terminal::{self, Progress, TerminalApprover},
};

/// A run on which nothing happens for this long may have no worker.
const QUIET: Duration = Duration::from_secs(10);

struct Remote {
    pool: Pool,
    run: Run,
    secrets: Secrets,
}

pub async fn submit(
    store: &Store,
    temporal: Temporal,
    run: Run,
    setup: Setup,
    mut project: Project,
    format: Format,
) -> Result {
    let pool =
        Pool::connect(&temporal.address.unwrap_or_default(), &temporal.task_queue, store.clone())
            .await?;
    let secrets = setup.secrets(&mut project)?;
    setup.output()?;
    pool.submit(&run, &project.toolbox(&[])?, json!(setup), secrets.clone()).await?;
    Remote { pool, run, secrets }.follow(&setup, temporal.detach, format).await
}

pub async fn decide(
    store: &Store,
    id: &str,
    setup: &Setup,
    project: Project,
    decisions: Decisions,
) -> Result<()> {
    Remote::resume(store, id, setup, project, decisions).await.map(drop)
}

pub async fn resume(
    store: &Store,
    id: &str,
    setup: &Setup,
    project: Project,
    decisions: Decisions,
    detach: bool,
    format: Format,
) -> Result {
    Remote::resume(store, id, setup, project, decisions).await?.follow(setup, detach, format).await
}

pub async fn cancel(store: &Store, id: &str) -> Result {
    if let Some(stop) =
        store.load(id).await?.stop().filter(|stop| stop.reason != StopReason::Waiting)
    {
        return Err(Failure::failed(format!("run {id} has already stopped ({})", stop.reason)));
    }
    pool_of(store, id).await?.cancel(id).await?;
    terminal::progress(format_args!("Asked the workers to cancel run {id}.\n"));
    Ok(Exit::Done)
}

async fn pool_of(store: &Store, id: &str) -> Result<Pool> {
    let assignment = Assignment::of(&store.setup(id).await?);
    let assignment = assignment.ok_or_else(|| {
        Failure::usage(format!("run {id} is not on Temporal; interrupt the process that drives it"))
    })?;
    let address = std::env::var("TEMPORAL_ADDRESS").unwrap_or(assignment.address);
    Ok(Pool::connect(&address, &assignment.task_queue, store.clone()).await?)
}

impl Remote {
    async fn resume(
        store: &Store,
        id: &str,
        setup: &Setup,
        mut project: Project,
        decisions: Decisions,
    ) -> Result<Self> {
        let pool = pool_of(store, id).await?;
        let secrets = setup.secrets(&mut project)?;
        Ok(Self { run: pool.resume(id, decisions, secrets.clone()).await?, pool, secrets })
    }

    async fn follow(mut self, setup: &Setup, detach: bool, format: Format) -> Result {
        terminal::mask_output(self.secrets.clone());
        let id = self.run.id().to_owned();
        if detach {
            if format.json {
                terminal::print_json(report::run(&self.run))?
            } else {
                terminal::print_data(&id)?
            }
            return Ok(Exit::Done);
        }
        let mut signals = Signals::listen()?;
        let progress = Progress::new(false);
        let start = self.run.entries().len();
        let mut cancelled = false;
        let mut patient = true;
        let mut shown = start;
        let stop = loop {
            let show = |run: &Run| {
                for numbered in run.replay(shown) {
                    // The answer is printed at the end.
                    if !matches!(numbered.event, Event::Text(_)) {
                        progress.show(numbered.event);
                    }
                }
                shown = run.entries().len();
            };
            let next_stop = async {
                let stop = self.pool.follow(&mut self.run, show).await;
                (stop, if cancelled { None } else { self.ask().await })
            };
            tokio::select! {
                (stop, decision) = next_stop => match (stop?, decision) {
                    (stop, None) if cancelled && stop.reason == StopReason::Waiting => return Ok(Exit::Interrupted),
                    (stop, None) => break stop,
                    (_, Some(decision)) => self.run = self.pool.resume(&id, Decisions::new([decision]), self.secrets.clone()).await?,
                },
                signal = signals.next() => {
                    if signal == Received::Terminate || std::mem::replace(&mut cancelled, true) {
                        terminal::note(format_args!("the run is left to the workers; `haft resume {id}` follows it again"));
                        return Ok(Exit::Interrupted);
                    }
                    self.pool.cancel(&id).await?;
                }
                () = tokio::time::sleep(QUIET), if std::mem::take(&mut patient) => if shown == start {
                    terminal::note(format_args!("nothing has happened in run {id} yet; is `haft worker` running on its task queue?"));
                },
            }
        };
        Ending { run: &self.run, stop, format, prints_text: setup.output()?.is_none() }.print()
    }

    async fn ask(&self) -> Option<(CallId, SignedDecision)> {
        let pending =
            self.run.pending().next().filter(|_| {
                self.run.stop().is_some_and(|stop| stop.reason == StopReason::Waiting)
            })?;
        let decision = TerminalApprover.decide(pending, self.run.caller()).await?;
        Some((pending.call, decision.by(haft_journal::local_user())))
    }
}
