//! Anthropic Messages: requests.

mod decode;

use serde_json::{Map, Value, json};

use super::{Decoder, Dialect, Exchange, Holding, Settings, Threads, object};
use crate::{
    Content, Pdf, ToolChoice,
    provider::{
        json::{self, Json},
        tools::WireTool,
        workaround::Workarounds,
    },
};

/// The API has no default of its own. Thinking counts towards it.
const DEFAULT_MAX_TOKENS: u32 = 32_000;
const SMALL_MAX_TOKENS: u32 = 8192;

pub struct Messages;

impl Dialect for Messages {
    fn path(&self, _: &str, _: bool) -> Vec<String> {
        vec!["v1".into(), "messages".into()]
    }

    // The version that the recordings were made with, and that compatible servers know.
    fn headers(&self) -> &'static [(&'static str, &'static str)] {
        &[("anthropic-version", "2023-06-01")]
    }

    fn key_header(&self) -> (&'static str, &'static str) {
        ("x-api-key", "")
    }

    fn default_max_tokens(&self) -> Option<u32> {
        Some(DEFAULT_MAX_TOKENS)
    }

    fn threads(&self) -> Option<Threads> {
        let header = Some(("anthropic-beta", "message-threads-2026-08-12"));
        Some(Threads { keep_tools: true, header })
    }

    // Markers on the tools and the system prompt let runs share that prefix. The one at the top
    // level follows the end of the history.
    fn settings(&self, settings: &Settings) -> Map<String, Value> {
        let marker = || cache_marker(settings.workarounds);
        let thread = match settings.holding {
            Holding::Client => None,
            Holding::NewThread => Some(json!({"type": "create"})),
            Holding::After(id) => Some(json!({"type": "continue", "previous_message_id": id})),
        };
        let is_continued = matches!(settings.holding, Holding::After(_));
        let system = settings.system.filter(|_| !is_continued).map(|text| {
            json!([object([
                ("type", Some("text".into())),
                ("text", Some(text.into())),
                ("cache_control", marker())
            ])])
        });
        let max_tokens = match settings.max_tokens.unwrap_or(DEFAULT_MAX_TOKENS) {
            DEFAULT_MAX_TOKENS if settings.workarounds.contains(Workarounds::SMALL_BUDGET) => {
                SMALL_MAX_TOKENS
            }
            chosen => chosen,
        };
        let format = |schema| json!({"format": {"type": "json_schema", "schema": schema}});
        object([
            ("model", Some(settings.model.into())),
            ("max_tokens", Some(max_tokens.into())),
            ("stream", settings.stream.then_some(true.into())),
            ("thread", thread),
            ("system", system),
            (
                "tool_choice",
                settings
                    .tool_choice
                    .and_then(|choice| tool_choice(choice, settings.parallel_calls)),
            ),
            ("output_config", settings.format.as_ref().map(|wire| format(&wire.schema))),
            ("cache_control", marker()),
        ])
    }

    fn tools(&self, tools: Vec<WireTool>, workarounds: Workarounds) -> Vec<Value> {
        let last = tools.len() - 1;
        let encode = |(index, tool): (usize, WireTool)| {
            let (description, examples) =
                if workarounds.contains(Workarounds::EXAMPLES_IN_DESCRIPTIONS) {
                    (tool.definition.description_with_examples(), &[][..])
                } else {
                    (tool.definition.description.clone(), &tool.definition.examples[..])
                };
            Value::Object(object([
                ("name", Some(tool.name.into())),
                ("description", Some(description.into())),
                ("input_schema", Some(tool.schema)),
                ("input_examples", (!examples.is_empty()).then(|| examples.into())),
                ("strict", tool.strict.then_some(true.into())),
                ("cache_control", cache_marker(workarounds).filter(|_| index == last)),
            ]))
        };
        tools.into_iter().enumerate().map(encode).collect()
    }

    fn user(&self, out: &mut Json, content: &[Content]) {
        write_content(out.next(r#"{"role":"user","content":"#), content).raw("}");
    }

    fn exchange(&self, out: &mut Json, exchange: &Exchange) {
        if exchange.native.is_none() && exchange.is_only_native() {
            return;
        }
        if !exchange.is_held {
            write_reply(out.next(r#"{"role":"assistant","content":"#), exchange).raw("}");
        }
        if exchange.results.is_empty() {
            return;
        }
        out.next(r#"{"role":"user","content":["#);
        for pair in exchange.pairs() {
            out.next(r#"{"type":"tool_result","tool_use_id":"#)
                .value(&pair.id)
                .raw(r#","content":"#);
            if pair.result.is_error() {
                // An error may hold nothing but text.
                out.value(&pair.result.text()).raw(r#","is_error":true}"#);
            } else {
                write_content(out, &pair.result.content).raw("}");
            }
        }
        out.raw("]}");
    }

    fn decoder(&self, _: bool) -> Box<dyn Decoder> {
        Box::<decode::MessageDecoder>::default()
    }
}

fn cache_marker(workarounds: Workarounds) -> Option<Value> {
    (!workarounds.contains(Workarounds::NO_CACHE_MARKERS)).then(|| json!({"type": "ephemeral"}))
}

fn tool_choice(choice: &ToolChoice, parallel_calls: bool) -> Option<Value> {
    let mut encoded = match choice {
        ToolChoice::Auto if parallel_calls => return None,
        ToolChoice::None => return Some(json!({"type": "none"})),
        ToolChoice::Auto => json!({"type": "auto"}),
        ToolChoice::Any => json!({"type": "any"}),
        ToolChoice::Tool(name) => json!({"type": "tool", "name": name}),
    };
    if !parallel_calls {
        encoded["disable_parallel_tool_use"] = true.into();
    }
    Some(encoded)
}

fn write_content<'j>(out: &'j mut Json, content: &[Content]) -> &'j mut Json {
    if let [Content::Text(text)] = content {
        return out.value(text);
    }
    out.raw("[");
    for piece in content {
        match piece {
            Content::Text(text) => out.next(r#"{"type":"text","text":"#).value(text).raw("}"),
            Content::Image(image) => out
                .next(r#"{"type":"image","source":{"type":"base64","media_type":"#)
                .value(&image.media_type)
                .raw(r#","data":"#)
                .value(&image.base64)
                .raw("}}"),
            Content::Pdf(pdf) => out
                .next(r#"{"type":"document","source":{"type":"base64","media_type":"#)
                .value(Pdf::MEDIA_TYPE)
                .raw(r#","data":"#)
                .value(&pdf.base64)
                .raw("}}"),
        };
    }
    out.raw("]")
}

fn write_reply<'j>(out: &'j mut Json, exchange: &Exchange) -> &'j mut Json {
    match exchange.native {
        Some(blocks) if !exchange.stale_thinking => return out.raw(blocks),
        Some(blocks) => {
            out.raw("[");
            for block in json::items(blocks) {
                if !json::type_of(block.get()).is_some_and(is_thinking) {
                    out.next(block.get());
                }
            }
        }
        None => {
            out.raw("[");
            if let Some(text) = exchange.text() {
                out.next(r#"{"type":"text","text":"#).value(text).raw("}");
            }
            for pair in exchange.pairs() {
                out.next(r#"{"type":"tool_use","id":"#).value(&pair.id);
                out.raw(r#","name":"#).value(&pair.name);
                out.raw(r#","input":"#).value(&pair.call.arguments).raw("}");
            }
        }
    }
    out.raw("]")
}

fn is_thinking(block_type: &str) -> bool {
    matches!(block_type, "thinking" | "redacted_thinking")
}
