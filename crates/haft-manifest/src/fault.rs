//! Errors that point at a line of the manifest.

use std::{fmt::Display, ops::Range};

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use haft::text::near_names;
use toml::Spanned;

pub type Span = Range<usize>;

pub struct Fault {
    pub message: String,
    pub span: Option<Span>,
}

impl Fault {
    pub fn new<T>(message: impl Display, place: &Spanned<T>) -> Self {
        Self { message: message.to_string(), span: Some(place.span()) }
    }
}

/// Ties an error to the value that caused it.
pub trait At<T> {
    fn at<P>(self, place: &Spanned<P>) -> Result<T, Fault>;
}

impl<T, E: Display> At<T> for Result<T, E> {
    fn at<P>(self, place: &Spanned<P>) -> Result<T, Fault> {
        self.map_err(|error| Fault::new(error, place))
    }
}

impl From<toml::de::Error> for Fault {
    fn from(error: toml::de::Error) -> Self {
        let message = error.message();
        Self {
            message: suggest_key(message)
                .unwrap_or_else(|| message.replace("unknown field", "unknown key")),
            span: error.span(),
        }
    }
}

/// Shortens serde's "unknown field `a`, expected one of `b`, `c`" where one of them is near.
fn suggest_key(message: &str) -> Option<String> {
    let mut names = message.strip_prefix("unknown field ")?.split('`').skip(1).step_by(2);
    let unknown = names.next()?;
    Some(format!(
        "unknown key `{unknown}`; did you mean `{}`?",
        near_names(unknown, names).first()?
    ))
}

#[derive(Clone, Default)]
pub struct ManifestText {
    pub name: String,
    pub text: String,
}

impl ManifestText {
    pub fn explain(&self, Fault { message, span }: Fault) -> String {
        // Only the line itself is shown, because its neighbour may hold a key.
        let place = span.filter(|_| !self.text.is_empty()).map(|span| {
            Snippet::source(&self.text)
                .path(&self.name)
                .annotation(AnnotationKind::Primary.span(span))
        });
        let excerpt = Renderer::plain().render(&[Group::with_level(Level::ERROR).elements(place)]);
        format!("{message}\n{excerpt}")
    }
}
