//! The boundary between Haft's messages and a vendor's JSON.

mod anthropic;
mod chat;
mod gemini;
mod responses;

use std::{borrow::Cow, sync::Arc};

pub use anthropic::Messages;
pub use chat::Chat;
pub use gemini::{FOREIGN_SIGNATURE, GenerateContent};
pub use responses::Responses;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{
    Rules,
    assembly::{Assembly, ID_LENGTH},
    failure::Failure,
    json::{self, Json},
    tools::{WireFormat, WireTool, wire_name},
    workaround::Workarounds,
};
use crate::{Content, Reply, ToolCall, ToolChoice, ToolResult, model::Finish};

type Decoded<T = ()> = Result<T, Box<Failure>>;

/// A mapping, with no I/O and no state. The methods that take `out` add items to the history.
pub trait Dialect: Sync {
    /// The segments that follow the base URL.
    fn path(&self, model: &str, stream: bool) -> Vec<String>;

    fn query(&self, _stream: bool) -> Option<(&'static str, &'static str)> {
        None
    }

    fn headers(&self) -> &'static [(&'static str, &'static str)] {
        &[]
    }

    /// The header's name, and what precedes the key in its value.
    fn key_header(&self) -> (&'static str, &'static str) {
        ("authorization", "Bearer ")
    }

    fn default_max_tokens(&self) -> Option<u32> {
        None
    }

    /// How the server keeps a history, if it can.
    fn threads(&self) -> Option<Threads> {
        None
    }

    /// The field that holds the history.
    fn history_key(&self) -> &'static str {
        "messages"
    }

    /// Every field but the tools and the history. There is always at least one.
    fn settings(&self, settings: &Settings) -> Map<String, Value>;

    /// The items of `tools`.
    fn tools(&self, tools: Vec<WireTool>, workarounds: Workarounds) -> Vec<Value>;

    /// For a dialect that keeps the system prompt in the history.
    fn system_message(&self, _out: &mut Json, _system: &str, _workarounds: Workarounds) {}

    fn user(&self, out: &mut Json, content: &[Content]);

    /// A reply and its results.
    fn exchange(&self, out: &mut Json, exchange: &Exchange);

    /// `server_stores` says that the user asked the server to keep its replies.
    fn decoder(&self, server_stores: bool) -> Box<dyn Decoder>;
}

pub struct Threads {
    /// Whether it keeps the tools too.
    pub keep_tools: bool,
    /// A header that turns it on, with a value to add to that header's list.
    pub header: Option<(&'static str, &'static str)>,
}

/// Where a request's history is.
#[derive(Clone, Copy, PartialEq)]
pub enum Holding<'a> {
    /// All in the request, and the server need not keep it.
    Client,
    /// All in the request, for the server to keep.
    NewThread,
    /// With the server, up to the reply of this id.
    After(&'a str),
}

/// Reads one reply, which comes either as events or as one document.
pub trait Decoder: Send {
    fn event(&mut self, data: &str, out: &mut Assembly) -> Decoded;

    fn document(&mut self, body: &str, out: &mut Assembly) -> Decoded;

    /// Whether the stream's last event has come.
    fn is_complete(&self) -> bool;

    fn finish(&mut self, out: &mut Assembly) -> Decoded<Ending>;
}

pub enum Ending {
    Done {
        /// The reply's own blocks, unless there is nothing to send back.
        native: Option<String>,
        finish: Finish,
    },
    /// Send the same request with this field added, and decode the rest.
    Continue { field: &'static str, token: String },
    /// Fetch the reply later.
    Poll { id: String },
}

pub struct Settings<'a> {
    pub model: &'a str,
    pub system: Option<&'a str>,
    /// With the tool's wire name. `None` if no tools are offered.
    pub tool_choice: Option<&'a ToolChoice>,
    pub parallel_calls: bool,
    pub max_tokens: Option<u32>,
    pub stream: bool,
    pub format: Option<WireFormat>,
    /// Whether the user added tools that the provider runs itself.
    pub has_own_tools: bool,
    /// Whether the server is that of the vendor that defines the dialect.
    pub at_vendor: bool,
    pub holding: Holding<'a>,
    pub workarounds: Workarounds,
}

/// A reply and its results, on their way back to a model.
pub struct Exchange<'a> {
    /// The message's position in the history.
    pub index: usize,
    pub reply: &'a Reply,
    pub results: &'a [Arc<ToolResult>],
    /// The reply's own blocks, if this server wrote them.
    pub native: Option<&'a str>,
    /// Whether anything before it has changed since.
    pub stale_thinking: bool,
    /// Whether the server has the reply, and needs only its results.
    pub is_held: bool,
    pub rules: &'a Rules,
    pub workarounds: Workarounds,
}

/// A call and its result, under the id and name that this server knows them by.
struct Pair<'a> {
    id: Cow<'a, str>,
    name: Cow<'a, str>,
    call: &'a ToolCall,
    result: &'a ToolResult,
}

impl Exchange<'_> {
    fn pairs(&self) -> impl Iterator<Item = Pair<'_>> {
        let pairs = self.reply.calls.iter().zip(self.results).enumerate();
        pairs.map(|(position, (call, result))| {
            let id = match self.native {
                Some(_) => call.id.as_str().into(),
                // Another provider's ids may be reused, or hold characters that this one refuses.
                None => {
                    format!("h{:0width$x}{position:03x}", self.index, width = ID_LENGTH - 4).into()
                }
            };
            Pair { id, name: wire_name(&call.name, self.rules), call, result }
        })
    }

    fn text(&self) -> Option<&str> {
        Some(self.reply.text.as_str()).filter(|text| !text.trim_start().is_empty())
    }

    /// Whether nothing is left without the reply's own blocks.
    fn is_only_native(&self) -> bool {
        self.text().is_none() && self.reply.calls.is_empty()
    }
}

impl Pair<'_> {
    /// The result's text, for a dialect that has no error flag.
    fn flagged_text(&self) -> Cow<'_, str> {
        match self.result.text() {
            text if self.result.is_error() => format!("Error: {text}").into(),
            text if text.is_empty() => "The result is attached.".into(),
            text => text,
        }
    }

    fn attachments(&self) -> impl Iterator<Item = &Content> {
        self.result.content.iter().filter(|piece| piece.is_attachment())
    }

    /// The attachments as a user's message, for where a result cannot hold them.
    fn attachments_apart(&self) -> impl Iterator<Item = Content> {
        let first = self.attachments().next();
        let label = first.map(|_| format!("From the call of `{}`:", self.name).into());
        label.into_iter().chain(self.attachments().cloned())
    }
}

fn data_url(media_type: &str, base64: &str) -> String {
    format!("data:{media_type};base64,{base64}")
}

/// Builds an object from the fields that have a value.
fn object<const N: usize>(fields: [(&str, Option<Value>); N]) -> Map<String, Value> {
    fields.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect()
}

fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Decoded<T> {
    serde_json::from_str(text).map_err(|error| Failure::garbled(&error, text).into())
}

/// Parses an event, or returns `None` for one of an unknown type that has another shape.
fn parse_event<'a, T: Deserialize<'a>>(data: &'a str, known: &[&str]) -> Decoded<Option<T>> {
    let unknown =
        || data == "[DONE]" || json::type_of(data).is_some_and(|kind| !known.contains(&kind));
    parse(data).map(Some).or_else(|failure| if unknown() { Ok(None) } else { Err(failure) })
}

/// A string that borrows from the reply where it has no escapes. Absent and `null` are empty.
#[derive(Default)]
struct Text<'a>(Cow<'a, str>);

impl<'de: 'a, 'a> Deserialize<'de> for Text<'a> {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Borrowed<'a>(#[serde(borrow)] Cow<'a, str>);
        Ok(Option::<Borrowed>::deserialize(deserializer)?
            .map_or_else(Self::default, |text| Self(text.0)))
    }
}

impl std::ops::Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}
