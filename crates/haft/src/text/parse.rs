//! Parsing the JSON that a model wrote.

use serde_json::Value;

use super::json;

/// Well below serde_json's limit of 128, so that a stored run can always be read back.
const MAX_DEPTH: usize = 64;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Unreadable {
    #[error("they are not valid JSON ({0})")]
    Syntax(#[from] serde_json::Error),
    #[error(transparent)]
    Unfit(#[from] json::Unfit),
}

/// Parses JSON that a model wrote, unless that would change a number or cost too much.
pub(crate) fn parse_exactly(text: &str) -> Result<Value, Unreadable> {
    json::check(text)?;
    Ok(serde_json::from_str(text)?)
}

pub(crate) fn check_depth(value: &Value) -> Result<(), String> {
    let refusal = || format!("the values are nested more than {MAX_DEPTH} levels deep");
    is_within_depth(value, MAX_DEPTH).then_some(()).ok_or_else(refusal)
}

fn is_within_depth(value: &Value, depth: usize) -> bool {
    let fits = |inner| is_within_depth(inner, depth - 1);
    match value {
        Value::Array(items) => depth > 0 && items.iter().all(fits),
        Value::Object(fields) => depth > 0 && fields.values().all(fits),
        _ => true,
    }
}
