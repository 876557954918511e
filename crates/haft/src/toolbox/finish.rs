//! Makes a tool's output fit to show to a model.

use std::{borrow::Cow, sync::Arc};

use serde_json::Value;

use crate::{
    Content, Definition, Image, Output, Payload, Secrets, ToolError, ToolResult, schema::Schema,
    text::cap,
};

/// What every provider takes. One refused image would break every later request.
const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const MAX_IMAGE_BASE64: usize = 5 << 20;

/// Holds output to the tool's `returns` schema, if it has one.
pub fn check_returns(
    output: Output,
    schema: Option<&Schema>,
    tool: &Definition,
) -> Result<Output, ToolError> {
    let Some(schema) = schema else { return Ok(output) };
    let text = output.text();
    let as_string = || schema.check(&Value::from(&*text));
    let checked = match output.payload.as_ref().and_then(|payload| payload.structured.as_ref()) {
        Some(value) => Ok(schema.check(value)),
        None => serde_json::from_str(&text).map(|value| schema.check(&value)),
    };
    let problem = match checked {
        _ if output.is_partial() => "- it is too large to check".into(),
        Ok(Ok(())) => return Ok(output),
        _ if output.payload.is_none() && as_string().is_ok() => return Ok(output),
        Ok(Err(problems)) => problems.to_string(),
        Err(error) => format!("- it is not JSON ({error})"),
    };
    let message =
        Output::from(format!("The tool ran, but its output is not what it promises:\n{problem}"));
    // A write has run, and its garbled report does not say whether it worked.
    Err(if tool.writes() { ToolError::cut_short(message) } else { ToolError::new(message) })
}

/// Masks secrets, applies the output cap, and leaves nothing that a provider would refuse. Says
/// whether the result is whole.
pub fn prepare_for_model(
    result: &mut ToolResult,
    omitted: u64,
    tool: &Definition,
    secrets: &Secrets,
) -> bool {
    result.content.retain(|piece| !piece.is_blank());
    for piece in &mut result.content {
        match piece {
            Content::Text(text) => {
                if let Cow::Owned(masked) = secrets.mask(text) {
                    *text = masked;
                }
            }
            Content::Image(image) => {
                if let Some(why) = unfit(image) {
                    *piece = format!("[An image was left out: {why}.]").into();
                }
            }
        }
    }
    let whole = cap(&mut result.content, tool.max_output, omitted);
    let has_words = result.content.iter().any(|piece| piece.as_text().is_some());
    if result.content.is_empty() || result.is_error() && !has_words {
        result.content.push(match result.is_error() {
            true => "The tool failed, and gave no reason.".into(),
            false => "The tool succeeded, and returned no output.".into(),
        });
    }
    whole
}

/// The payload with its secrets masked, unless that leaves it unreadable.
pub fn mask_payload(payload: Arc<Payload>, secrets: &Secrets) -> Option<Arc<Payload>> {
    if secrets.is_empty() {
        return Some(payload);
    }
    match secrets.mask(&serde_json::to_string(&payload).ok()?) {
        Cow::Borrowed(_) => Some(payload),
        Cow::Owned(masked) => serde_json::from_str(&masked).ok(),
    }
}

fn unfit(image: &Image) -> Option<String> {
    if !IMAGE_TYPES.contains(&image.media_type.as_str()) {
        return Some("models read only PNG, JPEG, GIF and WebP".into());
    }
    let size = image.base64.len();
    (size == 0 || size > MAX_IMAGE_BASE64)
        .then(|| format!("it has {size} bytes in base64, and the limit is {MAX_IMAGE_BASE64}"))
}
