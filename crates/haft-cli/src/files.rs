//! Reading what users write.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use haft::Value;

const MAX_BYTES: u64 = 256 << 20;

/// The text of a file. A byte-order mark is honoured and dropped.
pub fn read_text(path: &Path) -> Result<String, String> {
    File::open(path)
        .and_then(decode)
        .map_err(|error| format!("cannot read {}: {error}", path.display()))
}

pub fn read_schema(path: &Path) -> Result<Value, String> {
    let json = serde_json::from_str(&read_text(path)?)
        .map_err(|error| format!("it is not valid JSON: {error}"));
    json.and_then(looks_like_schema).map_err(|problem| format!("{}: {problem}", path.display()))
}

/// JSON Schema ignores keys that it does not know, so a bare list of fields would check nothing.
pub fn looks_like_schema(schema: Value) -> Result<Value, String> {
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

/// The text of a file, or all of standard input if its name is `-`.
pub fn read_file_or_stdin(path: &Path) -> Result<String, String> {
    if path == "-" { argument_or_stdin("-".into()) } else { read_text(path) }
}

/// An argument, or all of standard input if it is `-`.
pub fn argument_or_stdin(argument: String) -> Result<String, String> {
    if argument != "-" {
        return Ok(argument);
    }
    decode(io::stdin()).map_err(|error| format!("cannot read standard input: {error}"))
}

fn decode(source: impl Read) -> io::Result<String> {
    let mut bytes = Vec::new();
    if source.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
        return Err(io::Error::other(format!("it is larger than {} MiB", MAX_BYTES >> 20)));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(io::Error::other("it is not UTF-8; save it with that encoding")),
    }
}
