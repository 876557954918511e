//! Schemas from Rust types.

use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::{Value, json};

use super::walk;

/// The schema of a Rust type, as a model should see it: written out in place, except where it
/// is recursive, and without Rust's names for things.
pub fn of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    if let Some(root) = schema.as_object_mut() {
        root.shift_remove("title");
    }
    walk::each_mut(&mut schema, &mut |schema| {
        let format = schema.get("format").and_then(Value::as_str).unwrap_or_default();
        if ["int", "uint", "float", "double"].iter().any(|name| format.starts_with(name)) {
            schema.shift_remove("format");
        }
        // An empty struct is not a free-form object.
        if schema.len() == 1 && schema.get("type").is_some_and(|kind| kind == "object") {
            schema.insert("properties".into(), json!({}));
        }
    });
    schema
}
