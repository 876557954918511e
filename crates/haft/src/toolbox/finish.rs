//! Makes a tool's output fit to show to a model.

use std::{borrow::Cow, sync::Arc};

use serde_json::Value;

use crate::{
    Content, Definition, Output, Payload, Secrets, ToolError, ToolResult,
    cut::{Handle, cut, fits},
    run::MAX_STORED_CHARACTERS,
    schema::{Schema, SchemaError, Vocabulary},
};

/// A tool's `returns` schema.
pub struct Returns {
    schema: Schema,
    vocabulary: Vocabulary,
}

impl Returns {
    pub fn new(mut schema: Value) -> Result<Self, SchemaError> {
        // Any text would fit it otherwise.
        if let Some(root) = schema.as_object_mut() {
            for (keyword, kind) in
                [("properties", "object"), ("required", "object"), ("items", "array")]
            {
                if root.contains_key(keyword) {
                    root.entry("type").or_insert(kind.into());
                }
            }
        }
        let schema = Schema::new(schema)?;
        Ok(Self { vocabulary: Vocabulary::of(schema.json()), schema })
    }

    /// Holds output to the schema. Output with none but the schema's own words is trusted.
    pub fn check(&self, mut output: Output, tool: &Definition) -> Result<Output, ToolError> {
        if let Some(problem) = self.find_problem(&output) {
            if tool.literal {
                // Its author is not here to mend it, and the result is the model's best evidence.
                let note =
                    format!("[This result does not fit the tool's output schema:\n{problem}]");
                output.content.push(note.into());
                output.trusted = false;
                return Ok(output);
            }
            let message =
                format!("The tool ran, but its output is not what it promises:\n{problem}");
            // A write has run, and its garbled report does not say whether it worked.
            let error = if tool.writes() { ToolError::cut_short } else { ToolError::new };
            return Err(error(message));
        }
        let is_covered =
            |piece: &Content| piece.as_text().is_some_and(|text| self.vocabulary.covers(text));
        output.trusted |= !tool.untrusted_definition && output.content.iter().all(is_covered);
        Ok(output)
    }

    fn find_problem(&self, output: &Output) -> Option<String> {
        if output.is_partial() {
            return Some("- it is too large to check".into());
        }
        let text = output.text();
        let checked = match output.payload.as_ref().and_then(|it| it.structured.as_ref()) {
            Some(value) => Ok(self.schema.check(value)),
            None => serde_json::from_str(&text).map(|value| self.schema.check(&value)),
        };
        let fits_as_string = || self.schema.check(&Value::from(&*text)).is_ok();
        match checked {
            Ok(Ok(())) => None,
            _ if output.payload.is_none() && fits_as_string() => None,
            Ok(Err(problems)) => Some(problems.to_string()),
            Err(error) => Some(format!("- it is not JSON ({error})")),
        }
    }
}

/// Masks secrets, and leaves nothing that a provider would refuse.
pub fn prepare_for_model(result: &mut ToolResult, secrets: &Secrets) {
    result.content.retain(|piece| !piece.is_blank());
    for piece in &mut result.content {
        match piece {
            Content::Text(text) => secrets.mask_in_place(text),
            attachment => attachment.make_sendable(),
        }
    }
    let has_words = result.content.iter().any(|piece| piece.as_text().is_some());
    if result.content.is_empty() || result.is_error() && !has_words {
        result.content.push(if result.is_error() {
            "The tool failed, and gave no reason.".into()
        } else {
            "The tool succeeded, and returned no output.".into()
        });
    }
}

/// Whether a result must be cut. `omitted` counts characters that were dropped from its middle.
pub fn is_over_cap(result: &ToolResult, omitted: u64, tool: &Definition) -> bool {
    omitted > 0 || !fits(&result.content, tool.max_output)
}

/// Cuts a result to its tool's cap. With a handle, returns the text to store behind that.
pub fn apply_cap(
    result: &mut ToolResult,
    omitted: u64,
    tool: &Definition,
    handle: Option<Handle>,
) -> Option<Arc<str>> {
    let text = result.text();
    let shown = cut(&text, tool.max_output, omitted, handle);
    let whole = handle.map(|_| cut(&text, MAX_STORED_CHARACTERS, omitted, None).into());
    result.content.retain(|piece| piece.as_text().is_none());
    result.content.insert(0, Content::Text(shown));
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
