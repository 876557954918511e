//! A model's request for a tool, and its result.

use std::{borrow::Cow, fmt, str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{
    Content,
    text::{Unreadable, check_depth, parse_exactly},
};

/// A model's request to run a tool. Nothing in it has been checked yet.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ToolCall {
    /// The provider's id, which may be empty or reused. [`CallId`] is what identifies a call.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// Always an object; an empty one if the arguments were malformed.
    pub arguments: Value,
    /// Why the arguments could not be read. Such a call never runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub malformed: Option<String>,
}

impl ToolCall {
    /// A call without a provider's id.
    pub fn new(name: impl Into<String>, arguments: Value) -> Self {
        Self::from_parsed(name.into(), Ok(arguments))
    }

    /// A call whose arguments are JSON text. Blank text and `null` mean no arguments.
    pub fn parse(name: impl Into<String>, arguments: &str) -> Self {
        Self::from_parsed(name.into(), parse_arguments(arguments))
    }

    pub(crate) fn from_parsed(name: String, parsed: Result<Value, Unreadable>) -> Self {
        let object = parsed.map_err(|error| error.to_string());
        let (arguments, malformed) = match object.and_then(into_object) {
            Ok(arguments) => (arguments, None),
            Err(reason) => (Value::Object(Map::new()), Some(reason)),
        };
        Self { id: String::new(), name, arguments, malformed }
    }
}

pub(crate) fn parse_arguments(text: &str) -> Result<Value, Unreadable> {
    if text.trim().is_empty() { Ok(Value::Null) } else { parse_exactly(text) }
}

fn into_object(value: Value) -> Result<Value, String> {
    let value = match value {
        Value::Null => Value::Object(Map::new()),
        // Some models encode the whole object twice.
        Value::String(text) => match parse_arguments(&text) {
            Ok(Value::Null) => Value::Object(Map::new()),
            Ok(inner) => inner,
            Err(Unreadable::Syntax(_)) => Value::String(text),
            Err(unfit) => return Err(unfit.to_string()),
        },
        other => other,
    };
    if !value.is_object() {
        return Err(format!("they must be a JSON object, not {}", crate::text::preview(&value)));
    }
    check_depth(&value).map(|()| value)
}

/// A call's place in a run, written `2.1` for the first call of the second round.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct CallId {
    /// Counts replies with calls, from 1.
    pub round: u32,
    /// Counts calls within the reply, from 1.
    pub position: u32,
}

impl CallId {
    pub(crate) fn at(round: u32, index: usize) -> Self {
        Self { round, position: index as u32 + 1 }
    }

    /// The position from 0. A position of 0 gives an index that no reply has.
    pub(crate) fn index(self) -> usize {
        (self.position as usize).wrapping_sub(1)
    }
}

impl fmt::Display for CallId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.round, self.position)
    }
}

/// One call of one run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallRef {
    /// The run's id.
    pub run: Arc<str>,
    /// The call's place in it.
    pub call: CallId,
}

/// Text that is not a [`CallId`].
#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a call; write its round and position, such as 2.1")]
pub struct ParseCallIdError(String);

impl FromStr for CallId {
    type Err = ParseCallIdError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let (round, position) = text.split_once('.')?;
            Some(Self { round: round.parse().ok()?, position: position.parse().ok()? })
        };
        parse().ok_or_else(|| ParseCallIdError(text.to_owned()))
    }
}

impl TryFrom<String> for CallId {
    type Error = ParseCallIdError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<CallId> for String {
    fn from(id: CallId) -> Self {
        id.to_string()
    }
}

/// What the model is told about one call.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolResult {
    /// Never empty.
    pub content: Vec<Content>,
    /// How the call ended.
    pub outcome: Outcome,
    /// Why not, if the outcome is [`NotRun`](Outcome::NotRun).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<NotRunCause>,
}

impl ToolResult {
    pub(crate) const UNKNOWN_OUTCOME: &str = "The outcome is unknown: the call may or may not have \
        taken effect. Do not repeat it before you have checked, or asked the user.";

    /// Says, after `cause`, that the call may or may not have taken effect.
    pub fn unknown(cause: &str) -> Self {
        Self::new(Outcome::Unknown, format!("{cause}\n{}", Self::UNKNOWN_OUTCOME))
    }

    /// A result that is one piece of text.
    pub fn new(outcome: Outcome, text: impl Into<String>) -> Self {
        Self::with_content(outcome, vec![Content::Text(text.into())])
    }

    /// A result of several pieces.
    pub fn with_content(outcome: Outcome, content: Vec<Content>) -> Self {
        Self { content, outcome, cause: None }
    }

    pub(crate) fn not_run(cause: NotRunCause, text: impl Into<String>) -> Self {
        Self { cause: Some(cause), ..Self::new(Outcome::NotRun, text) }
    }

    /// Whether the call did anything but succeed.
    pub fn is_error(&self) -> bool {
        self.outcome != Outcome::Succeeded
    }

    /// The text, without any images or PDFs.
    pub fn text(&self) -> Cow<'_, str> {
        Content::join_text(&self.content)
    }
}

/// How a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Outcome {
    /// The tool ran and returned a result.
    Succeeded,
    /// The tool ran and failed.
    Failed,
    /// A write was cut short, and may or may not have taken effect.
    Unknown,
    /// The tool did not run: [`ToolResult::cause`] says why.
    NotRun,
    /// A person or a rule refused the call.
    Denied,
    /// The call needs approval, and there was nobody to ask.
    Unapproved,
}

/// Why a call did not run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum NotRunCause {
    /// The caller has no tool of this name.
    UnknownTool,
    /// The arguments break the tool's schema.
    InvalidArguments,
    /// The arguments of a write hold the mask of a secret.
    MaskedArguments,
    /// An earlier write of the same reply did not succeed.
    EarlierWriteFailed,
    /// An earlier write was cut short, and is still at work.
    EarlierWriteRunning,
    /// The model may make only one call in a reply.
    NotParallel,
    /// It gave a structured output that was not accepted.
    OutputRejected,
    /// A hook refused it.
    Hook,
    /// The run was stopped first.
    RunStopped,
}
