//! Checks a call's arguments as text, since rmcp's parsing would round a number or use gigabytes.

use haft::{ToolCall, Value, json, text::json};
use rmcp::model::JsonObject;
use serde::Deserialize;
use serde_json::value::RawValue;

/// Takes the place of such arguments on their way through rmcp, and holds the reason.
const REFUSED: &str = "haft/refused";

#[derive(Deserialize)]
struct Request<'a> {
    #[serde(borrow)]
    params: Params<'a>,
}

#[derive(Deserialize)]
struct Params<'a> {
    #[serde(borrow)]
    arguments: &'a RawValue,
}

/// What to read in place of a client's message, if it cannot be read as it is.
pub fn screen(message: &[u8]) -> Option<String> {
    let text = str::from_utf8(message).ok()?;
    json::check(text).err()?;
    let mut screened = text.to_owned();
    if let Ok(Request { params }) = serde_json::from_str(text)
        && let Err(reason) = json::check(params.arguments.get())
    {
        let refusal = json!({REFUSED: reason.to_string()}).to_string();
        screened = text.replacen(params.arguments.get(), &refusal, 1);
    }
    // rmcp answers that this is no request.
    let is_too_large = json::has_more_values_than(2 * json::MAX_VALUES, &screened);
    Some(if is_too_large { "{}".into() } else { screened })
}

pub fn call_of(name: String, arguments: Option<JsonObject>) -> ToolCall {
    match arguments.as_ref().and_then(|arguments| arguments.get(REFUSED)?.as_str()) {
        Some(reason) => {
            ToolCall { malformed: Some(reason.into()), ..ToolCall::new(name, Value::Null) }
        }
        None => ToolCall::new(name, arguments.map_or(Value::Null, Value::Object)),
    }
}
