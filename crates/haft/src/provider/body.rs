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
    dialect::{Exchange, Holding, Settings},
    json::{self, Json},
    target::Target,
    thread::Thread,
    tools::{EncodedTools, WireFormat},
    workaround::{Encoding, Workarounds},
};
use crate::{
    Content, Message, ToolChoice, ToolResult,
    model::{ModelError, ModelErrorKind, Offer, Request, RequestOptions},
    schema::walk,
};

const HISTORY_END: &str = "]}";

/// A request's body: its settings, the shared tools, and the history.
#[derive(Clone, PartialEq)]
pub struct Body(pub [Bytes; 3]);

/// What one run has encoded. It stays valid while the provider, tools and system prompt do.
pub struct Encoder {
    target: Arc<Target>,
    offer: Arc<Offer>,
    system: Option<Arc<str>>,
    pub encoding: Encoding,
    /// Whether the last request was refused for its forced choice. That counts as the server's
    /// way only once a request without it has worked.
    pub refused_forced_choice: bool,
    pub tools: Arc<EncodedTools>,
    /// See [`Native::prefix`](crate::Native::prefix).
    pub prefix: u32,
    /// What the server holds of this history.
    pub thread: Option<Box<Thread>>,
    head: Option<(RequestOptions, Bytes)>,
    /// From the end of the tools to the end of the body.
    history: Bytes,
    messages_encoded: usize,
}

impl Encoder {
    pub fn new(target: &Arc<Target>, request: &Request, encoding: Encoding) -> Self {
        let workarounds = encoding.workarounds;
        let key = u64::from(workarounds.bits()) << 8 | target.api as u64;
        let encode = || EncodedTools::new(request.tools.definitions(), target.api, workarounds);
        let tools = request.tools.prepared(key, encode);
        let system = request.system.as_deref().unwrap_or_default();
        Self {
            target: target.clone(),
            offer: request.tools.clone(),
            system: request.system.clone(),
            encoding,
            refused_forced_choice: false,
            prefix: xxh3_64_with_seed(system.as_bytes(), tools.hash) as u32,
            tools,
            thread: None,
            head: None,
            history: Bytes::new(),
            messages_encoded: 0,
        }
    }

    pub fn is_for(&self, target: &Arc<Target>) -> bool {
        Arc::ptr_eq(&self.target, target)
    }

    /// Whether it can go on to a request with whose history it was kept.
    pub fn suits(&self, request: &Request) -> bool {
        Arc::ptr_eq(&self.offer, &request.tools)
            && self.system == request.system
            && self.messages_encoded <= request.messages.len()
    }

    pub fn body(&mut self, request: &Request) -> Result<Body, ModelError> {
        let (options, head) = match self.head.take() {
            Some((options, head)) if options == request.options => (options, head),
            _ => (request.options.clone(), self.encode_head(&request.options)?),
        };
        self.head = Some((options, head.clone()));
        self.append(&request.messages);
        let tools = if self.server_has_tools() { Bytes::new() } else { self.tools.items.clone() };
        Ok(Body([head, tools, self.history.clone()]))
    }

    pub fn holding(&self) -> Holding<'_> {
        let is_refused = self.encoding.workarounds.contains(Workarounds::NO_SERVER_HISTORY);
        match &self.encoding.previous {
            Some(previous) => Holding::After(&previous.id),
            None if self.target.server_history && !is_refused => Holding::NewThread,
            None => Holding::Client,
        }
    }

    fn server_has_tools(&self) -> bool {
        self.encoding.previous.is_some()
            && self.target.api.dialect().threads().is_some_and(|threads| threads.keep_tools)
    }

    fn providers_own_tools(&self) -> &[Value] {
        self.target.fields.get("tools").map_or(&[], walk::list)
    }

    fn has_tools(&self) -> bool {
        let has_any = !self.tools.items.is_empty() || !self.providers_own_tools().is_empty();
        has_any && !self.server_has_tools()
    }

    fn encode_head(&self, options: &RequestOptions) -> Result<Bytes, ModelError> {
        let Target { api, model, fields, .. } = &*self.target;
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
            at_vendor: self.target.at_vendor,
            holding: self.holding(),
            workarounds: self.encoding.workarounds,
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
        let dialect = self.target.api.dialect();
        let held = self.encoding.previous.as_ref().map(|previous| previous.position);
        self.messages_encoded = self.messages_encoded.max(held.unwrap_or_default());
        // Thinking is tied to all that came before it, so none survives a change of prefix.
        let last_changed = (self.messages_encoded..messages.len()).rfind(|&index| {
            self.native(&messages[index]).is_some_and(|native| native.prefix != self.prefix)
        });
        if last_changed.is_some() && held.is_none() {
            self.history.clear();
            self.messages_encoded = 0;
        }
        // The last request has been sent, so this takes the buffer back without a copy.
        let mut out = Json(std::mem::take(&mut self.history).into());
        if out.0.is_empty() {
            self.begin_history(&mut out);
        } else {
            out.0.truncate(out.0.len() - HISTORY_END.len());
        }

        for (index, message) in messages.iter().enumerate().skip(self.messages_encoded) {
            let stripped = self
                .encoding
                .strip_attachments
                .contains(&index)
                .then(|| without_attachments(message));
            match stripped.as_ref().unwrap_or(message) {
                Message::User(content) => dialect.user(&mut out, content),
                Message::Model { reply, results } => {
                    let native =
                        self.native(message).filter(|_| index >= self.encoding.strip_native_before);
                    let exchange = Exchange {
                        index,
                        reply,
                        results,
                        native: native.map(|native| native.json.as_str()),
                        stale_thinking: last_changed.is_some_and(|last| index <= last),
                        is_held: held == Some(index),
                        rules: self.target.api.rules(),
                        workarounds: self.encoding.workarounds,
                    };
                    dialect.exchange(&mut out, &exchange);
                }
            }
        }
        out.raw(HISTORY_END);
        self.history = out.0.into();
        self.messages_encoded = messages.len();
    }

    fn begin_history(&self, out: &mut Json) {
        let dialect = self.target.api.dialect();
        out.0.reserve(2048);
        let own_tools = if self.has_tools() { self.providers_own_tools() } else { &[] };
        for (index, tool) in own_tools.iter().enumerate() {
            out.raw(if index == 0 && self.tools.items.is_empty() { "" } else { "," }).value(tool);
        }
        out.raw(if self.has_tools() { "]," } else { "" }).value(dialect.history_key()).raw(":[");
        if let Some(system) = self.system.as_ref().filter(|_| self.encoding.previous.is_none()) {
            dialect.system_message(out, system, self.encoding.workarounds);
        }
    }

    fn native<'m>(&self, message: &'m Message) -> Option<&'m crate::Native> {
        let Message::Model { reply, .. } = message else { return None };
        reply.native.as_ref().filter(|native| native.origin == self.target.origin)
    }
}

fn without_attachments(message: &Message) -> Message {
    let replace = |piece: &Content| match piece {
        Content::Text(_) => piece.clone(),
        attachment => attachment.left_out(", because the model refused it"),
    };
    match message {
        Message::User(content) => Message::User(content.iter().map(replace).collect()),
        Message::Model { reply, results } => {
            let strip = |result: &Arc<ToolResult>| {
                let content = result.content.iter().map(replace).collect();
                Arc::new(ToolResult::with_content(result.outcome, content))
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
