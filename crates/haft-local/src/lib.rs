//! A language model that runs inside the process, on the CPU, with its calls held to their schemas.
//!
//! ```no_run
//! let model = haft_local::Local::new("ibm-granite/granite-4.0-350m");
//! let agent = haft::Agent::builder(model).build()?;
//! # Ok::<(), haft::BuildError>(())
//! ```

mod attention;
mod config;
mod cursor;
mod dialogue;
mod error;
mod generate;
mod grammar;
mod hub;
mod job;
mod load;
mod source;
mod template;
mod transformer;
mod vocabulary;

use std::sync::Arc;

pub use error::Error;
use generate::Engine;
use haft::{
    Model, async_trait,
    model::{
        Attempt, Delta, ModelError, ModelErrorKind, ModelInfo, Observer, Price, Request, Response,
    },
};
use job::{Job, Piece};
use parking_lot::Mutex;
use source::Source;
use tokio::sync::{OnceCell, mpsc};

const DEFAULT_MAX_TOKENS: u32 = 1024;

/// A Granite, Llama or Qwen3 model, as safetensors or GGUF. It is downloaded and loaded on first use, and
/// makes one reply at a time. Decoding is greedy, so the same request gives the same reply.
pub struct Local {
    name: String,
    engine: OnceCell<Arc<Mutex<Engine>>>,
}

impl Local {
    /// `name` is a folder, a `.gguf` file, a Hugging Face repository (`OWNER/NAME`), or a file in
    /// one (`OWNER/NAME/FILE.gguf`).
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), engine: OnceCell::new() }
    }

    /// Downloads and loads the model now, so that the first request does not wait for it.
    pub async fn load(&self) -> Result<(), Error> {
        self.engine().await.map(drop)
    }

    async fn engine(&self) -> Result<Arc<Mutex<Engine>>, Error> {
        let load = async || {
            let source = Source::find(&self.name).await?;
            Ok(Arc::new(Mutex::new(tokio::task::spawn_blocking(|| load::load(source)).await??)))
        };
        self.engine.get_or_try_init(load).await.cloned()
    }

    fn info(&self) -> ModelInfo {
        let mut info = ModelInfo::of(self);
        info.price = Some(Price::new(0.0, 0.0));
        info
    }

    async fn generate(&self, request: Request, observe: Observer<'_>) -> Result<Response, Error> {
        observe(Delta::Sent(&Attempt::new(self.info(), request.clone())));
        let engine = self.engine().await?;
        let job = Job::new(&request, DEFAULT_MAX_TOKENS);
        // If this future is dropped, the channel closes, and that stops the thread.
        let (sender, mut pieces) = mpsc::unbounded_channel();
        let work = move || engine.lock().generate(&job, &sender);
        let work = tokio::task::spawn_blocking(work);
        while let Some(piece) = pieces.recv().await {
            match piece {
                Piece::Text(text) => observe(Delta::Text(&text)),
                Piece::Call(call) if request.options.stream => observe(Delta::Call(&call)),
                Piece::Call(_) => {}
            }
        }
        work.await?
    }
}

#[async_trait]
impl Model for Local {
    fn name(&self) -> &str {
        &self.name
    }

    fn provider(&self) -> &str {
        "local"
    }

    fn default_max_tokens(&self) -> Option<u32> {
        Some(DEFAULT_MAX_TOKENS)
    }

    fn models(&self) -> Vec<Arc<ModelInfo>> {
        vec![self.info().into()]
    }

    async fn respond(
        &self,
        request: Request,
        observe: Observer<'_>,
    ) -> Result<Response, ModelError> {
        self.generate(request, observe).await.map_err(|error| {
            let kind = match error {
                Error::ContextFull { .. } => ModelErrorKind::ContextFull,
                Error::Download { .. } => ModelErrorKind::Unavailable,
                _ => ModelErrorKind::InvalidRequest,
            };
            ModelError::new(kind, error.to_string())
        })
    }
}

impl std::fmt::Debug for Local {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Local").field(&self.name).finish()
    }
}
