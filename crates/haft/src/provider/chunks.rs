//! Reads a reply's chunks, many at a time where they come faster than they are taken.

use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use parking_lot::Mutex;
use reqwest::Response;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

/// How far the reader may run ahead of the decoder, in bytes.
const MAX_AHEAD: usize = 64 << 10;

pub enum Chunks {
    Direct(Response),
    /// The HTTP client hands over one chunk for each wake-up, and waking a whole run costs more
    /// than decoding an event. So a small task takes them, and the run collects several.
    Pumped {
        buffer: Arc<Buffer>,
        /// Gone once it has ended.
        pump: Option<AbortOnDropHandle<reqwest::Result<()>>>,
        failure: Option<reqwest::Error>,
    },
}

#[derive(Default)]
pub struct Buffer {
    bytes: Mutex<BytesMut>,
    filled: Notify,
    emptied: Notify,
}

impl Buffer {
    async fn fill(&self, mut response: Response) -> reqwest::Result<()> {
        while let Some(chunk) = response.chunk().await? {
            let length = {
                let mut bytes = self.bytes.lock();
                bytes.extend_from_slice(&chunk);
                bytes.len()
            };
            if length == chunk.len() {
                self.filled.notify_one();
            }
            while length > MAX_AHEAD && !self.bytes.lock().is_empty() {
                self.emptied.notified().await;
            }
        }
        Ok(())
    }

    fn take(&self) -> Option<Bytes> {
        let bytes = self.bytes.lock().split();
        if bytes.len() > MAX_AHEAD {
            self.emptied.notify_one();
        }
        (!bytes.is_empty()).then(|| bytes.freeze())
    }
}

impl Chunks {
    pub fn new(response: Response, is_stream: bool) -> Self {
        if !is_stream {
            return Self::Direct(response);
        }
        let buffer = Arc::new(Buffer::default());
        let shared = buffer.clone();
        let pump = tokio::spawn(async move { shared.fill(response).await });
        Self::Pumped { buffer, pump: Some(AbortOnDropHandle::new(pump)), failure: None }
    }

    /// All that has come since the last time, or `None` at the end of the reply.
    pub async fn next(&mut self) -> reqwest::Result<Option<Bytes>> {
        let (buffer, pump, failure) = match self {
            Self::Direct(response) => return response.chunk().await,
            Self::Pumped { buffer, pump, failure } => (buffer, pump, failure),
        };
        tokio::task::yield_now().await;
        loop {
            if let Some(bytes) = buffer.take() {
                return Ok(Some(bytes));
            }
            let Some(running) = pump else { return failure.take().map_or(Ok(None), Err) };
            tokio::select! {
                biased;
                () = buffer.filled.notified() => {}
                // If the task was lost, the decoder finds that the reply ended early.
                ended = running => {
                    *failure = ended.ok().and_then(Result::err);
                    *pump = None;
                }
            }
        }
    }
}
