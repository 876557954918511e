//! Tells a value that a schema's author foresaw from one with free text in it.

use std::borrow::Cow;

use foldhash::HashSet;
use serde::de::IgnoredAny;
use serde_json::{Deserializer, Value};

use super::walk;

/// Formats that are written with digits, and have no room for words.
const NUMERIC_FORMATS: [&str; 5] = ["date", "time", "date-time", "uuid", "ipv4"];
const MAX_NUMERIC_LENGTH: usize = 40;

/// The strings that a schema spells out: the names of its fields, and its choices.
#[derive(Debug)]
pub struct Vocabulary {
    words: HashSet<String>,
    has_numeric_format: bool,
}

impl Vocabulary {
    pub fn of(schema: &Value) -> Self {
        let mut words = HashSet::default();
        let mut has_numeric_format = false;
        walk::each(schema, &mut |_, schema| {
            let fields = schema.get("properties").and_then(Value::as_object);
            words.extend(fields.into_iter().flat_map(|fields| fields.keys().cloned()));

            let members = schema.get("enum").map(walk::list).unwrap_or_default();
            let choices = members.iter().chain(schema.get("const"));
            words.extend(choices.filter_map(Value::as_str).map(str::to_owned));

            let format = schema.get("format").and_then(Value::as_str).unwrap_or_default();
            has_numeric_format |= NUMERIC_FORMATS.contains(&format);
        });
        Self { words, has_numeric_format }
    }

    /// Whether `text` is one of these strings, or JSON with no others. It reads the text and
    /// not the parsed value, in which a repeated key would hide what the model still sees.
    pub fn covers(&self, text: &str) -> bool {
        if self.has(text.trim()) {
            return true;
        }
        if serde_json::from_str::<IgnoredAny>(text).is_err() {
            return false;
        }
        let mut rest = text;
        while let Some(start) = rest.find('"') {
            let mut strings = Deserializer::from_str(&rest[start..]).into_iter::<Cow<str>>();
            match strings.next() {
                Some(Ok(string)) if self.has(&string) => {}
                _ => return false,
            }
            rest = &rest[start + strings.byte_offset()..];
        }
        true
    }

    fn has(&self, string: &str) -> bool {
        let is_numeric = string.len() <= MAX_NUMERIC_LENGTH
            && string.chars().all(|c| c.is_ascii_hexdigit() || "-:.+TZ".contains(c));
        self.words.contains(string) || (self.has_numeric_format && is_numeric)
    }
}
