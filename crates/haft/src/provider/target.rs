//! All of a provider that shapes its requests. A run records it, to write them again.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Api, body::Encoder, workaround::Encoding};
use crate::{
    Message,
    model::{Attempt, ModelError, ModelInfo, Request},
};

#[derive(Clone, Serialize, Deserialize)]
pub struct Target {
    pub api: Api,
    pub model: String,
    /// Whose blocks this server takes back.
    pub origin: Arc<str>,
    /// Whether this is the address of the vendor that defines the dialect.
    pub at_vendor: bool,
    pub fields: Map<String, Value>,
    /// Whether the server is asked to keep the history.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub server_history: bool,
}

impl Target {
    pub fn info(&self) -> ModelInfo {
        ModelInfo::new(self.api.vendor(), &self.model, json!(self))
    }

    pub fn body(
        self: &Arc<Self>,
        request: &Request,
        encoding: Encoding,
    ) -> Result<String, ModelError> {
        let continuation = encoding.continuation.clone();
        let mut body = Encoder::new(self, request, encoding).body(request)?;
        if let Some((field, token)) = continuation {
            body = body.with_field(&field, &token);
        }
        Ok(String::from_utf8_lossy(&body.0.concat()).into_owned())
    }
}

impl Api {
    /// The body that this API takes for a request to this model.
    pub fn request_body(self, model: &str, request: &Request) -> Result<String, ModelError> {
        let own = format!("{self}@");
        let mut origins = request.messages.iter().rev().filter_map(|message| match message {
            Message::Model { reply, .. } => Some(&reply.native.as_ref()?.origin),
            Message::User(_) => None,
        });
        let target = Target {
            api: self,
            model: model.into(),
            origin: origins.find(|origin| origin.starts_with(&own)).cloned().unwrap_or_default(),
            at_vendor: true,
            fields: Map::new(),
            server_history: false,
        };
        Arc::new(target).body(request, Encoding::default())
    }
}

impl ModelInfo {
    /// The API that it speaks, if it is a [`Provider`](super::Provider).
    pub fn api(&self) -> Option<Api> {
        Api::deserialize(&self.settings["api"]).ok()
    }
}

impl Attempt {
    /// The bytes that were sent, if a [`Provider`](super::Provider) made the attempt.
    pub fn body(&self) -> Option<String> {
        let target = Arc::new(Target::deserialize(&self.model.settings).ok()?);
        let encoding = self.encoding.as_ref().map(Encoding::deserialize).transpose().ok()?;
        target.body(&self.request, encoding.unwrap_or_default()).ok()
    }
}
