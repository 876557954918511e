//! Stores many short runs, such as a server's calls, without making reads wait.

use std::{sync::Arc, time::Duration};

use haft::{
    Run, Secrets, StopReason, Value, async_trait,
    journal::{Durability, Journal, JournalError},
};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use crate::{Store, Writer};

/// Past this many runs that are not stored yet, calls wait for the database.
const BACKLOG: usize = 1024;
const BATCH: usize = 128;
/// How long a run waits for others to share its transaction.
const LINGER: Duration = Duration::from_millis(5);

/// Makes journals for runs that take one step and end.
///
/// A run that writes is stored before the write starts, like any other. One that only reads is
/// stored a few milliseconds after it ends, so a crash can lose it. One that is left waiting for
/// approval is not stored.
#[derive(Clone)]
pub struct Recorder {
    shared: Arc<Shared>,
    queue: mpsc::Sender<Job>,
}

struct Shared {
    store: Store,
    setup: Value,
    secrets: Secrets,
    /// Why some runs were lost, until somebody is told.
    failure: Mutex<Option<String>>,
}

enum Job {
    Store(Box<Run>),
    Report(oneshot::Sender<()>),
}

impl Recorder {
    /// Starts the task that stores runs. `setup` and `secrets` are as for [`Store::create`].
    pub fn new(store: Store, setup: Value, secrets: Secrets) -> Self {
        let shared = Arc::new(Shared { store, setup, secrets, failure: Mutex::default() });
        let (queue, jobs) = mpsc::channel(BACKLOG);
        tokio::spawn(shared.clone().work(jobs));
        Self { shared, queue }
    }

    /// The journal of one new run.
    pub fn journal(&self) -> impl Journal + use<> {
        Recording { recorder: self.clone(), writer: None }
    }

    /// Waits until every run that has ended is stored.
    pub async fn flush(&self) -> Result<(), JournalError> {
        let (report, done) = oneshot::channel();
        self.send(Job::Report(report)).await?;
        done.await?;
        self.shared.take_failure()
    }

    async fn send(&self, job: Job) -> Result<(), JournalError> {
        self.queue.send(job).await.map_err(|_| "the journal has closed".into())
    }
}

impl Shared {
    async fn work(self: Arc<Self>, mut queue: mpsc::Receiver<Job>) {
        while let Some(first) = queue.recv().await {
            if queue.len() < BATCH {
                tokio::time::sleep(LINGER).await;
            }
            let more = std::iter::from_fn(|| queue.try_recv().ok());
            let mut runs = Vec::new();
            let mut reports = Vec::new();
            for job in std::iter::once(first).chain(more).take(BATCH) {
                match job {
                    Job::Store(run) => runs.push(*run),
                    Job::Report(report) => reports.push(report),
                }
            }
            if !runs.is_empty()
                && let Err(error) =
                    self.store.archive(&runs, &self.setup, self.secrets.clone()).await
            {
                let failure = format!("{} earlier calls could not be stored: {error}", runs.len());
                *self.failure.lock() = Some(failure);
            }
            for report in reports {
                let _ = report.send(());
            }
        }
    }

    fn take_failure(&self) -> Result<(), JournalError> {
        let failure = self.failure.lock().take();
        failure.map_or(Ok(()), |failure| Err(failure.into()))
    }
}

struct Recording {
    recorder: Recorder,
    writer: Option<Writer>,
}

#[async_trait]
impl Journal for Recording {
    async fn save(&mut self, run: &Run, durability: Durability) -> Result<(), JournalError> {
        let shared = &self.recorder.shared;
        if let Some(writer) = &mut self.writer {
            writer.save(run, durability).await?;
            if let Some(writer) = self.writer.take_if(|_| run.stop().is_some()) {
                writer.close().await;
            }
            return Ok(());
        }
        if durability == Durability::PowerLoss {
            let Shared { store, setup, secrets, .. } = &**shared;
            self.writer =
                Some(store.create_to_survive(durability, run, setup, secrets.clone()).await?);
        } else if run.stop().is_some_and(|stop| stop.reason != StopReason::Waiting) {
            self.recorder.send(Job::Store(run.clone().into())).await?;
        } else {
            shared.take_failure()?;
        }
        Ok(())
    }

    fn save_in_background(&mut self, run: &Run) {
        if let Some(writer) = &mut self.writer {
            writer.save_in_background(run);
        }
    }
}
