//! Decides whether a schema fits a provider's strict mode.

use serde_json::{Value, json};

use super::{StrictRules, lower::move_to_description};
use crate::schema::walk::{self, Object, Types};

const STRUCTURE: [&str; 11] = [
    "type",
    "properties",
    "required",
    "additionalProperties",
    "items",
    "enum",
    "const",
    "anyOf",
    "$ref",
    "$defs",
    "description",
];
/// They say nothing about what is valid.
const ANNOTATIONS: [&str; 2] = ["title", "$comment"];
/// An output's schema can do without these, because a value that breaks one is sent back.
const CONSTRAINTS: [&str; 14] = [
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "pattern",
    "format",
    "minItems",
    "maxItems",
    "uniqueItems",
    "default",
    "examples",
];
const REFUSED_IN_PATTERNS: [&str; 5] = ["(?=", "(?!", "(?<", r"\b", r"\B"];

/// What the strict schemas of one request have used up.
#[derive(Clone, Copy, Default)]
pub struct Budget {
    tools: usize,
    optional: usize,
    unions: usize,
}

#[derive(Default)]
struct Size {
    properties: usize,
    enum_values: usize,
}

impl Budget {
    /// The schema with its objects closed, if that fits the rules and what is left of the budget.
    pub fn admit(&mut self, mut schema: Value, rules: &StrictRules) -> Option<Value> {
        let mut spent = Self { tools: self.tools + 1, ..*self };
        let mut size = Size::default();
        let mut fits = spent.tools <= rules.max_tools && (rules.recursion || !may_recurse(&schema));
        let mut is_root = true;
        walk::each_mut(&mut schema, &mut |schema| {
            schema.retain(|keyword, _| !ANNOTATIONS.contains(&keyword.as_str()));
            fits &= std::mem::take(&mut is_root) || !is_free_form(schema);
            fits = fits && is_well_formed(schema, rules) && spent.close(schema, &mut size);
        });
        let fits = fits
            && spent.optional <= rules.max_optional
            && spent.unions <= rules.max_unions
            && size.properties <= rules.max_properties
            && size.enum_values <= rules.max_enum_values
            && depth(&schema) <= rules.max_depth
            && schema.to_string().len() <= rules.max_characters;
        fits.then(|| {
            *self = spent;
            schema
        })
    }

    /// Counts a schema and, if it is an object's, closes it. Returns false if that cannot be done.
    fn close(&mut self, schema: &mut Object, size: &mut Size) -> bool {
        self.unions += usize::from(
            schema.contains_key("anyOf") || schema.get("type").is_some_and(Value::is_array),
        );
        size.enum_values += schema.get("enum").map_or(0, |members| walk::list(members).len());
        if !has_type(schema, "object") {
            return true;
        }
        let Some(Value::Object(properties)) = schema.get("properties") else { return false };
        let required = schema.get("required").map_or(&[][..], walk::list);
        let listed = |name: &Value| name.as_str().is_some_and(|name| properties.contains_key(name));
        let plain = properties.values().all(Value::is_object) && required.iter().all(listed);
        size.properties += properties.len();
        self.optional += properties.len().saturating_sub(required.len());
        schema.entry("required").or_insert_with(|| json!([]));
        plain && *schema.entry("additionalProperties").or_insert(false.into()) == false
    }
}

/// Loosens an output's schema towards strict mode: constraints that it refuses move into
/// descriptions, and fields that may be null become required.
pub fn relax(mut schema: Value, rules: &StrictRules) -> Value {
    let root = schema.clone();
    walk::each_mut(&mut schema, &mut |schema| {
        for keyword in CONSTRAINTS {
            if schema.get(keyword).is_some_and(|value| !takes(rules, keyword, value)) {
                move_to_description(schema, keyword);
            }
        }
        if let Some(variants) = schema.shift_remove("oneOf") {
            schema.entry("anyOf").or_insert(variants);
        }
        if rules.max_optional == 0
            && let Some(Value::Object(properties)) = schema.get("properties")
        {
            let required = schema.get("required").map_or(&[][..], walk::list);
            let can_require = |(name, field): &(&String, &Value)| {
                required.iter().any(|n| n == *name)
                    || Types::allowed_by(&root, field).contains(Types::NULL)
            };
            let names: Vec<_> =
                properties.iter().filter(can_require).map(|(name, _)| name).collect();
            schema.insert("required".into(), json!(names));
        }
    });
    schema
}

/// Whether it takes any fields, so that closing it would leave the model only `{}`.
pub fn is_free_form(schema: &Object) -> bool {
    let lists_none =
        schema.get("properties").and_then(Value::as_object).is_some_and(Object::is_empty);
    lists_none && !schema.contains_key("additionalProperties")
}

fn is_well_formed(schema: &Object, rules: &StrictRules) -> bool {
    let shape = match (schema.get("$ref"), schema.contains_key("anyOf")) {
        (Some(reference), _) => schema.len() == 1 && reference.as_str().is_some_and(is_top_level),
        (None, true) => !schema.contains_key("type") && !schema.contains_key("properties"),
        (None, false) => schema.contains_key("type"),
    };
    shape
        && (!has_type(schema, "array") || schema.get("items").is_some_and(Value::is_object))
        && schema.iter().all(|(keyword, value)| takes(rules, keyword, value))
}

fn takes(rules: &StrictRules, keyword: &str, value: &Value) -> bool {
    let scalar = |value: &Value| !value.is_object() && !value.is_array();
    let text = value.as_str().unwrap_or_default();
    (STRUCTURE.contains(&keyword) || rules.keywords.contains(&keyword))
        && match keyword {
            "enum" => walk::list(value).iter().all(scalar),
            "const" => scalar(value),
            "format" => rules.formats.contains(&text),
            "minItems" => value.as_u64().is_some_and(|least| least <= rules.max_min_items),
            "pattern" => {
                let backreference =
                    |rest: &str| rest.starts_with(|c: char| c.is_ascii_digit() || c == 'k');
                !REFUSED_IN_PATTERNS.iter().any(|refused| text.contains(refused))
                    && !text.split('\\').skip(1).any(backreference)
            }
            _ => true,
        }
}

fn has_type(schema: &Object, name: &str) -> bool {
    schema
        .get("type")
        .is_some_and(|kind| kind == name || walk::list(kind).iter().any(|k| k == name))
}

fn is_top_level(reference: &str) -> bool {
    reference == "#" || reference.strip_prefix("#/$defs/").is_some_and(|name| !name.contains('/'))
}

/// Errs towards yes: any definition that refers to another counts.
fn may_recurse(schema: &Value) -> bool {
    let definitions = schema.get("$defs").map(Value::to_string).unwrap_or_default();
    definitions.contains(r#""$ref""#) || schema.to_string().contains(r##""$ref":"#""##)
}

fn depth(schema: &Value) -> usize {
    let named = ["properties", "$defs"].into_iter().filter_map(|key| schema.get(key)?.as_object());
    let nested =
        named.flat_map(Object::values).chain(schema.get("items")).map(|inner| 1 + depth(inner));
    let variants = schema.get("anyOf").map_or(&[][..], walk::list).iter().map(depth);
    nested.chain(variants).max().unwrap_or(0)
}
