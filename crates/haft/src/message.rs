//! The conversation, in a form that belongs to no provider.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Content, ToolCall, ToolResult};

/// One step of a conversation.
///
/// A reply and the results of its calls are one value, so a history cannot hold a call without
/// a result, or a result without a call.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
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
    pub(crate) fn has_attachments(&self) -> bool {
        let has_one = |content: &[Content]| content.iter().any(Content::is_attachment);
        match self {
            Self::User(content) => has_one(content),
            Self::Model { results, .. } => results.iter().any(|result| has_one(&result.content)),
        }
    }

    /// Whether the two are clones of one message, which is quicker to tell than equality.
    pub(crate) fn is_clone_of(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::User(ours), Self::User(theirs)) => Arc::ptr_eq(ours, theirs),
            (Self::Model { reply, results }, Self::Model { reply: theirs, results: others }) => {
                Arc::ptr_eq(reply, theirs) && results == others
            }
            _ => false,
        }
    }

    /// Each of a reply's calls, as the model made it, with its result. A user's message has none.
    pub fn calls_and_results(&self) -> impl Iterator<Item = (&ToolCall, &ToolResult)> {
        let (calls, results): (&[_], &[_]) = match self {
            Self::User(_) => (&[], &[]),
            Self::Model { reply, results } => (&reply.calls, results),
        };
        calls.iter().zip(results).map(|(call, result)| (&**call, &**result))
    }
}

/// One reply of a model.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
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
    /// Has its provider leave out thinking that is tied to what came before.
    pub(crate) fn mark_thinking_stale(&mut self) {
        if let Some(native) = &mut self.native {
            native.prefix = 0;
        }
    }

    /// Whether it holds nothing. Providers refuse such a reply, so it stays out of the history.
    pub fn is_empty(&self) -> bool {
        self.text.trim().is_empty() && self.calls.is_empty() && self.native.is_none()
    }
}

/// A reply in its provider's own form, with thinking, signatures and unknown blocks. It goes
/// back to that provider untouched, and to no other.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Native {
    /// The dialect and host that wrote it, such as `anthropic@api.anthropic.com`.
    pub origin: Arc<str>,
    /// A hash of the system prompt and tools that the model saw. Thinking is tied to them.
    pub prefix: u32,
    /// The reply's blocks, as JSON text.
    pub json: String,
}
