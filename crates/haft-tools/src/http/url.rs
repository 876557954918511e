//! Fills in a URL, whose origin no argument can touch.

use haft::{Caller, ToolError, Value, text::url_encode as encode};
use percent_encoding::percent_decode_str;
use reqwest::Url;

use crate::{
    Error,
    template::{Piece, Placeholder, Template, as_text},
};

pub struct UrlTemplate {
    pub origin: Url,
    segments: Vec<Template>,
    /// Each `name=value`, with its own text already encoded.
    query: Vec<Template>,
}

impl UrlTemplate {
    pub fn parse(url: &str, query: &[(String, String)], parameters: &Value) -> Result<Self, Error> {
        let url = url.trim().split('#').next().unwrap_or_default();
        let (url, inline_query) = url.split_once('?').unwrap_or((url, ""));
        let authority = url.find("://").map_or(0, |scheme| scheme + 3);
        let (origin, path) =
            url.split_at(url[authority..].find('/').map_or(url.len(), |at| authority + at));
        if origin.contains('{') {
            return Err(Error::Unsafe(
                "a placeholder before the URL's path would let the model choose the host".into(),
            ));
        }
        let origin =
            Url::parse(origin).ok().filter(|origin| matches!(origin.scheme(), "http" | "https"));
        let origin = origin.ok_or_else(|| {
            Error::Invalid("the URL must begin with http:// or https:// and a host".into())
        })?;

        let parse = |text: &str| Template::parse(text, parameters);
        let given = query.iter().map(|(name, value)| {
            let encode_text = |piece| {
                if let Piece::Text(text) = piece { Piece::Text(encode(&text)) } else { piece }
            };
            let value = parse(value)?.0.into_iter().map(encode_text);
            Ok(Template([Piece::Text(encode(name) + "=")].into_iter().chain(value).collect()))
        });
        Ok(Self {
            origin,
            segments: path.split('/').map(parse).collect::<Result<_, _>>()?,
            query: inline_query
                .split('&')
                .filter(|pair| !pair.is_empty())
                .map(parse)
                .chain(given)
                .collect::<Result<_, _>>()?,
        })
    }

    pub fn templates(&self) -> impl Iterator<Item = &Template> {
        self.segments.iter().chain(&self.query)
    }

    /// `more` joins the query, where its names are not taken.
    pub fn render(
        &self,
        arguments: &Value,
        caller: &Caller,
        more: Option<&serde_json::Map<String, Value>>,
    ) -> Result<Url, ToolError> {
        let encoded = |so_far: &mut String, _: &Placeholder, value: &Value| {
            so_far.push_str(&encode(&as_text(value)));
            Ok(())
        };
        let mut segments = Vec::new();
        for template in &self.segments {
            let segment = template.render(arguments, caller, encoded)?.unwrap_or_default();
            // Some servers decode a slash before they resolve the path.
            let climbs = percent_decode_str(&segment)
                .decode_utf8_lossy()
                .split(['/', '\\', ';'])
                .any(|step| step == "..");
            if template.constant().is_none() && (climbs || ["", "."].contains(&segment.as_str())) {
                let names = haft::text::quoted(template.arguments());
                return Err(ToolError::new(format!(
                    "{names} is part of a path, so it must not be missing, empty, `.` or hold `..` as a step."
                )));
            }
            segments.push(segment);
        }

        let mut pairs = Vec::new();
        for pair in &self.query {
            if let [Piece::Text(name), Piece::Value(source)] = pair.0.as_slice()
                && name.ends_with('=')
                && let Some(Value::Array(items)) = source.value(arguments, caller)?.as_deref()
            {
                pairs.extend(items.iter().map(|item| name.clone() + &encode(&as_text(item))));
            } else {
                pairs.extend(pair.render(arguments, caller, encoded)?);
            }
        }
        for (name, value) in more.into_iter().flatten().filter(|(_, value)| !value.is_null()) {
            let name = encode(name) + "=";
            if !pairs.iter().any(|pair| pair.starts_with(&name)) {
                let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
                pairs.extend(
                    values.iter().map(|value| [name.as_str(), &encode(&as_text(value))].concat()),
                );
            }
        }
        let mut url = self.origin.clone();
        url.set_path(&segments.join("/"));
        url.set_query(Some(pairs.join("&")).filter(|query| !query.is_empty()).as_deref());
        Ok(url)
    }
}
