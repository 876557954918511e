//! Rewrites the forms of older drafts and of OpenAPI as draft 2020-12, with the same meaning.
//!
//! Authors mix them freely, whatever their `$schema` says, so each form is read by its shape.

use serde_json::{Value, json};

use super::walk::{self, Object};

const COUNTS: [&str; 6] =
    ["minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"];
/// Keywords to which null is a value like any other.
const TAKE_NULL: [&str; 2] = ["const", "default"];

/// The same schema in draft 2020-12.
pub fn modernised(mut schema: Value) -> Value {
    walk::each_mut(&mut schema, &mut |schema| {
        // Go and Java write an unset field as null.
        schema.retain(|key, value| {
            key != "$schema" && (!value.is_null() || TAKE_NULL.contains(&&**key))
        });
        tuples(schema);
        bounds(schema);
        required_flags(schema);
        references(schema);
        type_in_capitals(schema);
        nullable(schema);
    });
    schema
}

fn tuples(schema: &mut Object) {
    if schema.get("items").is_some_and(Value::is_array) {
        let tuple = schema.shift_remove("items");
        let rest = schema.shift_remove("additionalItems");
        let tuple = tuple.filter(|tuple| !walk::list(tuple).is_empty());
        schema.extend(tuple.map(|tuple| ("prefixItems".into(), tuple)));
        schema.extend(rest.map(|rest| ("items".into(), rest)));
    }
}

fn bounds(schema: &mut Object) {
    for (exclusive, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if schema.get(exclusive).is_some_and(Value::is_boolean)
            && schema.shift_remove(exclusive) == Some(true.into())
            && let Some(bound) = schema.shift_remove(bound)
        {
            schema.insert(exclusive.into(), bound);
        }
    }
    // Protocol buffers write 64-bit numbers as strings.
    for (_, count) in schema.iter_mut().filter(|(key, _)| COUNTS.contains(&key.as_str())) {
        if let Some(number) = count.as_str().and_then(|text| text.parse::<u64>().ok()) {
            *count = number.into();
        }
    }
}

/// In draft 3, a field says itself that it is required.
fn required_flags(schema: &mut Object) {
    if schema.get("required").is_some_and(Value::is_boolean) {
        schema.shift_remove("required");
    }
    let fields = schema.get("properties").and_then(Value::as_object).into_iter().flatten();
    let flagged = fields.filter(|(_, field)| field["required"] == true);
    let names: Vec<_> = flagged.map(|(name, _)| Value::from(name.as_str())).collect();
    for name in names {
        if let Value::Array(required) = schema.entry("required").or_insert(json!([]))
            && !required.contains(&name)
        {
            required.push(name);
        }
    }
}

fn references(schema: &mut Object) {
    if let Some(anchor) = schema.get("$id").and_then(|id| id.as_str()?.strip_prefix('#')) {
        // Generators also write the schema's own pointer there.
        if anchor.starts_with(char::is_alphabetic) {
            schema.insert("$anchor".into(), anchor.into());
        }
        schema.shift_remove("$id");
    }
    if schema.shift_remove("$recursiveRef").is_some() {
        schema.insert("$ref".into(), "#".into());
    }
    schema.shift_remove("$recursiveAnchor");
    if let Some(Value::String(pointer)) = schema.get_mut("$ref")
        && pointer.contains("/items/")
    {
        let mut steps: Vec<_> = pointer.split('/').collect();
        for at in 1..steps.len() {
            if steps[at - 1] == "items" && steps[at].parse::<usize>().is_ok() {
                steps[at - 1] = "prefixItems";
            }
        }
        *pointer = steps.join("/");
    }
}

fn type_in_capitals(schema: &mut Object) {
    if let Some(Value::String(kind)) = schema.get_mut("type")
        && !kind.contains(char::is_lowercase)
    {
        kind.make_ascii_lowercase();
    }
}

fn nullable(schema: &mut Object) {
    let flags = ["nullable", "x-nullable"].map(|keyword| schema.shift_remove(keyword));
    if !flags.contains(&Some(true.into())) {
        return;
    }
    match schema.get_mut("type") {
        Some(Value::Array(kinds)) if !kinds.contains(&json!("null")) => kinds.push("null".into()),
        Some(kind) if kind.is_string() && kind != "null" => *kind = json!([kind, "null"]),
        _ => {}
    }
    if let Some(Value::Array(members)) = schema.get_mut("enum")
        && !members.contains(&Value::Null)
    {
        members.push(Value::Null);
    }
    let combining = ["$ref", "allOf", "anyOf", "oneOf", "const"].into_iter();
    let inner: Object = combining.filter_map(|key| schema.shift_remove_entry(key)).collect();
    if !inner.is_empty() {
        schema.insert("anyOf".into(), json!([inner, {"type": "null"}]));
    }
}
