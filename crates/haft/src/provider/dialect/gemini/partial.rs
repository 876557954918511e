//! Gemini: a call whose arguments are streamed, one JSON path at a time.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::provider::{dialect::Decoded, failure::Failure};

/// A path can build a value this deep, which is more than a call may be.
const MAX_STEPS: usize = 100;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PartialArgument {
    json_path: String,
    string_value: Option<String>,
    number_value: Option<Value>,
    bool_value: Option<bool>,
}

/// The part that began the call, with the arguments so far.
pub struct PartialCall(pub Value);

impl PartialCall {
    pub fn new(mut part: Value) -> Decoded<Self> {
        let call = part.get_mut("functionCall").and_then(Value::as_object_mut);
        let call = call.ok_or_else(|| Failure::garbled(&"a call is not an object", ""))?;
        call.retain(|key, _| key != "willContinue" && key != "partialArgs");
        call.entry("args").or_insert_with(|| json!({}));
        Ok(Self(part))
    }

    pub fn add(&mut self, argument: PartialArgument) -> Decoded {
        let PartialArgument { json_path, string_value, number_value, bool_value } = argument;
        let place = locate(&mut self.0["functionCall"]["args"], &json_path)
            .ok_or_else(|| Failure::garbled(&"an argument's path does not fit", &json_path))?;
        match (place, string_value) {
            (Value::String(so_far), Some(more)) => so_far.push_str(&more),
            (place, text) => {
                *place = text
                    .map(Value::from)
                    .or(number_value)
                    .or(bool_value.map(Value::from))
                    .unwrap_or_default()
            }
        }
        Ok(())
    }
}

/// Follows a path such as `$.items[0]['a b']`, making what is not there yet.
fn locate<'v>(mut place: &'v mut Value, path: &str) -> Option<&'v mut Value> {
    let mut rest = path.strip_prefix('$')?;
    for _ in 0..MAX_STEPS {
        let key;
        if rest.is_empty() {
            return Some(place);
        } else if let Some(quoted) = rest.strip_prefix("['") {
            (key, rest) = quoted.split_once("']")?;
        } else if let Some(dotted) = rest.strip_prefix('.') {
            (key, rest) = dotted.split_at(dotted.find(['.', '[']).unwrap_or(dotted.len()));
        } else {
            (key, rest) = rest.strip_prefix('[')?.split_once(']')?;
            let index = key.parse().ok()?;
            let items = or_new(place, json!([])).as_array_mut()?;
            if index == items.len() {
                items.push(Value::Null);
            }
            place = items.get_mut::<usize>(index)?;
            continue;
        }
        place = or_new(place, json!({})).as_object_mut()?.entry(key).or_insert(Value::Null);
    }
    None
}

fn or_new(place: &mut Value, empty: Value) -> &mut Value {
    if place.is_null() {
        *place = empty;
    }
    place
}
