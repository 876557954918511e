//! Fills in a body as values, so that no argument can change its structure.

use haft::{Caller, ToolError, Value, text::quoted};

use super::encoding::Encoding;
use crate::{
    Error,
    template::{Piece, Placeholder, Template, as_text},
};

pub enum BodyTemplate {
    Text(Template),
    Array(Vec<Self>),
    Object(Vec<(String, Self)>),
    Constant(Value),
}

impl BodyTemplate {
    pub fn parse(template: &Value, parameters: &Value) -> Result<Self, Error> {
        let inner = |value| Self::parse(value, parameters);
        Ok(match template {
            Value::String(text) => Self::Text(Template::parse(text, parameters)?),
            Value::Array(items) => Self::Array(items.iter().map(inner).collect::<Result<_, _>>()?),
            Value::Object(fields) => Self::Object(
                fields
                    .iter()
                    .map(|(key, value)| Ok((key.clone(), inner(value)?)))
                    .collect::<Result<_, Error>>()?,
            ),
            constant => Self::Constant(constant.clone()),
        })
    }

    /// The whole body. One that is written as a string has its values escaped for `encoding`.
    pub fn render_as(
        &self,
        encoding: Encoding,
        arguments: &Value,
        caller: &Caller,
    ) -> Result<Option<Value>, ToolError> {
        match self {
            Self::Text(template) if template.0.len() > 1 => {
                let write = |so_far: &mut String, _: &Placeholder, value: &Value| {
                    so_far.push_str(&encoding.escape(&as_text(value)));
                    Ok(())
                };
                let body = template.render(arguments, caller, write)?.ok_or_else(|| {
                    ToolError::new(format!("The body needs {}.", quoted(template.arguments())))
                })?;
                Ok(Some(body.into()))
            }
            _ => self.render(arguments, caller),
        }
    }

    /// A part whose argument is absent is left out.
    fn render(&self, arguments: &Value, caller: &Caller) -> Result<Option<Value>, ToolError> {
        let inner = |part: &Self| part.render(arguments, caller).transpose();
        match self {
            Self::Text(template) => match template.0.as_slice() {
                [Piece::Value(source)] => {
                    Ok(source.value(arguments, caller)?.map(|value| value.into_owned()))
                }
                _ => Ok(template.render_plain(arguments, caller)?.map(Value::from)),
            },
            Self::Array(items) => {
                items.iter().filter_map(inner).collect::<Result<_, _>>().map(Some)
            }
            Self::Object(fields) => {
                let field = |(key, part): &(String, Self)| {
                    Some(inner(part)?.map(|value| (key.clone(), value)))
                };
                fields.iter().filter_map(field).collect::<Result<_, _>>().map(Some)
            }
            Self::Constant(value) => Ok(Some(value.clone())),
        }
    }
}
