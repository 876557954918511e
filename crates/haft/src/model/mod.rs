//! What the loop needs from a language model. Implement [`Model`] to add one, or to wrap one.

mod error;
mod fallback;
mod history;
mod offer;
mod price;
mod request;
mod response;
mod scripted;
pub(crate) mod size;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
pub use error::{ModelError, ModelErrorKind};
pub use fallback::Fallback;
pub use history::History;
pub(crate) use history::Transcript;
pub use offer::Offer;
pub use price::Price;
pub use request::{Request, RequestOptions, ToolChoice};
pub use response::{Finish, Response, Usage};
pub use scripted::{Scripted, SeenRequest};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::ToolCall;

/// A language model. It only replies: Haft checks the reply and runs the tools.
///
/// A wrapper may change the request, and may ask any models any number of times. It passes
/// `observe` on, and the run then records what each was really sent.
#[async_trait]
pub trait Model: Send + Sync + 'static {
    /// The model's name, for traces.
    fn name(&self) -> &str;

    /// Who serves it, for traces.
    fn provider(&self) -> &str {
        "custom"
    }

    /// The budget of a reply when the user has set none.
    fn default_max_tokens(&self) -> Option<u32> {
        None
    }

    /// Each model that it may ask, so that an agent can check their prices.
    fn models(&self) -> Vec<Arc<ModelInfo>> {
        vec![ModelInfo::of(self).into()]
    }

    /// Makes one reply. The future is dropped if the run is cancelled.
    async fn respond(
        &self,
        request: Request,
        observe: Observer<'_>,
    ) -> Result<Response, ModelError>;
}

#[async_trait]
impl<M: Model + ?Sized> Model for Arc<M> {
    fn name(&self) -> &str {
        M::name(self)
    }

    fn provider(&self) -> &str {
        M::provider(self)
    }

    fn default_max_tokens(&self) -> Option<u32> {
        M::default_max_tokens(self)
    }

    fn models(&self) -> Vec<Arc<ModelInfo>> {
        M::models(self)
    }

    async fn respond(
        &self,
        request: Request,
        observe: Observer<'_>,
    ) -> Result<Response, ModelError> {
        M::respond(self, request, observe).await
    }
}

/// Takes a model's reports while it makes a reply. No model has to make any.
pub type Observer<'a> = &'a (dyn Fn(Delta<'_>) + Sync);

/// A report about a reply that is still being made.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Delta<'a> {
    /// A request is sent. Unless it continues the reply, all that came before is void.
    Sent(&'a Attempt),
    /// More text.
    Text(&'a str),
    /// More thinking.
    Thinking(&'a str),
    /// The next call is whole, and may start if it only reads.
    Call(&'a Arc<ToolCall>),
    /// The latest attempt has failed.
    Failed {
        /// What went wrong, and what it cost.
        error: &'a ModelError,
        /// How long until the next attempt, if this model will make one.
        retry_in: Option<Duration>,
    },
}

/// One sending of a request to one model.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Attempt {
    /// Who is asked.
    pub model: Arc<ModelInfo>,
    /// What it is asked.
    pub request: Request,
    /// Whatever else it takes to write the same bytes again, in the model's own terms.
    pub encoding: Option<Value>,
    /// Whether it asks for the rest of the reply that has begun.
    pub continues: bool,
}

impl Attempt {
    /// A plain attempt at a request.
    pub fn new(model: impl Into<Arc<ModelInfo>>, request: Request) -> Self {
        Self { model: model.into(), request, encoding: None, continues: false }
    }
}

/// A model as a run records it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ModelInfo {
    /// See [`Model::provider`].
    pub provider: String,
    /// See [`Model::name`].
    pub name: String,
    /// The settings that shape its requests. They are stored, so they hold no key.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub settings: Value,
    /// Its price, where that is not the table's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub price: Option<Price>,
    /// Its context window in tokens, where that is not the table's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<u64>,
}

impl ModelInfo {
    /// A model's provider and name, with no settings.
    pub fn of(model: &(impl Model + ?Sized)) -> Self {
        Self::new(model.provider(), model.name(), Value::Null)
    }

    pub(crate) fn new(provider: &str, name: &str, settings: Value) -> Self {
        Self { provider: provider.into(), name: name.into(), settings, price: None, window: None }
    }

    /// As a manifest names it, such as `openai-chat:big`.
    pub fn id(&self) -> String {
        format!("{}:{}", self.settings["api"].as_str().unwrap_or(&self.provider), self.name)
    }
}
