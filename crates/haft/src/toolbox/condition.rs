//! One condition of a rule: a schema for an argument, and where its value must have come from.
//!
//! In JSON Schema `{"maximum": 50}` accepts `"9999"`, since the keyword speaks only of numbers. So
//! each schema is compiled twice: strictly for `allow`, and loosely for `ask` and `deny`.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use crate::{
    Rule,
    rule::KEYWORDS,
    run::{Known, comparable_value},
    schema::{Schema, is_known_format, type_of},
    text::{near_names, paths, phrases::spellings_of_amount, preview, quoted},
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reading {
    /// A value that is absent, or of a type that the keywords do not speak of, fails.
    Strict,
    /// Such a value passes.
    Loose,
}

pub(super) struct Condition {
    pub argument: String,
    pub sources: Option<Vec<Arc<str>>>,
    schema: Option<Schemas>,
    reading: Reading,
}

struct Schemas {
    as_read: Schema,
    /// For explaining.
    as_written: Schema,
}

impl Condition {
    pub fn new(argument: &str, written: &Value, reading: Reading) -> Result<Self, String> {
        let Some(mut keywords) = written.as_object().cloned() else {
            return Err(format!("it must be a JSON Schema, such as {{ const = {written} }}"));
        };
        let sources = keywords.shift_remove("from").map(read_sources).transpose()?;
        let mut schema = None;
        if sources.is_none() || !keywords.is_empty() {
            let written = Value::Object(keywords);
            let compile = |schema| Schema::new(schema).map_err(|error| error.to_string());
            let as_written = compile(written)?;
            schema =
                Some(Schemas { as_read: compile(read(as_written.json(), reading)?)?, as_written });
        }
        Ok(Self { argument: argument.into(), sources, schema, reading })
    }

    pub fn holds(&self, arguments: &Value, known: &Known) -> bool {
        let value = &arguments[&self.argument];
        self.fits_schema(value) && self.find_stranger(value, known).is_none()
    }

    /// Why it does not hold, for a person.
    pub fn explain(&self, arguments: &Value, known: &Known) -> String {
        let name = quoted([&self.argument]);
        let value = &arguments[&self.argument];
        if let Some(stranger) = self.find_stranger(value, known) {
            let name =
                if value.is_array() { format!("{} in {name}", preview(stranger)) } else { name };
            let places: Vec<_> =
                self.sources.iter().flatten().map(|it| describe(it, known)).collect();
            return match places.as_slice() {
                [] => format!("{name} is given"),
                [only] => format!("{name} is not {only}"),
                several => format!("{name} is neither {}", several.join(" nor ")),
            };
        }
        let Some(Schemas { as_read, as_written }) = &self.schema else { return name };
        if value.is_null() {
            format!("{name} is absent")
        } else if let Some(problem) =
            as_written.check(value).err().and_then(|it| it.0.into_iter().next())
        {
            format!("{name}: {}", problem.message)
        } else if let Some(form) = path_forms(value).find(|form| !as_read.is_valid(form)) {
            format!("{name} leads to {}", preview(&form))
        } else {
            format!("{name} is not of the type or form that the rule speaks of")
        }
    }

    fn fits_schema(&self, value: &Value) -> bool {
        let Some(Schemas { as_read, as_written }) = &self.schema else { return true };
        let fits = |value: &Value| as_read.is_valid(value);
        match self.reading {
            Reading::Strict => {
                // The author of a list of values has named this very one.
                let is_named =
                    || ["const", "enum"].iter().any(|it| as_written.json().get(it).is_some());
                !value.is_null()
                    && fits(value)
                    && (path_forms(value).all(|it| fits(&it)) || is_named())
            }
            Reading::Loose => {
                value.is_null() || fits(value) || path_forms(value).any(|it| fits(&it))
            }
        }
    }

    /// The value, or the first member of a list, that came from none of the sources.
    fn find_stranger<'a>(&self, value: &'a Value, known: &Known) -> Option<&'a Value> {
        let sources = self.sources.as_ref()?;
        let is_known = |text: &String| sources.iter().any(|source| known.has(source, text));
        match value {
            Value::Null => None,
            Value::Array(members) => members.iter().find_map(|it| self.find_stranger(it, known)),
            value => match comparable_value(value) {
                Some(text) if is_known(&text) => None,
                Some(text)
                    if value.is_number() && spellings_of_amount(&text).iter().any(is_known) =>
                {
                    None
                }
                _ => Some(value),
            },
        }
    }
}

fn describe(source: &str, known: &Known) -> String {
    match source {
        Rule::PROMPT if known.has_prompt() => "in your prompt".into(),
        Rule::PROMPT => "in a trusted prompt".into(),
        _ => format!("from `{source}`"),
    }
}

fn read_sources(written: Value) -> Result<Vec<Arc<str>>, String> {
    let list = if written.is_string() { json!([written]) } else { written };
    serde_json::from_value(list).map_err(|_| "`from` must be a list of sources".into())
}

/// The value as it would be if its texts were paths, where that differs. Nothing says whether they
/// are, so `allow` needs every form to fit, and `ask` and `deny` only one.
fn path_forms(value: &Value) -> impl Iterator<Item = Value> {
    let readings: [fn(&str) -> String; 2] =
        [paths::normalise, |text| paths::normalise(&paths::decode(text))];
    let count = if has_indirect_text(value) { readings.len() } else { 0 };
    readings.into_iter().take(count).map(|reading| map_texts(value, reading))
}

fn has_indirect_text(value: &Value) -> bool {
    match value {
        Value::String(text) => paths::may_be_indirect(text),
        Value::Array(items) => items.iter().any(has_indirect_text),
        Value::Object(fields) => fields.values().any(has_indirect_text),
        _ => false,
    }
}

fn map_texts(value: &Value, change: fn(&str) -> String) -> Value {
    match value {
        Value::String(text) => change(text).into(),
        Value::Array(items) => items.iter().map(|item| map_texts(item, change)).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(key, field)| (key, map_texts(field, change))).collect()
        }
        other => other.clone(),
    }
}

/// A plain schema that means what this one does in that reading.
fn read(schema: &Value, reading: Reading) -> Result<Value, String> {
    let Some(keywords) = schema.as_object() else { return Ok(schema.clone()) };
    let mut changed = Map::new();
    let mut parts = Vec::new();
    let mut types = Vec::new();
    for (keyword, value) in keywords {
        types.extend(types_spoken_of(keyword, value)?);
        let value = match (keyword.as_str(), value) {
            ("not", inner) if reading == Reading::Strict => read(inner, Reading::Loose)?,
            ("not", inner) => read(inner, Reading::Strict)?,
            ("items" | "contains" | "additionalProperties", inner) => read(inner, reading)?,
            ("allOf" | "anyOf", Value::Array(inner)) => {
                inner.iter().map(|inner| read(inner, reading)).collect::<Result<_, _>>()?
            }
            ("properties", Value::Object(fields)) => {
                if reading == Reading::Strict {
                    parts.push(json!({"required": Vec::from_iter(fields.keys())}));
                }
                let fields = fields.iter().map(|(name, inner)| Ok((name, read(inner, reading)?)));
                fields.collect::<Result<_, String>>()?
            }
            _ => value.clone(),
        };
        changed.insert(keyword.clone(), value);
    }
    if types.is_empty() {
        return Ok(changed.into());
    }
    types.sort_unstable();
    types.dedup();
    let typed = json!({"type": types});
    Ok(match reading {
        Reading::Strict => {
            parts.extend([typed, changed.into()]);
            json!({"allOf": parts})
        }
        Reading::Loose => json!({"anyOf": [{"not": typed}, changed]}),
    })
}

/// A keyword that is not known is an error, since it would hold of every value.
fn types_spoken_of<'a>(keyword: &str, value: &'a Value) -> Result<Vec<&'a str>, String> {
    let members = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    match (keyword, KEYWORDS.iter().find(|(_, keywords)| keywords.contains(&keyword))) {
        ("format", _) if !is_known_format(value) => Err(format!("there is no format {value}")),
        ("const", _) => Ok(vec![type_of(value)]),
        ("enum", _) => Ok(members.iter().map(type_of).collect()),
        ("type", _) => Ok(members.iter().filter_map(Value::as_str).collect()),
        (_, Some(("", _))) => Ok(Vec::new()),
        (_, Some((kind, _))) => Ok(vec![kind]),
        ("from", None) => Err("`from` belongs directly in an argument's condition".into()),
        (_, None) => {
            let all =
                || KEYWORDS.iter().flat_map(|(_, keywords)| *keywords).copied().chain(["from"]);
            Err(match near_names(keyword, all()).first() {
                Some(near) => {
                    format!("a condition has no keyword `{keyword}`; did you mean `{near}`?")
                }
                None => format!("a condition has no keyword `{keyword}`; use {}", quoted(all())),
            })
        }
    }
}
