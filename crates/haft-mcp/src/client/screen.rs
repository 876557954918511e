//! Mends a server's messages before rmcp reads them. It drops one that it cannot read, and the
//! call would then wait for its whole timeout.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use haft::{Value, json, text::json};
use rmcp::model::ErrorCode;
use serde::Deserialize;
use serde_json::value::RawValue;

const MAX_DEPTH: usize = 120;
const MAX_VALUES: usize = 2_000_000;
/// A server's further requests are dropped until it has taken something that was sent to it.
const MAX_UNANSWERED: usize = 256;

#[derive(Deserialize)]
struct Envelope<'a> {
    jsonrpc: Option<&'a RawValue>,
    id: Option<&'a RawValue>,
    method: Option<&'a RawValue>,
    #[serde(borrow)]
    result: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
}

#[derive(Clone, Default)]
pub struct Screen {
    unanswered: Arc<AtomicUsize>,
}

impl Screen {
    /// Says that the server has taken some bytes.
    pub fn note_write(&self) {
        self.unanswered.store(0, Relaxed);
    }

    /// What to read in place of this message, unless it is noise. An empty text is passed over.
    pub fn message(&self, bytes: &[u8]) -> Option<String> {
        let text = String::from_utf8_lossy(bytes);
        let text = text.trim_start_matches('\u{feff}');
        if !text.starts_with('{') {
            return None;
        }
        let text = json::mend(text);
        let envelope: Envelope = match serde_json::from_str(&text) {
            Ok(envelope) => envelope,
            Err(error) => return Some(unreadable(&find_id(&text)?, &error.to_string())),
        };
        let excess = if json::has_more_values_than(MAX_VALUES, &text) {
            Some(format!("it has more than {MAX_VALUES} values"))
        } else {
            (json::depth(&text) > MAX_DEPTH)
                .then(|| format!("it is nested over {MAX_DEPTH} levels deep"))
        };
        let (Some(id), None) = (envelope.id, envelope.method) else {
            let is_flood =
                envelope.id.is_some() && self.unanswered.fetch_add(1, Relaxed) >= MAX_UNANSWERED;
            return Some(if is_flood || excess.is_some() { String::new() } else { text });
        };
        // Some other program's log may have an `id` too.
        envelope.jsonrpc.or(envelope.result).or(envelope.error)?;
        let id: Value = serde_json::from_str(id.get()).ok()?;
        Some(match (excess, envelope.error, envelope.result) {
            (Some(excess), ..) => unreadable(&id, &excess),
            (_, Some(error), _) => error_answer(&id, serde_json::from_str(error.get()).ok()?),
            (.., Some(result)) => format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#),
            _ => unreadable(&id, "it has neither a result nor an error"),
        })
    }
}

fn unreadable(id: &Value, why: &str) -> String {
    error_answer(id, format!("its answer cannot be read: {why}").into())
}

fn error_answer(id: &Value, error: Value) -> String {
    let has_code = error["code"].as_i64().is_some_and(|code| i32::try_from(code).is_ok());
    let error = if has_code && error["message"].is_string() {
        error
    } else {
        let message = error.as_str().map_or_else(|| error.to_string(), Into::into);
        json!({"code": ErrorCode::INTERNAL_ERROR, "message": message})
    };
    json!({"jsonrpc": "2.0", "id": id, "error": error}).to_string()
}

/// The id of an answer that is not JSON. It stands before the result, or last of all.
fn find_id(text: &str) -> Option<Value> {
    let (before, after) =
        text.split_once(r#""result""#).or_else(|| text.split_once(r#""error""#))?;
    let (_, rest) = before.split_once(r#""id""#).or_else(|| after.rsplit_once(r#""id""#))?;
    let rest = rest.trim_start_matches([':', ' ']);
    serde_json::Deserializer::from_str(rest).into_iter().next()?.ok()
}
