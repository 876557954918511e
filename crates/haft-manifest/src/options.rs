//! What a manifest, and then a run, say about the model.

use std::time::Duration;

use haft::{Value, provider::Api};
use serde::{Deserialize, Serialize};

/// What a manifest says about its model.
#[derive(Clone, Default)]
pub struct ModelSettings {
    /// These two are as written, with any `${NAME}` unread, because runs store them.
    pub name: Option<String>,
    pub base_url: Option<String>,
    pub api: Option<Api>,
    pub api_key: Option<String>,
    pub headers: Vec<(String, String)>,
    pub request: serde_json::Map<String, Value>,
    pub max_tokens: Option<u32>,
    pub parallel_calls: Option<bool>,
    pub retries: Option<u32>,
    pub stall_timeout: Option<Duration>,
    pub strict: Option<bool>,
    pub server_history: bool,
}

/// What one run has in place of its manifest's settings.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct RunOptions {
    /// The model, as `PROVIDER:NAME`.
    #[serde(skip)]
    pub model: Option<String>,
    /// The server's address. It is stored, so it cannot hold a password.
    #[serde(skip)]
    pub base_url: Option<String>,
    /// Whether to ask for whole replies.
    pub no_stream: bool,
    /// The budget of each reply.
    pub max_tokens: Option<u32>,
    /// `auto`, `any`, `none` or a tool's name.
    pub tool_choice: Option<String>,
    /// The most replies with calls.
    pub max_rounds: Option<u32>,
}
