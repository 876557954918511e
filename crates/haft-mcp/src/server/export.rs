//! Haft's tools and results in MCP's form.

use std::sync::Arc;

use haft::{
    Content, Definition, Effect, NotRunCause, Outcome, Pdf, Run, Stop, StopReason, ToolResult,
    Value, run::Record,
};
use rmcp::{
    ErrorData,
    model::{CallToolResult, ContentBlock, MetaObject, ResourceContents, Tool, ToolAnnotations},
};
use serde::Deserialize;

pub fn tool(definition: &Definition) -> Tool {
    let object = |schema: &Value| schema.as_object().cloned().map(Arc::new);
    let name = definition.name.clone();
    let description = definition.description_with_examples();
    let mut tool = Tool::new(name, description, object(&definition.parameters).unwrap_or_default());
    tool.output_schema = definition.returns.as_ref().and_then(object);
    let reads = definition.effect == Effect::Read;
    let hints = ToolAnnotations::new()
        .read_only(reads)
        .destructive(definition.effect == Effect::Destructive)
        .idempotent(reads)
        .open_world(definition.outbound || definition.untrusted);
    tool.annotations = Some(hints);
    tool
}

/// The result of the run's one call.
pub fn result(
    run: &Run,
    stop: &Stop,
    tool: Option<&Definition>,
) -> Result<CallToolResult, ErrorData> {
    let finished = run.entries().iter().find_map(|entry| match &entry.record {
        Record::Finished { result, execution, .. } => Some((result, execution)),
        _ => None,
    });
    let Some((result, execution)) = finished else {
        return Err(ErrorData::internal_error(format!("the call did not run: {stop}"), None));
    };
    if result.cause == Some(NotRunCause::UnknownTool) {
        return Err(ErrorData::invalid_params(result.text().into_owned(), None));
    }
    let payload = execution.payload.as_deref();
    let blocks = payload.and_then(|it| {
        it.blocks.iter().map(|block| ContentBlock::deserialize(block).ok()).collect()
    });
    let blocks = blocks.filter(|blocks: &Vec<_>| !blocks.is_empty());
    let mut exported = CallToolResult::success(
        blocks.unwrap_or_else(|| result.content.iter().map(block).collect()),
    );
    if stop.reason == StopReason::JournalError {
        let note = format!("[The server's journal could not be written: {}]", stop.detail);
        exported.content.push(ContentBlock::text(note));
    }
    exported.is_error = Some(result.is_error());
    exported.meta = (result.outcome == Outcome::Unknown)
        .then(|| MetaObject([(crate::OUTCOME_UNKNOWN.into(), true.into())].into_iter().collect()));
    exported.structured_content = payload.and_then(|payload| payload.structured.clone());

    if let Some(schema) = tool.and_then(|tool| tool.returns.as_ref())
        && exported.structured_content.is_none()
        && !result.is_error()
    {
        exported.structured_content = as_value(result, schema);
        if exported.structured_content.is_none() {
            // A client refuses a success that lacks the value which the schema promised.
            exported.is_error = Some(true);
            exported.content.insert(0, ContentBlock::text("The tool ran and succeeded, but its output was cut or redacted, and no longer fits its schema."));
        }
    }
    Ok(exported)
}

fn block(piece: &Content) -> ContentBlock {
    match piece {
        Content::Text(text) => ContentBlock::text(text),
        Content::Image(image) => ContentBlock::image(&image.base64, &image.media_type),
        Content::Pdf(pdf) => {
            let uri = format!("file:///{}", haft::text::url_encode(&pdf.name));
            let blob = ResourceContents::blob(&pdf.base64, uri).with_mime_type(Pdf::MEDIA_TYPE);
            ContentBlock::resource(blob)
        }
        _ => ContentBlock::text("[A piece of the result has no form in MCP.]"),
    }
}

fn as_value(result: &ToolResult, schema: &Value) -> Option<Value> {
    let text = result.text();
    let parsed = serde_json::from_str(&text).ok();
    match schema["type"].as_str() {
        Some("string") => parsed.filter(Value::is_string).or(Some(text.into())),
        Some(_) => parsed,
        None => parsed.or_else(|| schema.get("enum").map(|_| text.into())),
    }
}
