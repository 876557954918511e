//! Chat Completions: requests.

mod calls;
mod decode;
mod think_tags;

pub(super) use decode::CacheCounts;
use serde_json::{Map, Value, json};

use super::{
    Decoder, Dialect, Exchange, Pair, Settings, data_url, gemini::FOREIGN_SIGNATURE, object,
};
use crate::{
    Content, Pdf, ToolChoice,
    provider::{
        json::{Json, encode},
        tools::WireTool,
        workaround::Workarounds,
    },
};

/// In one message of a request.
const MAX_CALLS: usize = 128;

pub struct Chat;

impl Dialect for Chat {
    fn path(&self, _: &str, _: bool) -> Vec<String> {
        vec!["chat".into(), "completions".into()]
    }

    fn settings(&self, settings: &Settings) -> Map<String, Value> {
        let uses = |workaround| settings.workarounds.contains(workaround);
        let has_tools = settings.tool_choice.is_some();
        // Other servers may ignore the newer name in silence, while the older is refused aloud.
        let takes_newer = settings.at_vendor != uses(Workarounds::OTHER_MAX_TOKENS);
        let max_tokens = if takes_newer { "max_completion_tokens" } else { "max_tokens" };
        let wants_usage = settings.stream && !uses(Workarounds::NO_STREAM_OPTIONS);
        let format = settings.format.as_ref().map(|format| {
            let schema =
                json!({"name": "answer", "schema": format.schema, "strict": format.strict});
            json!({"type": "json_schema", "json_schema": schema})
        });
        let named = |name: &str| json!({"type": "function", "function": {"name": name}});
        object([
            ("model", Some(settings.model.into())),
            (max_tokens, settings.max_tokens.map(Into::into)),
            ("stream", settings.stream.then_some(true.into())),
            ("stream_options", wants_usage.then(|| json!({"include_usage": true}))),
            ("tool_choice", tool_choice(settings, named)),
            (
                "parallel_tool_calls",
                (has_tools && !settings.parallel_calls).then_some(false.into()),
            ),
            (
                "reasoning_effort",
                (has_tools && uses(Workarounds::NO_REASONING)).then(|| "none".into()),
            ),
            ("response_format", format),
        ])
    }

    fn tools(&self, tools: Vec<WireTool>, _: Workarounds) -> Vec<Value> {
        let encode = |tool: WireTool| {
            let function = object([
                ("name", Some(tool.name.as_ref().into())),
                ("description", Some(tool.definition.description_with_examples().into())),
                ("parameters", Some(tool.schema)),
                ("strict", tool.strict.then_some(true.into())),
            ]);
            json!({"type": "function", "function": function})
        };
        tools.into_iter().map(encode).collect()
    }

    fn system_message(&self, out: &mut Json, system: &str, _: Workarounds) {
        out.next(r#"{"role":"system","content":"#).value(system).raw("}");
    }

    fn user(&self, out: &mut Json, content: &[Content]) {
        out.next(r#"{"role":"user","content":"#);
        if !content.iter().any(Content::is_attachment) {
            out.value(&Content::join_text(content)).raw("}");
            return;
        }
        out.raw("[");
        for piece in content {
            match piece {
                Content::Text(text) => out.next(r#"{"type":"text","text":"#).value(text).raw("}"),
                Content::Image(image) => out
                    .next(r#"{"type":"image_url","image_url":{"url":"#)
                    .value(&data_url(&image.media_type, &image.base64))
                    .raw("}}"),
                Content::Pdf(pdf) => out
                    .next(r#"{"type":"file","file":{"filename":"#)
                    .value(&pdf.name)
                    .raw(r#","file_data":"#)
                    .value(&data_url(Pdf::MEDIA_TYPE, &pdf.base64))
                    .raw("}}"),
            };
        }
        out.raw("]}");
    }

    fn exchange(&self, out: &mut Json, exchange: &Exchange) {
        let exchange = &Exchange {
            native: exchange.native.filter(|_| exchange.results.len() <= MAX_CALLS),
            ..*exchange
        };
        match exchange.native {
            Some(message) => _ = out.next(message),
            None if exchange.is_only_native() => {}
            None => write_foreign_reply(out, exchange, 0),
        }
        let mut attachments = Vec::new();
        for (position, pair) in exchange.pairs().enumerate() {
            if position > 0 && position % MAX_CALLS == 0 {
                write_foreign_reply(out, exchange, position);
            }
            out.next(r#"{"role":"tool","tool_call_id":"#).value(&pair.id);
            out.raw(r#","content":"#).value(&pair.flagged_text()).raw("}");
            attachments.extend(pair.attachments_apart());
        }
        if !attachments.is_empty() {
            self.user(out, &attachments);
        }
    }

    fn decoder(&self, _: bool) -> Box<dyn Decoder> {
        Box::<decode::ChatDecoder>::default()
    }
}

/// OpenAI's two endpoints differ only in how they name one tool.
pub(super) fn tool_choice(settings: &Settings, named: impl Fn(&str) -> Value) -> Option<Value> {
    match settings.tool_choice? {
        ToolChoice::Auto => None,
        ToolChoice::Any => Some("required".into()),
        ToolChoice::None => Some("none".into()),
        ToolChoice::Tool(name) => Some(named(name)),
    }
}

/// With as many calls as one message may hold, from this one on.
fn write_foreign_reply(out: &mut Json, exchange: &Exchange, first_call: usize) {
    let text = exchange.text().filter(|_| first_call == 0);
    out.next(r#"{"role":"assistant","content":"#).value(&text);
    if !exchange.reply.calls.is_empty() {
        if exchange.workarounds.contains(Workarounds::PLACEHOLDER_REASONING) {
            out.raw(r#","reasoning_content":"""#);
        }
        let signed = exchange.workarounds.contains(Workarounds::PLACEHOLDER_SIGNATURE);
        let extra =
            signed.then(|| encode(&json!({"google": {"thought_signature": FOREIGN_SIGNATURE}})));
        out.raw(r#","tool_calls":["#);
        for Pair { id, name, call, .. } in exchange.pairs().skip(first_call).take(MAX_CALLS) {
            write_call(out, &id, &name, &call.arguments.to_string(), extra.as_deref());
        }
        out.raw("]");
    }
    out.raw("}");
}

fn write_call(out: &mut Json, id: &str, name: &str, arguments: &str, extra_content: Option<&str>) {
    out.next(r#"{"id":"#).value(id).raw(r#","type":"function","function":{"name":"#).value(name);
    out.raw(r#","arguments":"#).value(arguments).raw("}");
    if let Some(extra) = extra_content {
        out.raw(r#","extra_content":"#).raw(extra);
    }
    out.raw("}");
}
