//! Text with `{name}` placeholders, as commands and URLs have.
//!
//! `{name}` is an argument and `{caller.id}` is the run's caller. `{{name}}` is the text
//! `{name}`. Braces around anything but a name are plain text.

use std::{borrow::Cow, ops::Range};

use haft::{Caller, ToolError, Value, text::near_names};

use crate::Error;

const CALLER_ID: &str = "caller.id";

/// Makes text safe to put into a template: nothing in it will be read as a placeholder.
pub fn escape(text: &str) -> String {
    let mut escaped = String::new();
    let mut end = 0;
    for braced in braced_names(text) {
        escaped.extend([&text[end..braced.start], "{", &text[braced.clone()], "}"]);
        end = braced.end;
    }
    escaped + &text[end..]
}

/// Where each `{name}` is, braces included.
fn braced_names(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.match_indices('{').filter_map(|(start, _)| {
        let rest = &text[start + 1..];
        let length = rest.find(|c: char| !(c.is_alphanumeric() || "_-.".contains(c)))?;
        let is_name = rest.starts_with(|c: char| c.is_alphabetic() || c == '_')
            && !rest[..length].contains("..");
        (is_name && rest[length..].starts_with('}')).then_some(start..start + length + 2)
    })
}

#[derive(Clone, Debug)]
pub(crate) struct Template(pub Vec<Piece>);

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Piece {
    Text(String),
    Value(Placeholder),
}

/// Where a placeholder's value comes from.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Placeholder {
    Argument(String),
    CallerId,
}

impl Placeholder {
    /// `written` is the placeholder with its marks, for the error.
    pub fn named(name: &str, written: &str, parameters: &Value) -> Result<Self, Error> {
        let known = parameter_names(parameters);
        if name == CALLER_ID {
            return Ok(Self::CallerId);
        }
        if known.iter().any(|known| known == name) {
            return Ok(Self::Argument(name.to_owned()));
        }
        let advice =
            match near_names(name, known.iter().map(String::as_str).chain([CALLER_ID])).first() {
                Some(near) => format!("did you mean `{}`?", written.replace(name, near)),
                None if written.starts_with('{') => {
                    format!("add it to `parameters`, or write `{{{written}}}` for the text itself")
                }
                None => "add it to `parameters`".into(),
            };
        Err(Error::UnknownPlaceholder { placeholder: written.to_owned(), advice })
    }

    /// `None` for an argument that is absent or null. A missing caller is never just left out.
    pub fn value<'a>(
        &self,
        arguments: &'a Value,
        caller: &Caller,
    ) -> Result<Option<Cow<'a, Value>>, ToolError> {
        match (self, &caller.id) {
            (Self::Argument(name), _) => {
                Ok(arguments.get(name).filter(|v| !v.is_null()).map(Cow::Borrowed))
            }
            (Self::CallerId, Some(id)) => Ok(Some(Cow::Owned(id.as_str().into()))),
            (Self::CallerId, None) => Err(ToolError::new(
                "This tool acts for a user, and this run has none (`--user` names one).",
            )),
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Argument(name) => name,
            Self::CallerId => CALLER_ID,
        }
    }
}

fn parameter_names(parameters: &Value) -> Vec<String> {
    haft::schema::fields(parameters).map(|(name, _)| name.to_owned()).collect()
}

impl Template {
    pub fn parse(text: &str, parameters: &Value) -> Result<Self, Error> {
        let mut pieces = Vec::new();
        let mut plain = String::new();
        let mut end = 0;
        for braced in braced_names(text) {
            let before = &text[end..braced.start];
            let written = &text[braced.clone()];
            end = braced.end;
            if let Some(before) = before.strip_suffix('{').filter(|_| text[end..].starts_with('}'))
            {
                plain.extend([before, written]);
                end += 1;
                continue;
            }
            pieces.push(Piece::Text(std::mem::take(&mut plain) + before));
            pieces.push(Piece::Value(Placeholder::named(
                &written[1..written.len() - 1],
                written,
                parameters,
            )?));
        }
        pieces.push(Piece::Text(plain + &text[end..]));
        pieces.retain(|piece| *piece != Piece::Text(String::new()));
        Ok(Self(pieces))
    }

    /// The text, if there is no placeholder.
    pub fn constant(&self) -> Option<&str> {
        match self.0.as_slice() {
            [] => Some(""),
            [Piece::Text(text)] => Some(text),
            _ => None,
        }
    }

    /// The names of the arguments that it uses.
    pub fn arguments(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|piece| match piece {
            Piece::Value(source) => Some(source.name()),
            Piece::Text(_) => None,
        })
    }

    /// Fills in the values as they are, for a place where any text is only text.
    pub fn render_plain(
        &self,
        arguments: &Value,
        caller: &Caller,
    ) -> Result<Option<String>, ToolError> {
        self.render(arguments, caller, |so_far, _, value| {
            so_far.push_str(&as_text(value));
            Ok(())
        })
    }

    /// Fills in the values, or returns `None` if one is absent. `write` adds each to the text
    /// so far, encoding or refusing it as its place demands.
    pub fn render(
        &self,
        arguments: &Value,
        caller: &Caller,
        write: impl Fn(&mut String, &Placeholder, &Value) -> Result<(), ToolError>,
    ) -> Result<Option<String>, ToolError> {
        let mut rendered = String::new();
        for piece in &self.0 {
            match piece {
                Piece::Text(text) => rendered.push_str(text),
                Piece::Value(source) => match source.value(arguments, caller)? {
                    Some(value) => write(&mut rendered, source, &value)?,
                    None => return Ok(None),
                },
            }
        }
        Ok(Some(rendered))
    }
}

/// A string as it is, and anything else as JSON.
pub(crate) fn as_text(value: &Value) -> Cow<'_, str> {
    value.as_str().map_or_else(|| value.to_string().into(), Into::into)
}
