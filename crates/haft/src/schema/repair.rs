//! Mends the slips that models make, before validation.

use std::fmt::Write;

use serde_json::Value;

use super::{
    MAX_PROBLEMS, Problem, explain,
    walk::{self, Branch, Object, Types},
};
use crate::text::{near_names, quoted};

/// Decoding strings and filling in defaults both deepen a value, so the walk has its own bound.
const MAX_DEPTH: usize = 64;
/// Above this, a float no longer tells one integer from the next.
const MAX_EXACT_INTEGER: f64 = (1u64 << 53) as f64;

#[derive(Clone, Copy, PartialEq)]
pub enum Reading {
    /// Defaults are filled in, and unlisted fields are refused.
    Own,
    /// The schema means only what JSON Schema says.
    Literal,
}

pub struct Repair<'a> {
    root: &'a Value,
    reading: Reading,
    path: Vec<Segment<'a>>,
    /// What was changed in what the model sent.
    pub notes: Vec<String>,
    /// Fields that the schema does not know.
    pub unknown: Vec<Problem>,
    /// Pointers to the defaults that were filled in.
    pub defaults: Vec<String>,
}

enum Segment<'a> {
    Key(std::borrow::Cow<'a, str>),
    Index(usize),
}

impl<'a> Repair<'a> {
    pub fn run(root: &'a Value, value: &mut Value, reading: Reading) -> Self {
        let mut repair =
            Self { root, reading, path: vec![], notes: vec![], unknown: vec![], defaults: vec![] };
        repair.value(value, &[Branch { schema: root, certain: true }]);
        repair
    }

    fn value(&mut self, value: &mut Value, schemas: &[Branch<'a>]) {
        if schemas.is_empty() || self.path.len() > MAX_DEPTH {
            return;
        }
        if let Value::String(text) = value
            && let allowed = self.allowed(schemas)
            && !allowed.contains(Types::STRING)
            && let Ok(decoded) = crate::text::parse_exactly(text)
            && allowed.contains(Types::of(&decoded))
            && crate::text::check_depth(&decoded).is_ok()
        {
            *value = decoded;
            self.note("was decoded from a string");
        }
        match value {
            Value::Object(object) => self.object(object, &self.unfold(schemas, Types::OBJECT)),
            Value::Array(items) => self.array(items, &self.unfold(schemas, Types::ARRAY)),
            // JSON Schema calls 2.0 an integer, but most programs do not.
            Value::Number(number) if number.is_f64() => {
                if let Some(whole) = number.as_f64().filter(|n| n.fract() == 0.0)
                    && whole.abs() < MAX_EXACT_INTEGER
                    && !self.allowed(schemas).contains(Types::FRACTION)
                {
                    *value = (whole as i64).into();
                }
            }
            _ => {}
        }
    }

    fn object(&mut self, object: &mut Object, branches: &[Branch<'a>]) {
        let mut schemas = Vec::new();
        object.retain(|name, value| {
            schemas.clear();
            let mut key = None;
            for branch in branches {
                if let Some((name, schema)) =
                    branch.properties().and_then(|p| p.get_key_value(name))
                {
                    key = Some(name.as_str());
                    schemas.push(branch.inner(schema));
                }
            }
            self.path.push(Segment::Key(key.map_or_else(|| name.clone().into(), Into::into)));
            let required = || branches.iter().any(|b| b.certain && b.requires(name));
            if key.is_none() {
                self.unlisted(name, branches, &mut schemas);
            }
            let dropped = key.is_some()
                && value.is_null()
                && !self.allowed(&schemas).contains(Types::NULL)
                && !required();
            if dropped {
                self.note("was null and was dropped");
            } else {
                self.value(value, &schemas);
            }
            self.path.pop();
            !dropped
        });
        if self.reading == Reading::Own {
            self.fill_defaults(object, branches);
        }
    }

    /// Refuses a field that no branch lists, or finds the schema that it falls under.
    fn unlisted(&mut self, name: &str, branches: &[Branch<'a>], schemas: &mut Vec<Branch<'a>>) {
        if self.reading == Reading::Own
            && is_closed(self.root, branches, self.path.len() == 1)
            && !branches.iter().any(|branch| branch.requires(name))
        {
            if self.unknown.len() <= MAX_PROBLEMS {
                let message = unknown_field(name, branches);
                self.unknown.push(Problem { pointer: self.pointer(), message });
            }
        } else if branches.iter().all(|branch| branch.schema.get("patternProperties").is_none()) {
            let others = |b: &Branch<'a>| Some(b.inner(b.schema.get("additionalProperties")?));
            schemas.extend(branches.iter().filter_map(others));
        }
    }

    fn fill_defaults(&mut self, object: &mut Object, branches: &[Branch<'a>]) {
        let certain = branches.iter().filter(|branch| branch.certain);
        for (name, schema) in certain.filter_map(|branch| branch.properties()).flatten() {
            let referred = || walk::resolve(self.root, schema.get("$ref")?)?.get("default");
            if !object.contains_key(name)
                && let Some(default) = schema.get("default").or_else(referred)
            {
                object.insert(name.clone(), default.clone());
                self.defaults.push(format!("{}/{}", self.pointer(), walk::escape(name)));
            }
        }
    }

    fn array(&mut self, items: &mut [Value], branches: &[Branch<'a>]) {
        let mut schemas = Vec::new();
        for (index, item) in items.iter_mut().enumerate() {
            schemas.clear();
            schemas.extend(branches.iter().filter_map(|branch| {
                let at = |keyword| branch.schema.get(keyword)?.get(index);
                let rest = || branch.schema.get("items").filter(|items| items.is_object());
                Some(branch.inner(at("prefixItems").or_else(|| at("items")).or_else(rest)?))
            }));
            self.path.push(Segment::Index(index));
            self.value(item, &schemas);
            self.path.pop();
        }
    }

    fn unfold(&self, schemas: &[Branch<'a>], kind: Types) -> Vec<Branch<'a>> {
        let mut branches = Vec::new();
        for schema in schemas.iter() {
            schema.unfold(self.root, kind, &mut branches);
        }
        branches
    }

    /// The types that every certain schema allows, or without one, that any schema does.
    fn allowed(&self, schemas: &[Branch<'a>]) -> Types {
        let types = |branch: &Branch<'a>| Types::allowed_by(self.root, branch.schema);
        let certain = schemas.iter().filter(|branch| branch.certain).map(types).reduce(Types::and);
        certain.unwrap_or_else(|| schemas.iter().map(types).fold(Types::NONE, |a, b| a | b))
    }

    fn note(&mut self, what: &str) {
        if self.notes.len() < MAX_PROBLEMS {
            self.notes.push(format!("{} {what}", explain::field_name(&self.pointer())));
        }
    }

    fn pointer(&self) -> String {
        self.path.iter().fold(String::new(), |mut pointer, segment| {
            let _ = match segment {
                Segment::Key(key) => write!(pointer, "/{}", walk::escape(key)),
                Segment::Index(index) => write!(pointer, "/{index}"),
            };
            pointer
        })
    }
}

/// Whether only listed fields are allowed. A nested object that lists none is free-form.
fn is_closed(root: &Value, branches: &[Branch], is_root: bool) -> bool {
    let opens = |branch: &Branch| {
        let says = |keyword| branch.schema.get(keyword).is_some_and(|value| value != false);
        let hides_fields =
            branch.schema.get("$ref").is_some_and(|r| walk::resolve(root, r).is_none());
        ["additionalProperties", "unevaluatedProperties", "patternProperties", "$dynamicRef"]
            .into_iter()
            .any(says)
            || hides_fields
    };
    let free_form = |branch: &Branch| {
        let describes = ["properties", "$ref", "allOf", "anyOf", "oneOf", "required"];
        !branch.certain && describes.iter().all(|keyword| branch.schema.get(keyword).is_none())
    };
    let lists_fields =
        branches.iter().any(|branch| branch.properties().is_some_and(|all| !all.is_empty()));
    !branches.iter().any(opens) && (is_root || lists_fields && !branches.iter().any(free_form))
}

fn unknown_field(name: &str, branches: &[Branch]) -> String {
    let known = branches.iter().filter_map(|branch| branch.properties()).flat_map(Object::keys);
    let known: indexmap::IndexSet<&str> = known.map(String::as_str).collect();
    match near_names(name, known.iter().copied()).first() {
        Some(near) => format!("unknown field; did you mean `{near}`?"),
        None if known.is_empty() => "unknown field; none is expected here".into(),
        None => format!("unknown field; the fields are {}", quoted(known.iter().take(40))),
    }
}
