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
    Content, ToolChoice,
    provider::{
        concession::{Concession, Concessions},
        json::{Json, encode},
        tools::WireTool,
    },
};

pub struct Chat;

impl Dialect for Chat {
    fn path(&self, _: &str, _: bool) -> Vec<String> {
        vec!["chat".into(), "completions".into()]
    }

    fn settings(&self, settings: &Settings) -> Map<String, Value> {
        let conceded = |concession| settings.concessions.has(concession);
        let has_tools = settings.tool_choice.is_some();
        let max_tokens =
            if conceded(Concession::OldMaxTokens) { "max_tokens" } else { "max_completion_tokens" };
        let wants_usage = settings.stream && !conceded(Concession::NoStreamOptions);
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
                (has_tools && conceded(Concession::NoReasoning)).then(|| "none".into()),
            ),
            ("response_format", format),
        ])
    }

    fn tools(&self, tools: Vec<WireTool>, _: Concessions) -> Vec<Value> {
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

    fn system_message(&self, out: &mut Json, system: &str) {
        out.next(r#"{"role":"system","content":"#).value(system).raw("}");
    }

    fn user(&self, out: &mut Json, content: &[Content]) {
        out.next(r#"{"role":"user","content":"#);
        if content.iter().all(|piece| piece.as_image().is_none()) {
            out.value(&Content::join_text(content)).raw("}");
            return;
        }
        out.raw("[");
        for piece in content {
            match piece {
                Content::Text(text) => out.next(r#"{"type":"text","text":"#).value(text).raw("}"),
                Content::Image(image) => out
                    .next(r#"{"type":"image_url","image_url":{"url":"#)
                    .value(&data_url(image))
                    .raw("}}"),
            };
        }
        out.raw("]}");
    }

    fn exchange(&self, out: &mut Json, exchange: &Exchange) {
        match exchange.native {
            Some(message) => _ = out.next(message),
            None if exchange.is_only_native() => {}
            None => write_foreign_reply(out, exchange),
        }
        let mut images = Vec::new();
        for pair in exchange.pairs() {
            out.next(r#"{"role":"tool","tool_call_id":"#).value(&pair.id);
            out.raw(r#","content":"#).value(&pair.flagged_text()).raw("}");
            images.extend(pair.images_apart());
        }
        if !images.is_empty() {
            self.user(out, &images);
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

fn write_foreign_reply(out: &mut Json, exchange: &Exchange) {
    out.next(r#"{"role":"assistant","content":"#).value(&exchange.text());
    if !exchange.reply.calls.is_empty() {
        if exchange.concessions.has(Concession::PlaceholderReasoning) {
            out.raw(r#","reasoning_content":"""#);
        }
        let signed = exchange.concessions.has(Concession::PlaceholderSignature);
        let extra =
            signed.then(|| encode(&json!({"google": {"thought_signature": FOREIGN_SIGNATURE}})));
        out.raw(r#","tool_calls":["#);
        for Pair { id, name, call, .. } in exchange.pairs() {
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
