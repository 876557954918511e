//! Bounds the work that a schema can cause. References let a small one stand for a huge one.

use foldhash::HashMap;
use serde_json::Value;

use super::walk;

/// How many subschemas may apply to one value.
pub const MAX_EXPANSION: usize = 10_000;
/// Listing errors tries every variant of every union, and keeps what each said.
const MAX_EXPLANATION_STEPS: usize = 20_000;
/// A longer chain of references would overflow the stack.
const MAX_CHAIN: usize = 256;

/// The pointer of each reference that expands to more than [`MAX_EXPANSION`].
pub fn excessive_references(root: &Value) -> Vec<String> {
    let mut sizes = HashMap::default();
    let mut found = Vec::new();
    walk::each(root, &mut |pointer, schema| {
        let target = schema.get("$ref").and_then(|reference| walk::resolve(root, reference));
        if target.is_some_and(|target| expansion(root, target, &mut sizes, 0) > MAX_EXPANSION) {
            found.push(pointer.to_owned());
        }
    });
    found
}

fn expansion(
    root: &Value,
    schema: &Value,
    sizes: &mut HashMap<*const Value, usize>,
    depth: usize,
) -> usize {
    if let Some(size) = sizes.get(&(schema as _)) {
        return *size;
    }
    if depth > MAX_CHAIN {
        return usize::MAX;
    }
    // A cycle counts once.
    sizes.insert(schema, 1);
    let inner = in_place(root, schema).map(|inner| expansion(root, inner, sizes, depth + 1));
    let size = inner.fold(1, usize::saturating_add);
    sizes.insert(schema, size);
    size
}

/// Whether the errors of a value can be listed at a bounded cost.
pub fn can_explain(root: &Value, value: &Value) -> bool {
    spend(root, root, value, false, 0, &mut { MAX_EXPLANATION_STEPS }).is_some()
}

/// Outside a union errors are listed lazily, so only the steps inside one count.
fn spend(
    root: &Value,
    schema: &Value,
    value: &Value,
    in_union: bool,
    depth: usize,
    steps: &mut usize,
) -> Option<()> {
    let multiplies =
        ["anyOf", "oneOf", "allOf"].iter().any(|keyword| schema.get(keyword).is_some());
    let in_union = in_union || multiplies;
    *steps = steps.checked_sub(usize::from(in_union)).filter(|_| depth <= MAX_CHAIN)?;
    let mut enter = |inner: &Value, value| match inner {
        Value::Object(_) => spend(root, inner, value, in_union, depth + 1, steps),
        _ => Some(()),
    };
    in_place(root, schema).try_for_each(|inner| enter(inner, value))?;
    for (index, item) in walk::list(value).iter().enumerate() {
        enter(schema["prefixItems"].get(index).unwrap_or(&schema["items"]), item)?;
    }
    for (name, field) in value.as_object().into_iter().flatten() {
        enter(schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]), field)?;
        let by_pattern = schema["patternProperties"].as_object().into_iter().flatten();
        by_pattern.into_iter().try_for_each(|(_, inner)| enter(inner, field))?;
    }
    Some(())
}

/// The subschemas that apply to the same value.
fn in_place<'a>(root: &'a Value, schema: &'a Value) -> impl Iterator<Item = &'a Value> {
    let listed = ["allOf", "anyOf", "oneOf"].into_iter().flat_map(|key| walk::list(&schema[key]));
    let single = ["not", "if", "then", "else"].into_iter().filter_map(|key| schema.get(key));
    let dependent = schema["dependentSchemas"].as_object().into_iter().flat_map(|all| all.values());
    listed.chain(single).chain(dependent).chain(walk::resolve(root, &schema["$ref"]))
}
