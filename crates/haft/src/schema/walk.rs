//! Finding one's way around a schema.

use std::{borrow::Cow, ops::BitOr};

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};

pub type Object = Map<String, Value>;

const HOLDS_ONE_OR_LIST: [&str; 15] = [
    "items",
    "prefixItems",
    "additionalItems",
    "unevaluatedItems",
    "contains",
    "additionalProperties",
    "unevaluatedProperties",
    "propertyNames",
    "allOf",
    "anyOf",
    "oneOf",
    "not",
    "if",
    "then",
    "else",
];
const HOLDS_NAMED: [&str; 5] =
    ["properties", "patternProperties", "dependentSchemas", "$defs", "definitions"];

/// Bounds the work on one field, because references can form cycles and diamonds.
const MAX_STEPS: u32 = 512;

/// Visits a schema and then every schema inside it. Data, such as a `default`, is not entered.
pub fn each_mut(schema: &mut Value, visit: &mut impl FnMut(&mut Object)) {
    match schema {
        Value::Array(list) => {
            for schema in list {
                each_mut(schema, visit);
            }
        }
        Value::Object(schema) => {
            visit(schema);
            for (keyword, value) in schema {
                if HOLDS_ONE_OR_LIST.contains(&keyword.as_str()) {
                    each_mut(value, visit);
                } else if let Value::Object(named) = value
                    && HOLDS_NAMED.contains(&keyword.as_str())
                {
                    for schema in named.values_mut() {
                        each_mut(schema, visit);
                    }
                }
            }
        }
        _ => {}
    }
}

/// Visits a schema and then every schema inside it, each with its JSON pointer.
pub fn each<'a>(schema: &'a Value, visit: &mut impl FnMut(&str, &'a Object)) {
    each_below(schema, &mut String::new(), visit);
}

fn each_below<'a>(schema: &'a Value, at: &mut String, visit: &mut impl FnMut(&str, &'a Object)) {
    if let Value::Object(schema) = schema {
        visit(at, schema);
    }
    let mut enter = |segments: &[&str], inner| {
        let length = at.len();
        for segment in segments.iter() {
            at.extend(["/", &escape(segment)]);
        }
        each_below(inner, at, visit);
        at.truncate(length);
    };
    for (index, item) in list(schema).iter().enumerate() {
        enter(&[&index.to_string()], item);
    }
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        if HOLDS_ONE_OR_LIST.contains(&keyword.as_str()) {
            enter(&[keyword], value);
        } else if HOLDS_NAMED.contains(&keyword.as_str()) {
            let named = value.as_object().into_iter().flatten();
            for (name, inner) in named {
                enter(&[keyword, name], inner);
            }
        }
    }
}

/// Follows a `$ref` to a place in the same schema: a pointer, or an `$anchor`.
pub fn resolve<'a>(root: &'a Value, reference: &Value) -> Option<&'a Value> {
    let fragment = percent_decode_str(reference.as_str()?.strip_prefix('#')?).decode_utf8().ok()?;
    if fragment.is_empty() || fragment.starts_with('/') {
        return root.pointer(&fragment);
    }
    let mut anchored = None;
    each(root, &mut |pointer, schema| {
        if anchored.is_none() && schema.get("$anchor").is_some_and(|name| name == &*fragment) {
            anchored = root.pointer(pointer);
        }
    });
    anchored
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A key as one segment of a JSON pointer.
pub fn escape(key: &str) -> Cow<'_, str> {
    if key.contains(['~', '/']) {
        key.replace('~', "~0").replace('/', "~1").into()
    } else {
        key.into()
    }
}

pub fn unescape(segment: &str) -> String {
    segment.replace("~1", "/").replace("~0", "~")
}

/// Removes the field at a JSON pointer.
pub fn remove(value: &mut Value, pointer: &str) {
    if let Some((parent, key)) = pointer.rsplit_once('/')
        && let Some(Value::Object(parent)) = value.pointer_mut(parent)
    {
        parent.shift_remove(&unescape(key));
    }
}

/// A set of JSON types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Types(u8);

impl Types {
    pub const NONE: Self = Self(0);
    pub const NULL: Self = Self(1);
    pub const BOOLEAN: Self = Self(2);
    pub const INTEGER: Self = Self(4);
    pub const FRACTION: Self = Self(8);
    pub const STRING: Self = Self(16);
    pub const ARRAY: Self = Self(32);
    pub const OBJECT: Self = Self(64);
    pub const ALL: Self = Self(127);

    pub fn of(value: &Value) -> Self {
        match value {
            Value::Null => Self::NULL,
            Value::Bool(_) => Self::BOOLEAN,
            Value::Number(n) if n.as_f64().is_some_and(|n| n.fract() != 0.0) => Self::FRACTION,
            Value::Number(_) => Self::INTEGER,
            Value::String(_) => Self::STRING,
            Value::Array(_) => Self::ARRAY,
            Value::Object(_) => Self::OBJECT,
        }
    }

    /// The types of value that a schema may accept. When in doubt, a type is included.
    pub fn allowed_by(root: &Value, schema: &Value) -> Self {
        Self::allowed(root, schema, &mut { MAX_STEPS })
    }

    pub fn contains(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    pub fn and(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    fn allowed(root: &Value, schema: &Value, steps: &mut u32) -> Self {
        let Some(schema) = schema.as_object().filter(|_| *steps > 0) else { return Self::ALL };
        *steps -= 1;
        let mut inner = |schema| Self::allowed(root, schema, steps);
        schema.iter().fold(Self::ALL, |types, (keyword, value)| {
            types.and(match keyword.as_str() {
                "type" => Self::named(value),
                "const" => Self::of(value),
                "enum" => list(value).iter().map(Self::of).fold(Self::NONE, Self::bitor),
                "anyOf" | "oneOf" => {
                    list(value).iter().map(&mut inner).fold(Self::NONE, Self::bitor)
                }
                "allOf" => list(value).iter().map(&mut inner).fold(Self::ALL, Self::and),
                "$ref" => resolve(root, value).map_or(Self::ALL, &mut inner),
                _ => Self::ALL,
            })
        })
    }

    fn named(name: &Value) -> Self {
        match name.as_str() {
            Some("null") => Self::NULL,
            Some("boolean") => Self::BOOLEAN,
            Some("integer") => Self::INTEGER,
            Some("number") => Self::INTEGER | Self::FRACTION,
            Some("string") => Self::STRING,
            Some("array") => Self::ARRAY,
            Some("object") => Self::OBJECT,
            _ => list(name).iter().map(Self::named).fold(Self::NONE, Self::bitor),
        }
    }
}

impl BitOr for Types {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// A schema that describes a value, or one of several that might.
#[derive(Clone, Copy)]
pub struct Branch<'a> {
    pub schema: &'a Value,
    pub certain: bool,
}

impl<'a> Branch<'a> {
    /// Adds this branch and those that it brings in for a value of type `kind`.
    pub fn unfold(self, root: &'a Value, kind: Types, into: &mut Vec<Self>) {
        let seen = into.iter().any(|other| std::ptr::eq(other.schema, self.schema));
        let Some(schema) = self.schema.as_object().filter(|_| !seen) else { return };
        into.push(self);
        let mut add = |schema, certain| {
            Branch { schema, certain: self.certain && certain }.unfold(root, kind, into);
        };
        for (keyword, value) in schema {
            match keyword.as_str() {
                "$ref" => {
                    if let Some(target) = resolve(root, value) {
                        add(target, true);
                    }
                }
                "allOf" => {
                    for schema in list(value) {
                        add(schema, true);
                    }
                }
                "anyOf" | "oneOf" => {
                    let fits = |schema: &&Value| Types::allowed_by(root, schema).contains(kind);
                    let fitting: Vec<_> = list(value).iter().filter(fits).collect();
                    for schema in fitting.iter() {
                        add(schema, fitting.len() == 1);
                    }
                }
                "then" | "else" => add(value, false),
                "dependentSchemas" | "dependencies" => {
                    let schemas = value.as_object().into_iter().flat_map(Map::values);
                    for schema in schemas {
                        add(schema, false);
                    }
                }
                _ => {}
            }
        }
    }

    /// A schema inside this one, which is as certain as this one is.
    pub fn inner(self, schema: &'a Value) -> Self {
        Self { schema, certain: self.certain }
    }

    pub fn properties(self) -> Option<&'a Object> {
        self.schema.get("properties")?.as_object()
    }

    pub fn requires(self, name: &str) -> bool {
        self.schema.get("required").is_some_and(|names| list(names).iter().any(|n| n == name))
    }
}
