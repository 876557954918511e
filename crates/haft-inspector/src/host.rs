//! What only the application knows about its runs.

use std::pin::Pin;

use haft::{CancellationToken, async_trait};
use haft_journal::Decisions;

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
        decisions: Decisions,
        cancellation: CancellationToken,
    ) -> Result<Work, String>;
}
