//! What a model is asked.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{History, Offer};

/// Everything that one reply depends on. A clone shares it all, and any part can be replaced.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Request {
    /// The system prompt.
    pub system: Option<Arc<str>>,
    /// The conversation so far.
    pub messages: History,
    /// The tools on offer.
    pub tools: Arc<Offer>,
    /// How the model should reply.
    pub options: RequestOptions,
}

impl Request {
    /// A request with no system prompt and no tools.
    pub fn new(messages: impl Into<History>) -> Self {
        Self { messages: messages.into(), ..Self::default() }
    }
}

/// The settings of a request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct RequestOptions {
    /// Whether the model may, must or must not call a tool.
    pub tool_choice: ToolChoice,
    /// Whether one reply may hold several calls.
    pub parallel_calls: bool,
    /// The most tokens that the reply may have.
    pub max_tokens: Option<u32>,
    /// A JSON Schema that the reply's text must fit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub format: Option<Arc<Value>>,
    /// Whether to report the reply while it is being made.
    pub stream: bool,
}

impl Default for RequestOptions {
    fn default() -> Self {
        Self {
            tool_choice: ToolChoice::Auto,
            parallel_calls: true,
            max_tokens: None,
            format: None,
            stream: false,
        }
    }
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
