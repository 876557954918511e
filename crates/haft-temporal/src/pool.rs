//! Submitting, following, resuming and cancelling runs.

use std::time::Duration;

use haft::{Next, Run, Secrets, Stop, Toolbox, Value};
use haft_journal::{Decisions, Store};
use temporalio_client::{
    Client, ClientOptions, Connection, ConnectionOptions, WorkflowHandle, WorkflowStartOptions,
    errors::WorkflowGetResultError,
};
use temporalio_common::envconfig::load_client_config_profile;

use crate::{Assignment, Error, activities::Position, workflow::HaftRun};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A workflow task does almost nothing, so one that takes this long went to a lost worker.
const WORKFLOW_TASK_TIMEOUT: Duration = Duration::from_secs(5);
/// How often a follower reads the journal.
const POLL: Duration = Duration::from_millis(50);

/// A task queue of a Temporal server, and the journal that its workers share. Clones are cheap.
#[derive(Clone)]
pub struct Pool {
    pub(crate) client: Client,
    pub(crate) task_queue: String,
    pub(crate) store: Store,
    address: String,
}

impl Pool {
    /// Connects to `HOST:PORT`. The namespace, TLS and API key come from Temporal's standard
    /// `TEMPORAL_*` variables and `temporal.toml`.
    pub async fn connect(address: &str, task_queue: &str, store: Store) -> Result<Self, Error> {
        let mut profile =
            load_client_config_profile(Default::default(), None).map_err(Error::temporal)?;
        profile.address = Some(address.into());
        let namespace = profile.namespace.clone().unwrap_or("default".into());
        let mut options = ConnectionOptions::try_from(profile).map_err(Error::temporal)?;
        options.connect_timeout = Some(CONNECT_TIMEOUT);
        let unreachable = |error| {
            Error::Temporal(format!(
                "cannot connect to {address}: {}",
                haft::text::with_causes(&error)
            ))
        };
        let connection = Connection::connect(options).await.map_err(unreachable)?;
        let client = Client::new(connection, ClientOptions::new(namespace).build())
            .map_err(Error::temporal)?;
        Ok(Self { client, task_queue: task_queue.into(), store, address: address.into() })
    }

    /// Stores a new run, and has the workers drive it. Only a worker with the same tools will.
    /// `setup` and `secrets` are as for [`Store::create`].
    pub async fn submit(
        &self,
        run: &Run,
        toolbox: &Toolbox,
        setup: Value,
        secrets: Secrets,
    ) -> Result<(), Error> {
        let setup =
            Assignment::new(&self.address, &self.task_queue, toolbox, run.caller()).added_to(setup);
        self.store.create(run, &setup, secrets).await?.close().await;
        self.wake(run, Some(Next::Request)).await
    }

    /// Stores any decisions about waiting calls, and has a stopped run go on. Returns the run
    /// as it then is.
    pub async fn resume(
        &self,
        id: &str,
        decisions: Decisions,
        secrets: Secrets,
    ) -> Result<Run, Error> {
        let only_resumes = decisions.is_empty();
        let (run, journal) = match self.store.decide(id, secrets, decisions).await {
            // A worker is on it.
            Err(haft_journal::Error::Busy(_)) if only_resumes => {
                return Ok(self.store.load(id).await?);
            }
            held => held?,
        };
        journal.close().await;
        if run.stop().is_none() {
            self.wake(&run, None).await?;
        }
        Ok(run)
    }

    /// Asks for a run to be cancelled. That reaches running tools within a few seconds.
    pub async fn cancel(&self, id: &str) -> Result<(), Error> {
        self.handle(id).cancel(Default::default()).await.map_err(Error::temporal)
    }

    /// Keeps `run` up to date until it stops, and calls `watch` after each change. The run goes
    /// on if this is dropped.
    pub async fn follow(&self, run: &mut Run, mut watch: impl FnMut(&Run)) -> Result<Stop, Error> {
        let handle = self.handle(run.id());
        let failure = async {
            loop {
                match handle.get_result(Default::default()).await {
                    Ok(_) | Err(WorkflowGetResultError::Rpc(_)) => {
                        tokio::time::sleep(Duration::from_secs(1)).await
                    }
                    Err(error) => return Error::temporal(error),
                }
            }
        };
        let mut failure = std::pin::pin!(failure);
        loop {
            if let Some(stop) = run.stop() {
                return Ok(stop.clone());
            }
            if let Ok(error) = tokio::time::timeout(POLL, &mut failure).await {
                return Err(error);
            }
            if self.store.catch_up(run).await? {
                watch(run);
            }
        }
    }

    /// The history of the run's latest workflow, as JSON for [`replay`](crate::replay).
    pub async fn history(&self, id: &str) -> Result<Vec<u8>, Error> {
        self.handle(id).fetch_history(Default::default()).to_json().await.map_err(Error::temporal)
    }

    /// Signals the run's workflow, which is started if there is none.
    async fn wake(&self, run: &Run, next: Option<Next>) -> Result<(), Error> {
        let at = Position { run: run.id().into(), step: run.entries().len(), next };
        let options = WorkflowStartOptions::new(&self.task_queue, workflow_id(run.id()))
            .task_timeout(WORKFLOW_TASK_TIMEOUT)
            .build();
        let started =
            self.client.signal_with_start_workflow(HaftRun::run, at, HaftRun::wake, (), options);
        started.await.map(drop).map_err(Error::temporal)
    }

    fn handle(&self, id: &str) -> WorkflowHandle<Client, HaftRun> {
        self.client.get_workflow_handle(workflow_id(id))
    }
}

fn workflow_id(run: &str) -> String {
    format!("haft-{run}")
}
