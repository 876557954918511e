//! Turns a server's result into what a model is told.

use haft::{Content, Context, Image, Output, Payload, Pdf, ToolError, Value, json};
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents, ServerResult};
use serde::Deserialize;

pub fn read(result: ServerResult, context: &Context) -> Result<Output, ToolError> {
    let result = match result {
        ServerResult::CallToolResult(result) => result,
        ServerResult::EmptyResult(_) | ServerResult::TaskAckResult(_) => CallToolResult::default(),
        other => read_piece_by_piece(json!(other)).map_err(|other| {
            let start = haft::text::shorten(&context.mask(&other.to_string()), 500);
            ToolError::cut_short(format!("The server's answer is not a tool's result: {start}"))
        })?,
    };
    let CallToolResult { content: blocks, structured_content, is_error, meta, .. } = result;
    let structured = structured_content.filter(|value| !value.is_null());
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

/// For a result in which some part does not fit the protocol.
fn read_piece_by_piece(mut written: Value) -> Result<CallToolResult, Value> {
    let blocks = match written.get_mut("content").map(Value::take) {
        Some(Value::Array(blocks)) => blocks,
        Some(Value::Null) => Vec::new(),
        Some(lone) => vec![lone],
        None if written.get("structuredContent").is_some() => Vec::new(),
        None => return Err(written),
    };
    let mut result = CallToolResult::success(blocks.into_iter().map(read_block).collect());
    let is_error = &written["isError"];
    result.is_error = Some(is_error == true || is_error == "true" || is_error == 1);
    result.structured_content = written.get_mut("structuredContent").map(Value::take);
    Ok(result)
}

fn read_block(mut block: Value) -> ContentBlock {
    if let Some(fields) = block.as_object_mut() {
        fields.retain(|key, _| key != "annotations" && key != "_meta");
        // The type is found from the bytes anyway.
        if fields.get("type").is_some_and(|kind| kind == "image") {
            fields.entry("mimeType").or_insert("image/png".into());
        }
    }
    ContentBlock::deserialize(&block).unwrap_or_else(|_| {
        let text = block.as_str().or(block["text"].as_str());
        ContentBlock::text(text.map_or_else(|| block.to_string(), Into::into))
    })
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
                    Some(media_type) if media_type.eq_ignore_ascii_case(Pdf::MEDIA_TYPE) => {
                        let name = uri.rsplit('/').next().unwrap_or_default().into();
                        Pdf { name, base64: blob }.into()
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
        _ => false,
    };
    let whole = |value| content.iter().any(|piece| says(piece, value));
    let by_item = |value: &Value| {
        let items =
            value.as_array().filter(|items| !items.is_empty() && items.len() == content.len());
        items.is_some_and(|items| content.iter().zip(items).all(|(piece, item)| says(piece, item)))
    };
    std::iter::once(value).chain(wrapped).any(|value| whole(value) || by_item(value))
}
