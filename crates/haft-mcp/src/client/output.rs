//! Turns a server's result into what a model is told.

use haft::{Content, Context, Image, Output, Payload, ToolError, Value, json};
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents, ServerResult};

pub fn read(result: ServerResult, context: &Context) -> Result<Output, ToolError> {
    let CallToolResult { content: blocks, structured_content: structured, is_error, meta, .. } =
        match result {
            ServerResult::CallToolResult(result) => result,
            ServerResult::EmptyResult(_) | ServerResult::TaskAckResult(_) => {
                CallToolResult::default()
            }
            other => {
                let start = haft::text::shorten(&context.mask(&json!(other).to_string()), 500);
                return Err(ToolError::cut_short(format!(
                    "The server's answer is not a tool's result: {start}"
                )));
            }
        };
    let is_plain =
        |block: &ContentBlock| matches!(block, ContentBlock::Text(_) | ContentBlock::Image(_));
    let has_more = structured.is_some() || !blocks.iter().all(is_plain);
    let kept = blocks.iter().filter(|_| has_more).map(|block| json!(block)).collect();

    let mut content: Vec<_> = blocks.into_iter().map(for_model).collect();
    if let Some(value) = structured.as_ref().filter(|value| !repeats(value, &content)) {
        content.push(value.to_string().into());
    }
    let mut output = Output::from(content);
    if has_more {
        output = output.with_payload(Payload { structured, blocks: kept });
    }
    match is_error {
        Some(true) if meta.is_some_and(|meta| meta.0.contains_key(crate::OUTCOME_UNKNOWN)) => {
            Err(ToolError::cut_short(output))
        }
        Some(true) => Err(ToolError::new(output)),
        _ => Ok(output),
    }
}

fn for_model(block: ContentBlock) -> Content {
    match block {
        ContentBlock::Text(text) => text.text.into(),
        ContentBlock::Image(image) => {
            Image { media_type: image.mime_type, base64: image.data }.into()
        }
        ContentBlock::Audio(audio) => format!("[Audio ({}) was left out.]", audio.mime_type).into(),
        ContentBlock::Resource(embedded) => match embedded.resource {
            ResourceContents::TextResourceContents { uri, text, .. } => {
                format!("[{uri}]\n{text}").into()
            }
            ResourceContents::BlobResourceContents { uri, mime_type, blob, .. } => {
                match mime_type {
                    Some(media_type) if media_type.starts_with("image/") => {
                        Image { media_type, base64: blob }.into()
                    }
                    _ => format!("[The binary content of {uri} was left out.]").into(),
                }
            }
            other => json!(other).to_string().into(),
        },
        other => json!(other).to_string().into(),
    }
}

/// Whether the content already says what the value does, as it is or inside one field. Servers
/// are told to send both.
fn repeats(value: &Value, content: &[Content]) -> bool {
    let wrapped = value
        .as_object()
        .filter(|fields| fields.len() == 1)
        .and_then(|fields| fields.values().next());
    let says = |piece: &Content, value: &Value| match piece {
        Content::Text(text) => {
            value == text || serde_json::from_str(text).is_ok_and(|read: Value| read == *value)
        }
        Content::Image(image) => value["data"] == image.base64,
    };
    let whole = |value| content.iter().any(|piece| says(piece, value));
    let by_item = |value: &Value| {
        let items =
            value.as_array().filter(|items| !items.is_empty() && items.len() == content.len());
        items.is_some_and(|items| content.iter().zip(items).all(|(piece, item)| says(piece, item)))
    };
    std::iter::once(value).chain(wrapped).any(|value| whole(value) || by_item(value))
}
