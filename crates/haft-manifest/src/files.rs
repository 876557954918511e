//! Reading what users write.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use haft::Value;

use crate::Error;

const MAX_BYTES: u64 = 256 << 20;

/// The text of a file. A byte-order mark is honoured and dropped.
pub fn read_text(path: &Path) -> Result<String, Error> {
    let failed = |error| Error::Invalid(format!("cannot read {}: {error}", path.display()));
    File::open(path).and_then(decode).map_err(failed)
}

/// The JSON Schema in a file.
pub fn read_schema(path: &Path) -> Result<Value, Error> {
    let json = serde_json::from_str(&read_text(path)?)
        .map_err(|error| format!("it is not valid JSON: {error}"));
    let schema = json.and_then(looks_like_schema);
    schema.map_err(|problem| Error::Invalid(format!("{}: {problem}", path.display())))
}

/// JSON Schema ignores keys that it does not know, so a bare list of fields would check nothing.
pub(crate) fn looks_like_schema(schema: Value) -> Result<Value, String> {
    const KEYWORDS: [&str; 12] = [
        "type",
        "properties",
        "required",
        "additionalProperties",
        "patternProperties",
        "items",
        "enum",
        "const",
        "$ref",
        "allOf",
        "anyOf",
        "oneOf",
    ];
    let first_key = schema.as_object().and_then(|schema| schema.keys().next());
    match first_key.filter(|_| KEYWORDS.iter().all(|keyword| schema.get(keyword).is_none())) {
        Some(key) => Err(format!(
            "this JSON Schema has no `type` or `properties`; if `{key}` is a field, it belongs under `properties`"
        )),
        None => Ok(schema),
    }
}

/// All the text of a stream, by the same rules as [`read_text`].
pub fn decode(source: impl Read) -> io::Result<String> {
    let mut bytes = Vec::new();
    if source.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
        return Err(io::Error::other(format!("it is larger than {} MiB", MAX_BYTES >> 20)));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(io::Error::other("it is not UTF-8; save it with that encoding")),
    }
}
