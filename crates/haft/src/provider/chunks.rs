//! Reads a reply's chunks, many at a time where they come faster than they are taken.

use bytes::Bytes;
use reqwest::Response;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

/// How far the reader may run ahead of the decoder, in chunks.
const BATCH: usize = 256;

pub enum Chunks {
    Direct(Response),
    /// The HTTP client hands over one chunk for each wake-up, and waking a whole run costs more
    /// than decoding an event. So a small task takes them, and the run collects several.
    Pumped {
        chunks: mpsc::Receiver<Bytes>,
        pump: AbortOnDropHandle<reqwest::Result<()>>,
    },
}

impl Chunks {
    pub fn new(mut response: Response, is_stream: bool) -> Self {
        if !is_stream {
            return Self::Direct(response);
        }
        let (sender, chunks) = mpsc::channel(BATCH);
        let pump = tokio::spawn(async move {
            while let Some(chunk) = response.chunk().await?
                && sender.send(chunk).await.is_ok()
            {}
            Ok(())
        });
        Self::Pumped { chunks, pump: AbortOnDropHandle::new(pump) }
    }

    /// Adds the next chunks to `batch`, or none at the end of the reply.
    pub async fn next(&mut self, batch: &mut Vec<Bytes>) -> reqwest::Result<()> {
        match self {
            Self::Direct(response) => batch.extend(response.chunk().await?),
            Self::Pumped { chunks, pump } => {
                tokio::task::yield_now().await;
                if chunks.recv_many(batch, BATCH).await == 0 {
                    // If the task was lost, the decoder finds that the reply ended early.
                    return pump.await.unwrap_or(Ok(()));
                }
            }
        }
        Ok(())
    }
}
