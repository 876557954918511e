//! Shaping text for a model or a person to read.

pub mod json;
pub(crate) mod links;
mod parse;
pub(crate) mod paths;
pub(crate) mod phrases;
mod secrets;
mod visible;

use std::time::Duration;

pub(crate) use parse::{Unreadable, check_depth, parse_exactly};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
pub use secrets::{Secrets, SecretsError};
use serde_json::Value;
pub use visible::{is_hidden, visible};

/// How much of a value or name an error message quotes, in characters.
const PREVIEW: usize = 80;

/// The start of a value as JSON, for an error message.
pub(crate) fn preview(value: &Value) -> String {
    shorten(&value.to_string(), PREVIEW)
}

/// At most `limit` characters, and an ellipsis if there were more.
pub fn shorten(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// The start of a text, on one line and with nothing hidden in it.
pub fn one_line_preview(text: &str, characters: usize) -> String {
    let start = shorten(text.trim(), characters);
    visible(&start.split_whitespace().collect::<Vec<_>>().join(" ")).into_owned()
}

/// A length of time, as exact as a person wants it.
pub fn duration(time: Duration) -> String {
    match time.as_micros() {
        micros @ ..1_000 => format!("{micros} µs"),
        1_000..1_000_000 => format!("{} ms", time.as_millis()),
        1_000_000..60_000_000 => format!("{:.1} s", time.as_secs_f64()),
        _ => humantime::format_duration(Duration::from_secs(time.as_secs())).to_string(),
    }
}

/// Names in backticks, with commas between them.
pub fn quoted<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> String {
    let quote = |name: T| format!("`{}`", shorten(name.as_ref(), PREVIEW));
    names.into_iter().map(quote).collect::<Vec<_>>().join(", ")
}

/// Up to three of `known` that `name` may be a slip for, the likeliest first.
pub fn near_names<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let name = shorten(name, 256).to_lowercase();
    let score = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        let nested = name.len().min(candidate.len()) >= 4
            && (name.contains(&candidate) || candidate.contains(&name));
        strsim::normalized_damerau_levenshtein(&name, &candidate) + if nested { 0.5 } else { 0.0 }
    };
    let mut near: Vec<_> = known.into_iter().map(|known| (score(known), known)).collect();
    near.retain(|(score, _)| *score >= 0.6);
    near.sort_by(|a, b| b.0.total_cmp(&a.0));
    near.into_iter().take(3).map(|(_, name)| name).collect()
}

/// Text as one part of a URL, with all but unreserved characters percent-encoded.
pub fn url_encode(text: &str) -> String {
    const RESERVED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(text, RESERVED).to_string()
}

/// An error's message followed by those of its causes.
pub fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}
