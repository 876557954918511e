//! Rewrites a schema that a provider would refuse as a looser one that it takes. What is lost
//! goes into a description, and arguments are still validated against the original.

use serde_json::{Value, json};

use super::Rules;
use crate::{
    schema::walk::{self, Branch, Object, Types},
    text::shorten,
};

/// How much of a removed keyword a description quotes, in characters.
const MAX_QUOTED: usize = 2000;

pub fn lower(original: &Value, rules: &Rules) -> Value {
    // Providers read every schema as draft 2020-12.
    let original = &crate::schema::modernised(original.clone());
    let mut root = original.as_object().cloned().unwrap_or_default();
    if rules.refused_at_root.iter().chain(&["$ref"]).any(|keyword| root.contains_key(*keyword)) {
        flatten_root(original, &mut root, rules);
    }
    root.insert("type".into(), "object".into());
    root.entry("properties").or_insert_with(|| json!({}));
    set_aside_odd_arguments(&mut root, rules);

    let mut schema = Value::Object(root);
    let before = schema.clone();
    walk::each_mut(&mut schema, &mut |schema| {
        let is_array = schema
            .get("type")
            .is_some_and(|t| t == "array" || walk::list(t).contains(&json!("array")));
        if rules.arrays_need_items && is_array {
            schema.entry("items").or_insert_with(|| json!({}));
        }
        if schema.get("$ref").is_some_and(|reference| walk::resolve(&before, reference).is_none()) {
            schema.shift_remove("$ref");
        }
        if rules.ref_stands_alone
            && schema.len() > 1
            && let Some(reference) = schema.shift_remove("$ref")
        {
            schema.entry("anyOf").or_insert_with(|| json!([{"$ref": reference}]));
        }
    });
    schema
}

/// Takes a keyword out of a schema, and states it in the description.
pub fn move_to_description(schema: &mut Object, keyword: &str) {
    if let Some(value) = schema.shift_remove(keyword) {
        describe(schema, keyword, &value);
    }
}

fn describe(schema: &mut Object, label: &str, value: &Value) {
    let description = schema.get("description").and_then(Value::as_str).unwrap_or_default();
    let description =
        format!("{description} ({label}: {})", shorten(&value.to_string(), MAX_QUOTED));
    schema.insert("description".into(), description.trim_start().into());
}

/// Makes one object of a root that refers to or combines other schemas.
fn flatten_root(original: &Value, root: &mut Object, rules: &Rules) {
    let mut branches = Vec::new();
    Branch { schema: original, certain: true }.unfold(original, Types::OBJECT, &mut branches);

    let mut forms: indexmap::IndexMap<&String, Vec<&Value>> = Default::default();
    for (name, schema) in branches.iter().filter_map(|branch| branch.properties()).flatten() {
        let forms = forms.entry(name).or_default();
        if !forms.contains(&schema) {
            forms.push(schema);
        }
    }
    let always = |name: &&String| branches.iter().any(|b| b.certain && b.requires(name));
    root.insert("required".into(), json!(forms.keys().copied().filter(always).collect::<Vec<_>>()));
    let properties = forms.into_iter().map(|(name, forms)| match forms.as_slice() {
        [only] => (name.clone(), (*only).clone()),
        forms => (name.clone(), json!({"anyOf": forms})),
    });
    root.insert("properties".into(), Value::Object(properties.collect()));

    for keyword in ["$ref", "allOf", "unevaluatedProperties"] {
        root.shift_remove(keyword);
    }
    for keyword in rules.refused_at_root.iter() {
        move_to_description(root, keyword);
    }
}

fn set_aside_odd_arguments(root: &mut Object, rules: &Rules) {
    let Some(Value::Object(properties)) = root.get_mut("properties") else { return };
    let (usual, odd): (Object, Object) = std::mem::take(properties)
        .into_iter()
        .partition(|(name, _)| rules.accepts_argument_name(name));
    *properties = usual;
    if odd.is_empty() {
        return;
    }
    let mut set_aside = json!({"properties": odd});
    if let Some(Value::Array(required)) = root.get_mut("required") {
        let is_odd = |name: &mut Value| name.as_str().is_some_and(|name| odd.contains_key(name));
        set_aside["required"] = required.extract_if(.., is_odd).collect();
    }
    root.insert("additionalProperties".into(), true.into());
    describe(root, "further arguments", &set_aside);
}
