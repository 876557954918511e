//! Checking values against JSON Schemas, and explaining what is wrong.

mod cost;
mod explain;
mod generate;
mod loosen;
mod modernise;
mod pattern;
mod repair;
mod vocabulary;
pub(crate) mod walk;

use std::fmt;

pub use generate::of;
use jsonschema::Validator;
pub use loosen::loosened;
pub use modernise::modernised;
use serde_json::Value;
pub(crate) use vocabulary::Vocabulary;
pub use walk::{each, each_mut, escape, resolve};

use repair::{Reading, Repair};

/// A list of problems ends after this many.
const MAX_PROBLEMS: usize = 20;

/// A compiled JSON Schema. Formats are checked, and no `$ref` is ever fetched.
#[derive(Debug)]
pub struct Schema {
    json: Value,
    validator: Validator,
}

/// Why a JSON Schema cannot be used.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct SchemaError(String);

/// The `type` that a schema would give a value. Every number is a `number`.
pub fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

/// A schema passes over a `format` that is not.
pub(crate) fn is_known_format(format: &Value) -> bool {
    let options = jsonschema::options().should_validate_formats(true);
    let schema = serde_json::json!({"format": format});
    options.should_ignore_unknown_formats(false).build(&schema).is_ok()
}

impl Schema {
    /// Compiles a schema. The forms of older drafts and of OpenAPI mean what they did there, and
    /// a pattern means what it does in JavaScript.
    pub fn new(json: Value) -> Result<Self, SchemaError> {
        crate::text::check_depth(&json).map_err(SchemaError)?;
        let json = modernised(json);
        if let Some(pointer) = cost::excessive_references(&json).first() {
            let place = explain::field_name(pointer);
            let limit = cost::MAX_EXPANSION;
            return Err(SchemaError(format!("at {place}: it refers to more than {limit} schemas")));
        }
        let mut rewritten = json.clone();
        walk::each_mut(&mut rewritten, &mut pattern::rewrite_all);
        let options = jsonschema::options().offline().should_validate_formats(true);
        match options.build(&rewritten) {
            Ok(validator) => Ok(Self { json, validator }),
            Err(error) => Err(SchemaError(explain::invalid_schema(&error))),
        }
    }

    /// The schema, in draft 2020-12.
    pub fn json(&self) -> &Value {
        &self.json
    }

    /// Whether a value fits as it is.
    pub fn is_valid(&self, value: &Value) -> bool {
        self.validator.is_valid(value)
    }

    /// Checks a value as it is.
    pub fn check(&self, value: &Value) -> Result<(), Problems> {
        Problems(self.problems(value)).into_result()
    }

    /// Repairs what models commonly get wrong, then checks the whole schema. Returns a note of
    /// each repair.
    ///
    /// In order: `null` is dropped from optional fields that cannot be null, stringified values
    /// are decoded where the schema forbids a string, and valid defaults are filled in. A field
    /// that the schema does not list is refused, unless it sets `additionalProperties`.
    pub fn accept(&self, value: &mut Value) -> Result<Vec<String>, Problems> {
        self.repair_and_check(value, Reading::Own)
    }

    /// Like [`accept`](Self::accept), but it adds nothing and refuses only what the schema does.
    pub fn accept_literally(&self, value: &mut Value) -> Result<Vec<String>, Problems> {
        self.repair_and_check(value, Reading::Literal)
    }

    fn repair_and_check(
        &self,
        value: &mut Value,
        reading: Reading,
    ) -> Result<Vec<String>, Problems> {
        let Repair { notes, unknown, defaults, .. } = Repair::run(&self.json, value, reading);
        let mut problems = self.problems(value);
        if !problems.is_empty() && !defaults.is_empty() {
            problems = self.withdraw_bad_defaults(value, &defaults, &problems);
        }
        // The validator reports unknown fields too, but without suggestions.
        problems.retain(|problem| unknown.iter().all(|field| field.pointer != problem.pointer));
        problems.extend(unknown);
        Problems(problems).into_result().map(|()| notes)
    }

    /// The model must never be blamed for a default that its author got wrong.
    fn withdraw_bad_defaults(
        &self,
        value: &mut Value,
        defaults: &[String],
        problems: &[Problem],
    ) -> Vec<Problem> {
        let (blamed, others): (Vec<_>, Vec<_>) = defaults.iter().partition(|default| {
            problems.iter().take(MAX_PROBLEMS).any(|problem| problem.is_within(default))
        });
        let mut withdraw = |pointers: Vec<&String>| {
            for pointer in pointers {
                walk::remove(value, pointer);
            }
            self.problems(value)
        };
        let remaining = withdraw(blamed);
        if remaining.is_empty() { remaining } else { withdraw(others) }
    }

    fn problems(&self, value: &Value) -> Vec<Problem> {
        let mut problems = Vec::new();
        if self.validator.is_valid(value) {
            return problems;
        }
        if !cost::can_explain(&self.json, value) {
            let message =
                "it does not fit the schema, which has too many alternatives to say where".into();
            return vec![Problem { pointer: String::new(), message }];
        }
        for error in self.validator.iter_errors(value).take(MAX_PROBLEMS + 1) {
            explain::problem(&error, &self.json, &mut problems);
        }
        problems
    }
}

/// The first place where a value is not a JSON Schema. It is much quicker than [`Schema::new`],
/// and does not look at patterns and references.
pub fn find_fault(json: &Value) -> Option<Problem> {
    if let Err(message) = crate::text::check_depth(json) {
        return Some(Problem { pointer: String::new(), message });
    }
    let validator = match json["$schema"].as_str() {
        Some(uri) if uri.contains("draft-04") => jsonschema::draft4::meta::validator(),
        Some(uri) if uri.contains("draft-0") => jsonschema::draft7::meta::validator(),
        _ => jsonschema::draft202012::meta::validator(),
    };
    let mut problems = Vec::new();
    if !validator.is_valid(json) {
        explain::problem(&validator.validate(json).err()?, &Value::Null, &mut problems);
    }
    problems.into_iter().next()
}

/// Whether a schema can describe a call's arguments, which are passed by name.
pub fn allows_objects(json: &Value) -> bool {
    json.is_object() && walk::Types::allowed_by(json, json).contains(walk::Types::OBJECT)
}

/// The schema with each object that lists its fields closed to others, as [`Schema::accept`]
/// reads it. One that is combined with other schemas is left open.
pub fn closed(mut schema: Value) -> Value {
    let mut combines = false;
    walk::each_mut(&mut schema, &mut |schema| {
        let branches =
            ["$ref", "anyOf", "oneOf"].iter().any(|keyword| schema.contains_key(*keyword));
        combines |= schema.contains_key("allOf") || branches && schema.contains_key("properties");
    });
    let mut is_root = true;
    walk::each_mut(&mut schema, &mut |schema| {
        let is_root = std::mem::take(&mut is_root);
        let lists_fields =
            schema.get("properties").is_some_and(|all| *all != serde_json::json!({}));
        if !combines && (lists_fields || is_root && schema.contains_key("properties")) {
            schema.entry("additionalProperties").or_insert(false.into());
        }
    });
    schema
}

/// A part of the schema `root`, followed by all that it refers to or combines at its own level.
pub fn forms<'a>(root: &'a Value, part: &'a Value) -> impl Iterator<Item = &'a Value> {
    let mut branches = Vec::new();
    walk::Branch { schema: part, certain: true }.unfold(root, walk::Types::NONE, &mut branches);
    branches.into_iter().map(|branch| branch.schema)
}

/// The name and schema of each field that an object's schema lists, in any of its [`forms`].
pub fn fields(schema: &Value) -> impl Iterator<Item = (&str, &Value)> {
    let listed = forms(schema, schema).filter_map(|form| form.get("properties")?.as_object());
    listed.flatten().map(|(name, field)| (name.as_str(), field))
}

/// One wrong field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// Where it is, as a JSON pointer.
    pub pointer: String,
    /// What was expected and what came.
    pub message: String,
}

impl Problem {
    fn is_within(&self, pointer: &str) -> bool {
        let rest = self.pointer.strip_prefix(pointer);
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }
}

/// Every wrong field of a value. It displays as a list, one field to a line.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Problems(pub Vec<Problem>);

impl Problems {
    fn into_result(self) -> Result<(), Self> {
        if self.0.is_empty() { Ok(()) } else { Err(self) }
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, Problem { pointer, message }) in self.0.iter().take(MAX_PROBLEMS).enumerate() {
            let line_break = if index == 0 { "" } else { "\n" };
            write!(f, "{line_break}- {}: {message}", explain::field_name(pointer))?;
        }
        if self.0.len() > MAX_PROBLEMS {
            f.write_str("\n- and more")?;
        }
        Ok(())
    }
}
