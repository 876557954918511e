//! Writes JSON in pieces, so that text that is already JSON is copied and not parsed.

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::{Map, Value, value::RawValue};

#[derive(Default)]
pub struct Json(pub Vec<u8>);

impl Json {
    /// Appends text that is JSON, or a piece of it.
    pub fn raw(&mut self, json: &str) -> &mut Self {
        self.0.extend_from_slice(json.as_bytes());
        self
    }

    /// Appends a value, escaped as it needs to be.
    pub fn value(&mut self, value: &(impl Serialize + ?Sized)) -> &mut Self {
        // Strings and JSON values cannot fail to serialise, nor a vector to take them.
        let _ = serde_json::to_writer(&mut self.0, value);
        self
    }

    /// Begins the next item of an array, or the next field of an object.
    pub fn next(&mut self, json: &str) -> &mut Self {
        if !matches!(self.0.last(), None | Some(b'[' | b'{')) {
            self.0.push(b',');
        }
        self.raw(json)
    }

    /// Appends an object with some fields replaced by the given JSON, or removed by `None`.
    pub fn patched(
        &mut self,
        object: &str,
        changes: &[(&str, Option<&str>)],
    ) -> serde_json::Result<&mut Self> {
        let original: IndexMap<String, &RawValue> = serde_json::from_str(object)?;
        let mut fields: IndexMap<_, _> =
            original.iter().map(|(k, v)| (k.as_str(), Some(v.get()))).collect();
        fields.extend(changes.iter().copied());
        self.raw("{");
        for (key, json) in fields.into_iter().filter_map(|(key, json)| Some((key, json?))) {
            self.next("").value(key).raw(":").raw(json);
        }
        Ok(self.raw("}"))
    }

    pub fn into_string(self) -> String {
        String::from_utf8(self.0).unwrap_or_default()
    }
}

/// A value as JSON text.
pub fn encode(value: &(impl Serialize + ?Sized)) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

/// The items of a JSON array, unparsed. Anything else has none.
pub fn items(array: &str) -> Vec<&RawValue> {
    serde_json::from_str(array).unwrap_or_default()
}

/// The `type` of a JSON object.
pub fn type_of(object: &str) -> Option<&str> {
    #[derive(serde::Deserialize)]
    struct Typed<'a> {
        r#type: &'a str,
    }
    serde_json::from_str::<Typed>(object).ok().map(|typed| typed.r#type)
}

/// Merges as RFC 7396 does: objects field by field, and `null` removes.
pub fn merge(target: &mut Map<String, Value>, patch: &Map<String, Value>) {
    for (key, value) in patch {
        match (target.get_mut(key), value) {
            (_, Value::Null) => drop(target.shift_remove(key)),
            (Some(Value::Object(target)), Value::Object(patch)) => merge(target, patch),
            _ => drop(target.insert(key.clone(), value.clone())),
        }
    }
}
