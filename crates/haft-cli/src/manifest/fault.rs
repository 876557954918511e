//! Errors that point at a line of the manifest.

use std::{fmt::Display, ops::Range};

use haft::text::near_names;
use miette::{
    GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteDiagnostic, NamedSource, Report,
};
use toml::Spanned;

use crate::failure::Failure;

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

#[derive(Default)]
pub struct Source {
    pub name: String,
    pub text: String,
}

impl Source {
    pub fn explain(&self, Fault { message, span }: Fault) -> Failure {
        let label = span.map(|span| LabeledSpan::new_primary_with_span(Some("here".into()), span));
        let report = Report::new(MietteDiagnostic::new("").with_labels(label));
        let report = report.with_source_code(NamedSource::new(&self.name, self.text.clone()));
        // Neighbouring lines are left out, because one may hold a key.
        let handler = GraphicalReportHandler::new_themed(GraphicalTheme::unicode_nocolor())
            .with_context_lines(0);
        let mut excerpt = String::new();
        let _ = handler.render_report(&mut excerpt, report.as_ref());
        let excerpt = excerpt
            .find('╭')
            .map_or("", |at| excerpt[..at].rfind('\n').map_or(&excerpt, |line| &excerpt[line..]));
        Failure::usage(format!("{message}{excerpt}"))
    }
}
