//! Text from outside, made fit to show. The templates escape every piece of it.

use askama::Template;
use haft::{
    Value,
    text::{shorten, visible},
};

/// More would be slow to show, and nobody reads it there.
const MAX_CHARACTERS: usize = 40_000;

#[derive(Template)]
#[template(
    ext = "html",
    source = r#"<pre class="json" tabindex="0">{% for (class, text) in self.pieces() %}{% if class.is_empty() %}{{ text }}{% else %}<span class="{{ class }}">{{ text }}</span>{% endif %}{% endfor %}</pre>"#
)]
pub struct Json(String);

impl askama::filters::HtmlSafe for Json {}

impl Json {
    pub fn new(value: &Value) -> Self {
        Self(readable(&format!("{value:#}")))
    }

    /// With nothing cut, for what a person is asked to approve.
    pub fn whole(value: &Value) -> Self {
        Self(visible(&format!("{value:#}")).into_owned())
    }

    fn pieces(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let mut rest = self.0.as_str();
        let starts_value = |c: char| c == '"' || c == '-' || c.is_ascii_alphanumeric();
        std::iter::from_fn(move || {
            let first = rest.chars().next()?;
            let mut escaped = false;
            let ends = |(_, c): &(usize, char)| match first {
                '"' => {
                    !std::mem::replace(&mut escaped, false) && {
                        escaped = *c == '\\';
                        *c == '"'
                    }
                }
                _ if starts_value(first) => matches!(c, ',' | '\n'),
                _ => starts_value(*c),
            };
            let end = rest
                .char_indices()
                .skip(1)
                .find(ends)
                .map_or(rest.len(), |(at, _)| at + usize::from(first == '"'));
            let piece;
            (piece, rest) = rest.split_at(end);
            Some(match first {
                '"' if rest.starts_with(':') => ("key", piece),
                '"' => ("string", piece),
                _ if starts_value(first) => ("literal", piece),
                _ => ("", piece),
            })
        })
    }
}

/// Text from outside, of a length that can be shown and with nothing hidden in it.
pub fn readable(text: &str) -> String {
    visible(&shorten(text, MAX_CHARACTERS)).into_owned()
}

/// The start of a text, on one line.
pub fn one_line_preview(text: &str) -> String {
    haft::text::one_line_preview(text, 120)
}

/// A sentence in which backticks mark code.
#[derive(Template)]
#[template(
    ext = "html",
    source = "{% for piece in self.0.split('`') %}{% if loop.index0 % 2 == 1 %}<code>{{ piece }}</code>{% else %}{{ piece }}{% endif %}{% endfor %}"
)]
pub struct Prose(String);

impl askama::filters::HtmlSafe for Prose {}

pub fn prose(text: &str) -> Prose {
    Prose(readable(text))
}
