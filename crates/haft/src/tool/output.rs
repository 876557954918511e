//! What a tool returns.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::scan;
use crate::{Content, Image, Pdf, ToolError};

/// Room for any 128-bit integer or float.
const MAX_NUMBER_LENGTH: usize = 40;

/// What a tool returns. Strings, JSON values, [`Image`]s, [`Pdf`]s and `()` convert to it.
#[derive(Clone, Debug, Default)]
pub struct Output {
    pub(crate) content: Vec<Content>,
    /// Characters that a [`Capture`](crate::Capture) dropped from the middle.
    pub(crate) omitted: u64,
    pub(crate) payload: Option<Arc<Payload>>,
    /// Whether no stranger can have chosen any of its words.
    pub(crate) trusted: bool,
}

/// A result as a program takes it, with the parts that a model cannot. It is not stored, and is
/// dropped if the result is cut or a hook changes it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Payload {
    /// The result as a value. [`Tool::returns`](crate::Tool::returns) applies to this.
    pub structured: Option<Value>,
    /// The result as MCP's content blocks, such as audio and resources.
    pub blocks: Vec<Value>,
}

impl Output {
    /// Text that is all the tool's own, such as "Saved." It does not count as untrusted, even
    /// from a tool whose other results do.
    pub fn trusted(text: impl Into<String>) -> Self {
        Self { trusted: true, ..text.into().into() }
    }

    /// A value as JSON. NaN and infinity are errors, because JSON would turn them into `null`.
    pub fn json<T: Serialize + ?Sized>(value: &T) -> Result<Self, ToolError> {
        let unwritable =
            |error| ToolError::new(format!("The tool's result cannot be written as JSON: {error}"));
        let text = serde_json::to_string(value).map_err(unwritable)?;
        if text.contains("null") {
            scan::check_finite(value).map_err(unwritable)?;
        }
        Ok(Self { trusted: !scan::has_text(value), ..text.into() })
    }

    /// Adds the same result in the form that an MCP client gets.
    #[must_use]
    pub fn with_payload(self, payload: Payload) -> Self {
        Self { payload: Some(payload.into()), ..self }
    }

    /// This output followed by another. Neighbouring text is joined by a line break.
    #[must_use]
    pub fn and(mut self, more: impl Into<Self>) -> Self {
        let more = more.into();
        self.trusted = self.is_trusted() && more.is_trusted();
        self.omitted += more.omitted;
        self.payload = None;
        self.content.retain(|piece| !piece.is_blank());
        for piece in more.content.into_iter().filter(|piece| !piece.is_blank()) {
            match (self.content.last_mut(), piece) {
                (Some(Content::Text(text)), Content::Text(next)) => text.extend(["\n", &next]),
                (_, piece) => self.content.push(piece),
            }
        }
        self
    }

    /// Whether there is nothing but white space.
    pub fn is_empty(&self) -> bool {
        self.content.iter().all(Content::is_blank)
    }

    /// The text, without any images.
    pub fn text(&self) -> std::borrow::Cow<'_, str> {
        Content::join_text(&self.content)
    }

    /// Whether a capture had to drop some of it.
    pub fn is_partial(&self) -> bool {
        self.omitted > 0
    }

    /// Whether it cannot carry a stranger's instruction.
    pub(crate) fn is_trusted(&self) -> bool {
        self.trusted || is_wordless(&self.content)
    }
}

/// Whether this is nothing, a number or a boolean.
pub(crate) fn is_wordless(content: &[Content]) -> bool {
    let text = match content {
        [] => return true,
        [Content::Text(text)] => text.trim_ascii(),
        _ => return false,
    };
    let is_word = |word: &&str| word.eq_ignore_ascii_case(text);
    ["", "[]", "{}", "null", "true", "false"].iter().any(is_word)
        || (text.len() <= MAX_NUMBER_LENGTH && text.parse::<f64>().is_ok())
}

impl From<Vec<Content>> for Output {
    fn from(content: Vec<Content>) -> Self {
        Self { content, ..Self::default() }
    }
}

impl From<String> for Output {
    fn from(text: String) -> Self {
        vec![Content::Text(text)].into()
    }
}

impl From<&str> for Output {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<Image> for Output {
    fn from(image: Image) -> Self {
        vec![Content::Image(image)].into()
    }
}

impl From<Pdf> for Output {
    fn from(pdf: Pdf) -> Self {
        vec![Content::Pdf(pdf)].into()
    }
}

impl From<Value> for Output {
    fn from(value: Value) -> Self {
        match value {
            Value::String(text) => text.into(),
            value => Self { trusted: !scan::has_text(&value), ..value.to_string().into() },
        }
    }
}

impl From<()> for Output {
    fn from((): ()) -> Self {
        Self::default()
    }
}
