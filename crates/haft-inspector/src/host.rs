//! What only the application knows about its runs.

use std::pin::Pin;

use haft::{CallId, CancellationToken, Decision, Run, async_trait};

/// The driving of a run, until it stops.
pub type Work = Pin<Box<dyn Future<Output = ()> + Send>>;

/// The application whose runs are shown. Its errors are shown to the person as they are.
#[async_trait]
pub trait Host: Send + Sync + 'static {
    /// Stores a decision about a waiting call, and returns what it takes to go on. That should
    /// end when `cancellation` fires.
    async fn decide(
        &self,
        run: &str,
        verdict: Verdict,
        cancellation: CancellationToken,
    ) -> Result<Work, String>;
}

/// What a person decided about a waiting call.
#[derive(Clone, Debug)]
pub struct Verdict {
    pub(crate) call: CallId,
    pub(crate) decision: Decision,
    /// How many records the run had when the person saw the question.
    pub(crate) seen: usize,
}

impl Verdict {
    /// The decision, unless the run has changed since the question was shown. Hold the run first.
    pub fn about(self, run: &Run) -> Result<(CallId, Decision), String> {
        match run.entries().len() == self.seen {
            true => Ok((self.call, self.decision)),
            false => Err("The run has moved on since this was shown. Look again.".into()),
        }
    }
}
