//! Serves a pool's runs.

use std::{pin::pin, time::Duration};

use haft::{Agent, CancellationToken, Value};
use haft_journal::Prepared;
use temporalio_sdk::{
    Runtime, WorkerOptions,
    runtime::{
        PollerBehavior,
        worker_tuner::{FixedSizeSlotSupplier, TunerHolder},
    },
};

use crate::{
    Error, Pool,
    activities::{Activities, HEARTBEAT, Prepare},
    workflow::HaftRun,
};

const DEFAULT_SLOTS: usize = 16;
const WORKFLOW_SLOTS: usize = 100;
/// How long the server waits for the worker that has a workflow in memory, which may be gone.
const STICKY_TIMEOUT: Duration = Duration::from_secs(2);

/// Takes the steps of a pool's runs. Start any number, on any machines.
#[must_use]
pub struct Worker {
    pool: Pool,
    prepare: Box<Prepare>,
    slots: usize,
}

impl Worker {
    /// Serves every run with one agent. A worker has nobody to ask, so give it no approver.
    pub fn new(pool: Pool, agent: Agent) -> Self {
        let prepared = Prepared { agent, output: None };
        Self::preparing(pool, move |_| Ok(prepared.clone()))
    }

    /// Chooses for each run by the setup that it was submitted with. An error refuses the run.
    pub fn preparing(
        pool: Pool,
        prepare: impl Fn(&Value) -> Result<Prepared, String> + Send + Sync + 'static,
    ) -> Self {
        Self { pool, prepare: Box::new(prepare), slots: DEFAULT_SLOTS }
    }

    /// How many steps it takes at once, each with a connection to the journal. The default is 16.
    pub fn slots(self, slots: usize) -> Self {
        Self { slots: slots.max(1), ..self }
    }

    /// Works until `shutdown` fires, and then finishes the steps that it has begun.
    pub async fn run(self, shutdown: CancellationToken) -> Result<(), Error> {
        let Self { pool: Pool { client, task_queue, store, .. }, prepare, slots } = self;
        let tuner = TunerHolder::builder()
            .activity_task_slot_supplier(FixedSizeSlotSupplier::new(slots))
            .workflow_task_slot_supplier(FixedSizeSlotSupplier::new(WORKFLOW_SLOTS))
            .local_activity_task_slot_supplier(FixedSizeSlotSupplier::new(1))
            .nexus_task_slot_supplier(FixedSizeSlotSupplier::new(1));
        let options = WorkerOptions::new(task_queue)
            .register_workflow::<HaftRun>()
            .map_err(Error::temporal)?
            .register_activities(Activities::new(store, prepare))
            .tuner(tuner.build())
            // Each open poll of a machine that has vanished swallows a task, until that times out.
            .activity_task_poller_behavior(PollerBehavior::SimpleMaximum(1))
            .workflow_task_poller_behavior(PollerBehavior::SimpleMaximum(2))
            .sticky_queue_schedule_to_start_timeout(STICKY_TIMEOUT)
            // Cancellation comes back with a heartbeat.
            .max_heartbeat_throttle_interval(HEARTBEAT);
        let runtime = Runtime::from_current_tokio(Default::default()).map_err(Error::temporal)?;
        let mut worker = temporalio_sdk::Worker::new(&runtime, client, options.build())
            .map_err(Error::temporal)?;
        let begin_shutdown = worker.shutdown_handle();
        let mut working = pin!(worker.run());
        if let Some(outcome) = shutdown.run_until_cancelled(&mut working).await {
            return outcome.map_err(Error::temporal);
        }
        begin_shutdown();
        working.await.map_err(Error::temporal)
    }
}
