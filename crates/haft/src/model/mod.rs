//! What the loop needs from a language model. Implement [`Model`] to add one.

mod error;
mod offer;
mod response;
mod scripted;

use std::{any::Any, fmt, sync::Arc, time::Duration};

use async_trait::async_trait;
pub use error::{ModelError, ModelErrorKind};
pub use offer::Offer;
pub use response::{Finish, Response, Usage};
pub use scripted::{Scripted, SeenRequest};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Message, ToolCall};

/// A language model. It only replies: Haft checks the reply and runs the tools.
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

    /// Makes one reply. The future is dropped if the run is cancelled.
    async fn respond(&self, request: Request<'_>) -> Result<Response, ModelError>;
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

    async fn respond(&self, request: Request<'_>) -> Result<Response, ModelError> {
        M::respond(self, request).await
    }
}

/// Everything that one reply depends on.
#[non_exhaustive]
pub struct Request<'a> {
    /// The system prompt.
    pub system: Option<&'a Arc<str>>,
    /// The history. Within one run it only grows.
    pub messages: &'a [Message],
    /// The tools on offer.
    pub tools: &'a Arc<Offer>,
    /// Whether the model may, must or must not call one.
    pub tool_choice: &'a ToolChoice,
    /// Whether one reply may hold several calls.
    pub parallel_calls: bool,
    /// The most tokens that the reply may have.
    pub max_tokens: Option<u32>,
    /// A JSON Schema that the reply's text must fit.
    pub format: Option<&'a Value>,
    /// Whether to report the reply while it is being made.
    pub stream: bool,
    /// Whatever the model wants to keep between the requests of this run.
    pub memo: &'a mut Memo,
    /// Takes the reply's pieces as they come.
    pub progress: &'a (dyn Fn(Delta<'_>) + Sync),
}

/// A piece of a reply that is still being made.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Delta<'a> {
    /// More text.
    Text(&'a str),
    /// More thinking.
    Thinking(&'a str),
    /// The next call is whole. The [`Response`] should hold this same `Arc`.
    Call(&'a Arc<ToolCall>),
    /// Everything so far is void, and the reply will start again.
    Restart {
        /// What went wrong.
        reason: &'a str,
        /// How long until the next attempt.
        wait: Duration,
    },
}

/// Whether the model may, must or must not call a tool.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolChoice {
    /// The model decides.
    #[default]
    Auto,
    /// It must call some tool.
    Any,
    /// It must not call any.
    None,
    /// It must call this one.
    Tool(String),
}

impl ToolChoice {
    /// Whether the model must call a tool.
    pub fn is_forced(&self) -> bool {
        matches!(self, Self::Any | Self::Tool(_))
    }

    /// Whether the model may call this tool.
    pub fn permits(&self, name: &str) -> bool {
        match self {
            Self::Auto | Self::Any => true,
            Self::None => false,
            Self::Tool(chosen) => chosen == name,
        }
    }

    /// The choice in words, for a model that did not obey it or cannot be made to.
    pub(crate) fn instruction(&self) -> String {
        match self {
            Self::Auto | Self::Any => "Call one of your tools now. Do not answer in text.".into(),
            Self::None => "Answer in text now. Do not call a tool.".into(),
            Self::Tool(name) => format!("Call the tool `{name}` now. Do not answer in text."),
        }
    }
}

/// A model's scratch space for one run, such as the history already encoded. It is never stored
/// or cloned, so the model must be able to do without it.
#[derive(Default)]
pub struct Memo(Option<Box<dyn Any + Send + Sync>>);

impl Memo {
    /// Takes the value out, if it has this type.
    pub fn take<T: Any>(&mut self) -> Option<Box<T>> {
        self.0.take()?.downcast().ok()
    }

    /// Keeps a value for the next request.
    pub fn put<T: Any + Send + Sync>(&mut self, value: Box<T>) {
        self.0 = Some(value);
    }
}

impl Clone for Memo {
    fn clone(&self) -> Self {
        Self(None)
    }
}

impl fmt::Debug for Memo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Memo")
    }
}
