//! OpenAI Responses: requests.

mod decode;

use serde_json::{Map, Value, json};

use super::{
    Decoder, Dialect, Exchange, Holding, Settings, Threads, chat::tool_choice, data_url, object,
};
use crate::{
    Content, Pdf,
    provider::{json::Json, tools::WireTool, workaround::Workarounds},
};

pub struct Responses;

impl Dialect for Responses {
    fn path(&self, _: &str, _: bool) -> Vec<String> {
        vec!["responses".into()]
    }

    fn history_key(&self) -> &'static str {
        "input"
    }

    fn threads(&self) -> Option<Threads> {
        Some(Threads { keep_tools: false, header: None })
    }

    fn settings(&self, settings: &Settings) -> Map<String, Value> {
        let format = settings.format.as_ref().map(|format| {
            json!({"format": {"type": "json_schema", "name": "answer", "schema": format.schema, "strict": format.strict}})
        });
        let uses = |workaround| settings.workarounds.contains(workaround);
        let one_at_a_time = settings.tool_choice.is_some() && !settings.parallel_calls;
        let previous = match settings.holding {
            Holding::After(id) => Some(id.into()),
            _ => None,
        };
        object([
            ("model", Some(settings.model.into())),
            ("store", Some((settings.holding != Holding::Client).into())),
            ("previous_response_id", previous),
            (
                "instructions",
                settings
                    .system
                    .filter(|_| uses(Workarounds::SYSTEM_AS_INSTRUCTIONS))
                    .map(Into::into),
            ),
            // Only OpenAI itself sends it unasked.
            (
                "include",
                (!uses(Workarounds::NO_INCLUDE)).then(|| json!(["reasoning.encrypted_content"])),
            ),
            ("max_output_tokens", settings.max_tokens.map(Into::into)),
            ("stream", settings.stream.then_some(true.into())),
            (
                "tool_choice",
                tool_choice(settings, |name| json!({"type": "function", "name": name})),
            ),
            ("parallel_tool_calls", one_at_a_time.then_some(false.into())),
            ("text", format),
        ])
    }

    // Leaving `strict` out would turn it on.
    fn tools(&self, tools: Vec<WireTool>, _: Workarounds) -> Vec<Value> {
        let encode = |tool: WireTool| {
            json!({
                "type": "function",
                "name": tool.name,
                "description": tool.definition.description_with_examples(),
                "parameters": tool.schema,
                "strict": tool.strict,
            })
        };
        tools.into_iter().map(encode).collect()
    }

    // Some models cache a leading message, and not `instructions`.
    fn system_message(&self, out: &mut Json, system: &str, workarounds: Workarounds) {
        if !workarounds.contains(Workarounds::SYSTEM_AS_INSTRUCTIONS) {
            out.next(r#"{"role":"system","content":"#).value(system).raw("}");
        }
    }

    fn user(&self, out: &mut Json, content: &[Content]) {
        write_content(out.next(r#"{"role":"user","content":"#), content).raw("}");
    }

    fn exchange(&self, out: &mut Json, exchange: &Exchange) {
        match exchange.native.and_then(|items| items.strip_prefix('[')?.strip_suffix(']')) {
            _ if exchange.is_held => {}
            Some(items) => _ = out.next(items),
            None => write_foreign_reply(out, exchange),
        }
        for pair in exchange.pairs() {
            out.next(r#"{"type":"function_call_output","call_id":"#)
                .value(&pair.id)
                .raw(r#","output":"#);
            if pair.attachments().next().is_none() {
                out.value(&pair.flagged_text());
            } else {
                let mut content = vec![pair.flagged_text().into()];
                content.extend(pair.attachments().cloned());
                write_content(out, &content);
            }
            out.raw("}");
        }
    }

    fn decoder(&self, server_stores: bool) -> Box<dyn Decoder> {
        Box::new(decode::ResponseDecoder::new(server_stores))
    }
}

fn write_content<'j>(out: &'j mut Json, content: &[Content]) -> &'j mut Json {
    if let [Content::Text(text)] = content {
        return out.value(text);
    }
    let part = |piece: &Content| match piece {
        Content::Text(text) => json!({"type": "input_text", "text": text}),
        Content::Image(image) => {
            let url = data_url(&image.media_type, &image.base64);
            json!({"type": "input_image", "image_url": url, "detail": "auto"})
        }
        Content::Pdf(pdf) => {
            let url = data_url(Pdf::MEDIA_TYPE, &pdf.base64);
            json!({"type": "input_file", "filename": pdf.name, "file_data": url})
        }
    };
    out.value(&content.iter().map(part).collect::<Value>())
}

fn write_foreign_reply(out: &mut Json, exchange: &Exchange) {
    if let Some(text) = exchange.text() {
        out.next(r#"{"type":"message","role":"assistant","content":"#).value(text).raw("}");
    }
    for pair in exchange.pairs() {
        out.next(r#"{"type":"function_call","call_id":"#).value(&pair.id);
        out.raw(r#","name":"#).value(&pair.name);
        out.raw(r#","arguments":"#).value(&pair.call.arguments.to_string()).raw("}");
    }
}
