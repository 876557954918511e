//! The conversation, in a form that belongs to no provider.

use std::{borrow::Cow, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{Image, ToolCall, ToolResult};

/// One step of a conversation.
///
/// A reply and the results of its calls are one value, so a history cannot hold a call without
/// a result, or a result without a call.
#[derive(Clone, Debug, PartialEq)]
pub enum Message {
    /// What the user said, or a note from the runtime to the model.
    User(Arc<[Content]>),
    /// What the model said, and what came of it.
    Model {
        /// The model's reply.
        reply: Arc<Reply>,
        /// One result for each of the reply's calls, in call order.
        results: Vec<Arc<ToolResult>>,
    },
}

impl Message {
    pub(crate) fn has_images(&self) -> bool {
        let has_one = |content: &[Content]| content.iter().any(|piece| piece.as_image().is_some());
        match self {
            Self::User(content) => has_one(content),
            Self::Model { results, .. } => results.iter().any(|result| has_one(&result.content)),
        }
    }

    /// Each of a reply's calls with its result. A user's message has none.
    pub fn calls_and_results(&self) -> impl Iterator<Item = (&ToolCall, &ToolResult)> {
        let (calls, results): (&[_], &[_]) = match self {
            Self::User(_) => (&[], &[]),
            Self::Model { reply, results } => (&reply.calls, results),
        };
        calls.iter().zip(results).map(|(call, result)| (&**call, &**result))
    }
}

/// A piece of a prompt or of a tool's result.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    /// Plain text, or JSON as text.
    Text(String),
    /// A picture.
    Image(Image),
}

impl Content {
    /// The text, unless this is an image.
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            Self::Image(_) => None,
        }
    }

    /// The image, if this is one.
    pub fn as_image(&self) -> Option<&Image> {
        match self {
            Self::Text(_) => None,
            Self::Image(image) => Some(image),
        }
    }

    pub(crate) fn is_blank(&self) -> bool {
        self.as_text().is_some_and(|text| text.trim_start().is_empty())
    }

    /// Mends an image, or replaces it with a note if providers would refuse it.
    pub(crate) fn make_sendable(&mut self) {
        if let Self::Image(image) = self
            && let Err(why) = image.mend()
        {
            *self = format!("[An image was left out: {why}.]").into();
        }
    }

    /// The text pieces, one to a line.
    pub fn join_text(content: &[Self]) -> Cow<'_, str> {
        match content {
            [Self::Text(text)] => text.into(),
            _ => content.iter().filter_map(Self::as_text).collect::<Vec<_>>().join("\n").into(),
        }
    }
}

impl<T: Into<String>> From<T> for Content {
    fn from(text: T) -> Self {
        Self::Text(text.into())
    }
}

impl From<Image> for Content {
    fn from(image: Image) -> Self {
        Self::Image(image)
    }
}

/// What begins a user turn. Text and images convert to one that counts as the user's own.
#[derive(Clone, Debug)]
pub struct Prompt {
    pub(crate) content: Vec<Content>,
    pub(crate) untrusted: bool,
}

impl Prompt {
    /// A prompt that a stranger may have written, such as an email. Once the model has seen it,
    /// its writes and outbound calls need approval.
    pub fn untrusted(prompt: impl Into<Self>) -> Self {
        Self { untrusted: true, ..prompt.into() }
    }

    /// Adds a piece, such as an image.
    #[must_use]
    pub fn and(mut self, piece: impl Into<Content>) -> Self {
        self.content.push(piece.into());
        self
    }
}

impl<T: Into<Content>> From<T> for Prompt {
    fn from(piece: T) -> Self {
        Self { content: vec![piece.into()], untrusted: false }
    }
}

/// One reply of a model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reply {
    /// What it said to the user.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub text: String,
    /// The tools that it asked for, in order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<Arc<ToolCall>>,
    /// The same reply as its provider wrote it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub native: Option<Native>,
    /// Whether the provider ran a tool of its own, such as a web search, and showed the model
    /// text that a stranger may have written.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub untrusted: bool,
    /// Whether one of the provider's own tools is still at work. Only results may follow then.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unfinished: bool,
}

impl Reply {
    /// Whether it holds nothing. Providers refuse such a reply, so it stays out of the history.
    pub fn is_empty(&self) -> bool {
        self.text.trim().is_empty() && self.calls.is_empty() && self.native.is_none()
    }
}

/// A reply in its provider's own form, with thinking, signatures and unknown blocks. It goes
/// back to that provider untouched, and to no other.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Native {
    /// The dialect and host that wrote it, such as `anthropic@api.anthropic.com`.
    pub origin: Arc<str>,
    /// A hash of the system prompt and tools that the model saw. Thinking is tied to them.
    pub prefix: u32,
    /// The reply's blocks, as JSON text.
    pub json: String,
}
