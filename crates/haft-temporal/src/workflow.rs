//! Schedules a run's steps. It decides nothing: each step says which one follows.

use std::time::Duration;

use haft::{Next, StopReason};
use temporalio_client::WorkflowHistory;
use temporalio_common::RetryPolicy;
use temporalio_macros::{workflow, workflow_methods};
use temporalio_sdk::{
    ActivityCancellationType, ActivityOptions, SyncWorkflowContext, WorkflowCancellationToken,
    WorkflowContext, WorkflowResult,
    workflow_replayer::{WorkflowReplayer, WorkflowReplayerOptions},
};

use crate::{
    Error,
    activities::{Activities, Position},
};

/// A worker that is silent for this long is lost.
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(5);
/// Tools and requests have deadlines of their own.
const LONGEST_STEP: Duration = Duration::from_secs(7 * 24 * 60 * 60);
/// Far below the server's limits, so that replay after a lost worker is quick too.
const MAX_EVENTS: u32 = 1000;

#[workflow]
#[derive(Default)]
pub struct HaftRun {
    /// Whether the journal may have changed behind the workflow's back.
    woken: bool,
}

#[workflow_methods]
impl HaftRun {
    #[run]
    pub async fn run(
        ctx: &mut WorkflowContext<Self>,
        mut at: Position,
    ) -> WorkflowResult<StopReason> {
        while !ctx.cancellation_token().is_cancelled() {
            match at.next {
                Some(Next::Stop(_)) if ctx.state(|run| run.woken) => at.next = None,
                Some(Next::Stop(StopReason::Waiting)) => {
                    let _ = ctx.wait_condition(|run| run.woken).await;
                    continue;
                }
                Some(Next::Stop(reason)) => return Ok(reason),
                _ => {}
            }
            if ctx.history_length() > MAX_EVENTS || ctx.continue_as_new_suggested() {
                ctx.continue_as_new(at.clone(), Default::default())?;
            }
            ctx.state_mut(|run| run.woken = false);
            let input = at.clone();
            let options = options(ctx.cancellation_token());
            let outcome = match at.next {
                Some(Next::Request) => {
                    ctx.execute_activity(Activities::request, input, options).await
                }
                Some(Next::Reads(_)) => {
                    ctx.execute_activity(Activities::read, input, options).await
                }
                Some(Next::Write(_)) => {
                    ctx.execute_activity(Activities::write, input, options).await
                }
                _ => ctx.execute_activity(Activities::look, input, options).await,
            };
            if !ctx.cancellation_token().is_cancelled() {
                at = outcome?;
            }
        }
        ctx.execute_activity(Activities::cancel, at, options(WorkflowCancellationToken::new()))
            .await?;
        Ok(StopReason::Cancelled)
    }

    /// Says that a person has decided, or resumed the run. What they said is in the journal.
    #[signal]
    pub fn wake(&mut self, _ctx: &mut SyncWorkflowContext<Self>, _: ()) {
        self.woken = true;
    }
}

/// Even a write's activity is retried. The journal keeps the tool from running again: the
/// second attempt finds the intent, and records that the outcome is unknown.
fn options(cancellation: WorkflowCancellationToken) -> ActivityOptions {
    let retry = RetryPolicy::builder()
        .initial_interval(Duration::from_millis(100))
        .backoff_coefficient(1.5)
        .maximum_interval(Duration::from_secs(3));
    ActivityOptions::with_start_to_close_timeout(LONGEST_STEP)
        .heartbeat_timeout(HEARTBEAT_TIMEOUT)
        .retry_policy(retry.build())
        .cancellation_type(ActivityCancellationType::WaitCancellationCompleted)
        .cancellation_token(cancellation)
        .build()
}

/// Checks that this release can take up a workflow, given its [history](crate::Pool::history).
pub async fn replay(history: &[u8]) -> Result<(), Error> {
    let options =
        WorkflowReplayerOptions::new().register_workflow::<HaftRun>().map_err(Error::temporal)?;
    let replayer = WorkflowReplayer::new(options.build()).map_err(Error::temporal)?;
    let history = WorkflowHistory::from_json(history).map_err(Error::temporal)?;
    replayer.replay_workflow(history).await.map_err(Error::temporal)
}
