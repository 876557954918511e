//! The signal that ends a run's work early.

use tokio_util::sync::CancellationToken;

/// Fires when a run is cancelled or out of time. Without a token it never does, and is free.
#[derive(Clone, Copy, Default)]
pub(crate) struct Halt<'a>(pub Option<&'a CancellationToken>);

impl Halt<'_> {
    pub fn has_fired(self) -> bool {
        self.0.is_some_and(CancellationToken::is_cancelled)
    }

    pub async fn fired(self) {
        match self.0 {
            Some(token) => token.cancelled().await,
            None => std::future::pending().await,
        }
    }

    /// The output of `work`, or `None` if the signal comes first.
    pub async fn unless_fired<T>(self, work: impl Future<Output = T> + Unpin) -> Option<T> {
        tokio::select! {
            biased;
            () = self.fired() => None,
            output = work => Some(output),
        }
    }
}
