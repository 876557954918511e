//! Roughly how many bytes a model reads for each part of a request. It costs no encoding.

use serde_json::Value;

use crate::{Content, Definition, Message, ToolResult};

/// For the framing of a message, call, result or tool.
const FRAME: u64 = 40;
/// As much text as an image costs.
pub const IMAGE: u64 = 6000;
/// A PDF's bytes for each byte of text that it costs.
const PDF_BYTES: u64 = 8;

pub fn of_message(message: &Message) -> u64 {
    match message {
        Message::User(content) => FRAME + of_content(content),
        Message::Model { reply, results } => {
            let calls =
                reply.calls.iter().map(|it| FRAME + it.name.len() as u64 + of_value(&it.arguments));
            let said = match &reply.native {
                Some(native) => native.json.len() as u64,
                None => reply.text.len() as u64 + calls.sum::<u64>(),
            };
            FRAME + said + results.iter().map(|result| FRAME + of_result(result)).sum::<u64>()
        }
    }
}

pub fn of_result(result: &ToolResult) -> u64 {
    of_content(&result.content)
}

fn of_content(content: &[Content]) -> u64 {
    let of_piece = |piece: &Content| match piece {
        Content::Text(text) => text.len() as u64,
        Content::Image(_) => IMAGE,
        Content::Pdf(pdf) => IMAGE + pdf.base64.len() as u64 / PDF_BYTES,
    };
    content.iter().map(of_piece).sum()
}

pub fn of_tool(tool: &Definition) -> u64 {
    let words = tool.name.len() + tool.description.len();
    FRAME + words as u64 + tool.examples.iter().chain([&tool.parameters]).map(of_value).sum::<u64>()
}

fn of_value(value: &Value) -> u64 {
    match value {
        Value::String(text) => text.len() as u64 + 3,
        Value::Array(items) => 2 + items.iter().map(of_value).sum::<u64>(),
        Value::Object(fields) => {
            2 + fields
                .iter()
                .map(|(key, field)| key.len() as u64 + 3 + of_value(field))
                .sum::<u64>()
        }
        _ => 6,
    }
}
