//! Makes a usable schema of another program's, by leaving out what cannot be read.

use serde_json::{Value, json};

use super::{
    MAX_PROBLEMS, Schema, cost, explain, modernised,
    walk::{self, Object},
};

/// What authors write for a type in their own language.
const TYPE_NAMES: [(&str, &[&str]); 6] = [
    ("string", &["str", "text"]),
    ("integer", &["int", "long"]),
    ("number", &["float", "double"]),
    ("boolean", &["bool"]),
    ("array", &["list", "tuple"]),
    ("object", &["dict", "map"]),
];

/// A schema that [`Schema::new`] takes, if leaving keywords out can give one, and a note of each.
/// It accepts whatever the original did.
pub fn loosened(schema: Value) -> (Value, Vec<String>) {
    if Schema::new(schema.clone()).is_ok() || crate::text::check_depth(&schema).is_err() {
        return (schema, Vec::new());
    }
    let mut schema = modernised(schema);
    let original = schema.clone();
    let excessive = cost::excessive_references(&schema);
    let mut places = Vec::new();
    walk::each(&original, &mut |pointer, _| places.push(pointer.to_owned()));

    let mut notes = Vec::new();
    // From the inside out, so that a keyword is not blamed for one that it holds.
    for pointer in places.iter().rev() {
        let Some(Value::Object(part)) = schema.pointer_mut(pointer) else { continue };
        let mut left_out = leave_out_unreadable(part);
        if let Some(reference) = part.get("$ref")
            && (excessive.contains(pointer) || walk::resolve(&original, reference).is_none())
        {
            part.shift_remove("$ref");
            left_out.push("$ref".into());
        }
        for keyword in left_out.iter().take(MAX_PROBLEMS - notes.len()) {
            let place = explain::field_name(&format!("{pointer}/{}", walk::escape(keyword)));
            notes.push(format!("{place} cannot be read, so it is not checked"));
        }
    }
    // A looser schema inside one of these would refuse more.
    walk::each_mut(&mut schema, &mut |part| {
        part.retain(|keyword, _| !["not", "if", "$id"].contains(&keyword.as_str()));
        if let Some(variants) = part.shift_remove("oneOf") {
            part.entry("anyOf").or_insert(variants);
        }
    });
    (schema, notes)
}

fn leave_out_unreadable(schema: &mut Object) -> Vec<String> {
    let mut left_out = Vec::new();
    if let Some(kind) = schema.get_mut("type")
        && let Some(written) = kind.as_str().map(str::to_lowercase)
    {
        let known = TYPE_NAMES.iter().find(|(_, others)| others.contains(&written.as_str()));
        *kind = known.map_or(written.as_str(), |(name, _)| name).into();
    }
    for keyword in ["properties", "$defs", "definitions"] {
        for (name, field) in
            schema.get_mut(keyword).and_then(Value::as_object_mut).into_iter().flatten()
        {
            if !field.is_object() && !field.is_boolean() {
                *field = json!({});
                left_out.push(name.clone());
            }
        }
    }
    schema.retain(|keyword, value| {
        let is_readable = is_readable(keyword, value);
        left_out.extend((!is_readable).then(|| keyword.clone()));
        is_readable
    });
    if left_out.iter().any(|keyword| ["properties", "patternProperties"].contains(&&**keyword)) {
        schema.shift_remove("additionalProperties");
        schema.shift_remove("unevaluatedProperties");
    }
    left_out
}

fn is_readable(keyword: &str, value: &Value) -> bool {
    let compiles = |pattern: &str| Schema::new(json!({"pattern": pattern})).is_ok();
    match (keyword, value) {
        ("pattern", Value::String(pattern)) => compiles(pattern),
        ("patternProperties", Value::Object(fields)) => fields.keys().all(|key| compiles(key)),
        ("$dynamicRef", _) => false,
        _ => jsonschema::draft202012::meta::is_valid(&json!({keyword: value})),
    }
}
