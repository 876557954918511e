//! Gemini's `generateContent`: requests.

mod decode;
mod partial;

use serde_json::{Map, Value, json};

use super::{Decoder, Dialect, Exchange, Pair, Settings, object};
use crate::{
    Content, Pdf, ToolChoice,
    provider::{json::Json, tools::WireTool, workaround::Workarounds},
};

/// Stands in for the signature of a call that another model made.
pub const FOREIGN_SIGNATURE: &str = "skip_thought_signature_validator";

pub struct GenerateContent;

impl Dialect for GenerateContent {
    fn path(&self, model: &str, stream: bool) -> Vec<String> {
        let method = if stream { "streamGenerateContent" } else { "generateContent" };
        let model = model.strip_prefix("models/").unwrap_or(model);
        vec!["v1beta".into(), "models".into(), format!("{model}:{method}")]
    }

    fn query(&self, stream: bool) -> Option<(&'static str, &'static str)> {
        stream.then_some(("alt", "sse"))
    }

    fn key_header(&self) -> (&'static str, &'static str) {
        ("x-goog-api-key", "")
    }

    fn history_key(&self) -> &'static str {
        "contents"
    }

    fn settings(&self, settings: &Settings) -> Map<String, Value> {
        let format = settings.format.as_ref();
        let generation = object([
            ("maxOutputTokens", settings.max_tokens.map(Into::into)),
            ("responseMimeType", format.map(|_| "application/json".into())),
            ("responseJsonSchema", format.map(|format| format.schema.clone())),
        ]);
        let calling = settings.tool_choice.and_then(|choice| match choice {
            ToolChoice::Auto => None,
            ToolChoice::Any => Some(json!({"mode": "ANY"})),
            ToolChoice::None => Some(json!({"mode": "NONE"})),
            ToolChoice::Tool(name) => Some(json!({"mode": "ANY", "allowedFunctionNames": [name]})),
        });
        let mixes_tools = settings.has_own_tools
            && settings.tool_choice.is_some()
            && !settings.workarounds.contains(Workarounds::NO_SERVER_INVOCATIONS);
        let tool_config = object([
            ("functionCallingConfig", calling),
            ("includeServerSideToolInvocations", mixes_tools.then_some(true.into())),
        ]);
        object([
            ("generationConfig", Some(generation.into())),
            ("systemInstruction", settings.system.map(|text| json!({"parts": [{"text": text}]}))),
            ("toolConfig", (!tool_config.is_empty()).then(|| tool_config.into())),
        ])
    }

    fn tools(&self, tools: Vec<WireTool>, _: Workarounds) -> Vec<Value> {
        let declare = |tool: WireTool| json!({"name": tool.name, "description": tool.definition.description_with_examples(), "parametersJsonSchema": tool.schema});
        vec![json!({"functionDeclarations": tools.into_iter().map(declare).collect::<Value>()})]
    }

    fn user(&self, out: &mut Json, content: &[Content]) {
        out.next(r#"{"role":"user","parts":["#);
        for piece in content {
            write_part(out, piece);
        }
        out.raw("]}");
    }

    fn exchange(&self, out: &mut Json, exchange: &Exchange) {
        match exchange.native {
            Some(parts) => _ = out.next(r#"{"role":"model","parts":"#).raw(parts).raw("}"),
            None if exchange.is_only_native() => {}
            None => write_foreign_reply(out, exchange),
        }
        if exchange.results.is_empty() {
            return;
        }
        let mut apart = Vec::new();
        out.next(r#"{"role":"user","parts":["#);
        for pair in exchange.pairs() {
            out.next(r#"{"functionResponse":{"name":"#).value(&pair.name);
            if exchange.native.is_some() && !pair.id.is_empty() {
                out.raw(r#","id":"#).value(&pair.id);
            }
            // Always a string, because a `$ref` key in an object here would fail the request.
            let key = if pair.result.is_error() { "error" } else { "output" };
            out.raw(r#","response":{"#).value(key).raw(":").value(&pair.result.text()).raw("}");
            if exchange.workarounds.contains(Workarounds::ATTACHMENTS_APART) {
                apart.extend(pair.attachments_apart());
            } else if pair.attachments().next().is_some() {
                out.raw(r#","parts":["#);
                for attachment in pair.attachments() {
                    write_part(out, attachment);
                }
                out.raw("]");
            }
            out.raw("}}");
        }
        out.raw("]}");
        if !apart.is_empty() {
            self.user(out, &apart);
        }
    }

    fn decoder(&self, _: bool) -> Box<dyn Decoder> {
        Box::<decode::ContentDecoder>::default()
    }
}

fn write_part(out: &mut Json, piece: &Content) {
    let (media_type, base64) = match piece {
        Content::Text(text) => {
            out.next(r#"{"text":"#).value(text).raw("}");
            return;
        }
        Content::Image(image) => (image.media_type.as_str(), &image.base64),
        Content::Pdf(pdf) => (Pdf::MEDIA_TYPE, &pdf.base64),
    };
    out.next(r#"{"inlineData":{"mimeType":"#).value(media_type);
    out.raw(r#","data":"#).value(base64).raw("}}");
}

fn write_foreign_reply(out: &mut Json, exchange: &Exchange) {
    out.next(r#"{"role":"model","parts":["#);
    if let Some(text) = exchange.text() {
        out.next(r#"{"text":"#).value(text).raw("}");
    }
    for (position, Pair { name, call, .. }) in exchange.pairs().enumerate() {
        out.next(r#"{"functionCall":{"name":"#)
            .value(&name)
            .raw(r#","args":"#)
            .value(&call.arguments)
            .raw("}");
        if position == 0 {
            out.raw(r#","thoughtSignature":"#).value(FOREIGN_SIGNATURE);
        }
        out.raw("}");
    }
    out.raw("]}");
}
