//! Builds request bodies. The tools are encoded once for all runs, and each message once for
//! its run, so that a request costs the same however long the history is.

use std::{
    convert::Infallible,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use http_body::{Frame, SizeHint};
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{
    Config,
    dialect::{Exchange, Settings},
    json::{self, Json},
    tools::{EncodedTools, WireFormat},
    workaround::{Refused, Workarounds},
};
use crate::{
    Content, Message, ToolChoice, ToolResult,
    model::{ModelError, ModelErrorKind, Offer, Request},
    schema::walk,
};

const HISTORY_END: &str = "]}";

/// A request's body: its settings, the shared tools, and the history.
#[derive(Clone, PartialEq)]
pub struct Body(pub [Bytes; 3]);

/// What one run has encoded. It stays valid while the provider, tools and system prompt do.
pub struct Encoder {
    config: Arc<Config>,
    offer: Arc<Offer>,
    system: Option<Arc<str>>,
    pub workarounds: Workarounds,
    pub refused: Refused,
    pub tools: Arc<EncodedTools>,
    /// See [`Native::prefix`](crate::Native::prefix).
    pub prefix: u32,
    head: Option<(RequestOptions, Bytes)>,
    /// From the end of the tools to the end of the body.
    history: Bytes,
    messages_encoded: usize,
}

/// The settings that may differ from one request of a run to the next.
#[derive(PartialEq)]
struct RequestOptions {
    tool_choice: ToolChoice,
    parallel_calls: bool,
    max_tokens: Option<u32>,
    stream: bool,
    format: Option<Value>,
}

impl Encoder {
    pub fn new(
        config: &Arc<Config>,
        request: &Request,
        workarounds: Workarounds,
        refused: Refused,
    ) -> Self {
        let key = workarounds.bits() << 8 | config.api as u64;
        let encode = || EncodedTools::new(request.tools.definitions(), config.api, workarounds);
        let tools = request.tools.prepared(key, encode);
        let system = request.system.map_or("", |system| system);
        Self {
            config: config.clone(),
            offer: request.tools.clone(),
            system: request.system.cloned(),
            workarounds,
            refused,
            prefix: xxh3_64_with_seed(system.as_bytes(), tools.hash) as u32,
            tools,
            head: None,
            history: Bytes::new(),
            messages_encoded: 0,
        }
    }

    pub fn suits(&self, config: &Arc<Config>, request: &Request, workarounds: Workarounds) -> bool {
        Arc::ptr_eq(&self.config, config)
            && Arc::ptr_eq(&self.offer, request.tools)
            && self.system.as_ref() == request.system
            && self.workarounds == workarounds
            && self.messages_encoded <= request.messages.len()
    }

    pub fn body(&mut self, request: &Request) -> Result<Body, ModelError> {
        let options = RequestOptions {
            tool_choice: request.tool_choice.clone(),
            parallel_calls: request.parallel_calls,
            max_tokens: request.max_tokens,
            stream: request.stream,
            format: request.format.cloned(),
        };
        let head = match self.head.take() {
            Some((same, head)) if same == options => head,
            _ => self.encode_head(&options)?,
        };
        self.head = Some((options, head.clone()));
        self.append(request.messages);
        Ok(Body([head, self.tools.items.clone(), self.history.clone()]))
    }

    fn providers_own_tools(&self) -> &[Value] {
        self.config.fields.get("tools").map_or(&[], walk::list)
    }

    fn has_tools(&self) -> bool {
        !self.tools.items.is_empty() || !self.providers_own_tools().is_empty()
    }

    fn encode_head(&self, options: &RequestOptions) -> Result<Bytes, ModelError> {
        let Config { api, model, fields, .. } = &*self.config;
        let unfit = || {
            ModelError::new(
                ModelErrorKind::FormatUnsupported,
                "the output schema does not fit the provider's rules for a format",
            )
        };
        let format = options.format.as_ref().map(|schema| {
            WireFormat::new(schema, api.rules(), self.tools.budget).ok_or_else(unfit)
        });
        let tool_choice = match &options.tool_choice {
            ToolChoice::Tool(name) => {
                ToolChoice::Tool(super::tools::wire_name(name, api.rules()).into())
            }
            other => other.clone(),
        };
        let mut settings = api.dialect().settings(&Settings {
            model,
            system: self.system.as_deref(),
            tool_choice: (!self.tools.items.is_empty()).then_some(&tool_choice),
            parallel_calls: options.parallel_calls,
            max_tokens: options.max_tokens,
            stream: options.stream,
            format: format.transpose()?,
            has_own_tools: !self.providers_own_tools().is_empty(),
            at_vendor: self.config.at_vendor,
            workarounds: self.workarounds,
        });
        json::merge(&mut settings, fields);

        let mut head = Json(Vec::with_capacity(256));
        head.raw("{");
        let reserved = ["tools", api.dialect().history_key()];
        for (key, value) in settings.iter().filter(|(key, _)| !reserved.contains(&key.as_str())) {
            head.next("").value(key).raw(":").value(value);
        }
        head.next(if self.has_tools() { r#""tools":["# } else { "" });
        Ok(head.0.into())
    }

    fn append(&mut self, messages: &[Message]) {
        let dialect = self.config.api.dialect();
        // The last request has been sent, so this takes the buffer back without a copy.
        let mut out = Json(std::mem::take(&mut self.history).into());
        if out.0.is_empty() {
            self.begin_history(&mut out);
        } else {
            out.0.truncate(out.0.len() - HISTORY_END.len());
        }

        let new = messages.iter().enumerate().skip(self.messages_encoded);
        // Thinking is tied to all that came before it, so none survives a change of prefix.
        let changed = new.clone().rfind(|(_, message)| {
            self.native(message).is_some_and(|native| native.prefix != self.prefix)
        });
        for (index, message) in new {
            let stripped = self.refused.images.contains(&index).then(|| without_images(message));
            match stripped.as_ref().unwrap_or(message) {
                Message::User(content) => dialect.user(&mut out, content),
                Message::Model { reply, results } => {
                    let native =
                        self.native(message).filter(|_| index >= self.refused.native_before);
                    let exchange = Exchange {
                        index,
                        reply,
                        results,
                        native: native.map(|native| native.json.as_str()),
                        stale_thinking: changed.is_some_and(|(last, _)| index <= last),
                        rules: self.config.api.rules(),
                        workarounds: self.workarounds,
                    };
                    dialect.exchange(&mut out, &exchange);
                }
            }
        }
        out.raw(HISTORY_END);
        (self.history, self.messages_encoded) = (out.0.into(), messages.len());
    }

    fn begin_history(&self, out: &mut Json) {
        let dialect = self.config.api.dialect();
        out.0.reserve(2048);
        for (index, tool) in self.providers_own_tools().iter().enumerate() {
            out.raw(if index == 0 && self.tools.items.is_empty() { "" } else { "," }).value(tool);
        }
        out.raw(if self.has_tools() { "]," } else { "" }).value(dialect.history_key()).raw(":[");
        if let Some(system) = &self.system {
            dialect.system_message(out, system, self.workarounds);
        }
    }

    fn native<'m>(&self, message: &'m Message) -> Option<&'m crate::Native> {
        let Message::Model { reply, .. } = message else { return None };
        reply.native.as_ref().filter(|native| native.origin == self.config.origin)
    }
}

fn without_images(message: &Message) -> Message {
    let replace = |piece: &Content| match piece {
        Content::Image(_) => "[An image was left out, because the model refused it.]".into(),
        text => text.clone(),
    };
    match message {
        Message::User(content) => Message::User(content.iter().map(replace).collect()),
        Message::Model { reply, results } => {
            let strip = |result: &Arc<ToolResult>| {
                let content = result.content.iter().map(replace).collect();
                Arc::new(ToolResult { content, outcome: result.outcome })
            };
            Message::Model { reply: reply.clone(), results: results.iter().map(strip).collect() }
        }
    }
}

impl Body {
    pub fn len(&self) -> usize {
        self.0.iter().map(Bytes::len).sum()
    }

    /// The same body with one more field.
    pub fn with_field(&self, name: &str, value: &str) -> Self {
        let [head, tools, history] = self.0.clone();
        let mut start = Json::default();
        start.raw("{").value(name).raw(":").value(value).raw(",").0.extend_from_slice(&head[1..]);
        Self([start.0.into(), tools, history])
    }
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let next = self.0.iter_mut().find(|part| !part.is_empty());
        Poll::Ready(next.map(|part| Ok(Frame::data(std::mem::take(part)))))
    }

    fn is_end_stream(&self) -> bool {
        self.0.iter().all(Bytes::is_empty)
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.len() as u64)
    }
}
