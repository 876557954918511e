//! Writes a body as its content type says.

use haft::{Value, text::url_encode};
use mime::Mime;
use reqwest::{RequestBuilder, multipart::Form};

use crate::{Error, template::as_text};

#[derive(Clone, Copy, PartialEq)]
pub enum Encoding {
    Json,
    Form,
    Multipart,
    Xml,
    Text,
}

impl Encoding {
    pub fn of(content_type: &str) -> Result<Self, Error> {
        let parsed: Mime = content_type.trim().parse().map_err(|_| {
            Error::Invalid(format!("`{content_type}` is not a content type; write a fixed one"))
        })?;
        Ok(match parsed.suffix().unwrap_or(parsed.subtype()) {
            mime::JSON => Self::Json,
            mime::WWW_FORM_URLENCODED => Self::Form,
            mime::FORM_DATA => Self::Multipart,
            mime::XML | mime::HTML => Self::Xml,
            _ => Self::Text,
        })
    }

    /// A value as it stands inside a body that is written as one string.
    pub fn escape(self, text: &str) -> String {
        const ENTITIES: [(char, &str); 5] =
            [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;"), ('\'', "&apos;")];
        match self {
            Self::Form => url_encode(text),
            Self::Xml => {
                ENTITIES.iter().fold(text.into(), |text, (c, entity)| text.replace(*c, entity))
            }
            Self::Json | Self::Multipart | Self::Text => text.into(),
        }
    }

    pub fn write(self, request: RequestBuilder, body: Value) -> RequestBuilder {
        match (self, body) {
            (Self::Json, body) => request.body(body.to_string()),
            (Self::Multipart, body) => {
                let add = |form: Form, (name, value)| form.text(name, value);
                request.multipart(fields(&body).into_iter().fold(Form::new(), add))
            }
            (Self::Form, body @ Value::Object(_)) => {
                let pair =
                    |(name, value): &(String, String)| url_encode(name) + "=" + &url_encode(value);
                request.body(fields(&body).iter().map(pair).collect::<Vec<_>>().join("&"))
            }
            (_, body) => request.body(as_text(&body).into_owned()),
        }
    }
}

/// An object as a form's fields. A list repeats its name, and what is nested is named `a[b]`.
fn fields(body: &Value) -> Vec<(String, String)> {
    let mut fields = Vec::new();
    for (name, value) in body.as_object().into_iter().flatten() {
        add_field(name.clone(), value, &mut fields);
    }
    fields
}

fn add_field(name: String, value: &Value, fields: &mut Vec<(String, String)>) {
    match value {
        Value::Null => {}
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                let name = if item.is_object() { format!("{name}[{index}]") } else { name.clone() };
                add_field(name, item, fields);
            }
        }
        Value::Object(inner) => {
            for (key, value) in inner {
                add_field(format!("{name}[{key}]"), value, fields);
            }
        }
        scalar => fields.push((name, as_text(scalar).into_owned())),
    }
}
