//! What prompts and results are made of.

pub(crate) mod image;
mod pdf;

use std::borrow::Cow;

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
pub use image::Image;
pub use pdf::Pdf;
use serde::{Deserialize, Serialize};

/// A piece of a prompt or of a tool's result.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Content {
    /// Plain text, or JSON as text.
    Text(String),
    /// A picture.
    Image(Image),
    /// A document.
    Pdf(Pdf),
}

impl Content {
    /// The text, if this is text.
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    /// The image, if this is one.
    pub fn as_image(&self) -> Option<&Image> {
        match self {
            Self::Image(image) => Some(image),
            _ => None,
        }
    }

    pub(crate) fn is_blank(&self) -> bool {
        self.as_text().is_some_and(|text| text.trim_start().is_empty())
    }

    pub(crate) fn is_attachment(&self) -> bool {
        self.as_text().is_none()
    }

    /// Its length as it is held, in bytes.
    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Text(text) => text.len(),
            Self::Image(image) => image.base64.len(),
            Self::Pdf(pdf) => pdf.base64.len(),
        }
    }

    /// The note that takes an attachment's place.
    pub(crate) fn left_out(&self, why: &str) -> Self {
        let what = if self.as_image().is_some() { "An image" } else { "A PDF" };
        format!("[{what} was left out{why}.]").into()
    }

    /// Mends an attachment, or replaces it with a note if providers would refuse it.
    pub(crate) fn make_sendable(&mut self) {
        let mended = match self {
            Self::Text(_) => Ok(()),
            Self::Image(image) => image.mend(),
            Self::Pdf(pdf) => pdf.mend(),
        };
        if let Err(why) = mended {
            *self = self.left_out(&format!(": {why}"));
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

impl From<Pdf> for Content {
    fn from(pdf: Pdf) -> Self {
        Self::Pdf(pdf)
    }
}

/// Reads base64 of any alphabet, padding and line length, or a `data:` URL.
fn decode_base64(text: &str, limit: usize) -> Result<Vec<u8>, String> {
    let data = text.split_once("base64,").map_or(text, |(_, data)| data);
    let data = data.replace(['=', ' ', '\t', '\r', '\n'], "");
    if data.len() > limit {
        return Err(format!("it has {} bytes in base64, and the limit is {limit}", data.len()));
    }
    let standard = data.replace('-', "+").replace('_', "/");
    BASE64_STANDARD_NO_PAD.decode(standard).map_err(|_| "it is not valid base64".into())
}

/// What begins a user turn. Text, images and PDFs convert to one that counts as the user's own.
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
