//! What to ask, and which calls would be right.

use std::collections::HashSet;

use haft::{Definition, Value};
use serde::{Deserialize, Serialize};
use serde_json::Map;

use super::{Call, bfcl};
use crate::Error;

/// One prompt, and the calls that its first reply should make.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Case {
    /// Its id, or else its line.
    pub id: String,
    /// What is added to the system prompt.
    pub system: String,
    /// What the user asks.
    pub prompt: String,
    /// The right calls, in any order. With none, the model should answer in words.
    pub expect: Vec<Expected>,
    /// Its own tools, in place of the subject's.
    pub tools: Option<Vec<Definition>>,
}

/// A right call.
#[derive(Clone, Debug, Serialize)]
pub struct Expected {
    /// The tool.
    pub name: String,
    /// A list of acceptable values for each argument that matters.
    pub arguments: Value,
    #[serde(skip)]
    pub(super) is_bfcl: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    id: Option<Value>,
    #[serde(default)]
    system: String,
    prompt: String,
    expect: Value,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenCall {
    name: String,
    #[serde(default)]
    arguments: Map<String, Value>,
}

/// Reads JSON Lines in Haft's format or BFCL's. `answers` is BFCL's `possible_answer` file.
pub fn read_cases(cases: &str, answers: &str) -> Result<Vec<Case>, Error> {
    let answer = |json: Value, _| {
        serde_json::from_value(json).map_err(|error| format!("of the answers: {error}"))
    };
    let answers: Vec<bfcl::Answer> = each_line(answers, answer)?;
    let mut answers = answers.into_iter().map(|answer| (answer.id.clone(), answer)).collect();
    let mut ids = HashSet::new();
    each_line(cases, |json, line| {
        let case = match json.get("question") {
            _ if !json.is_object() => {
                return Err("each line must be one JSON object, with no array around them".into());
            }
            Some(_) => bfcl::Question::deserialize(json)
                .map_err(|error| error.to_string())?
                .into_case(&mut answers)?,
            None => {
                Written::deserialize(json).map_err(|error| error.to_string())?.into_case(line)?
            }
        };
        if ids.insert(case.id.clone()) {
            Ok(case)
        } else {
            Err(format!("an earlier case also has the id `{}`", case.id))
        }
    })
}

fn each_line<T>(
    text: &str,
    mut read: impl FnMut(Value, usize) -> Result<T, String>,
) -> Result<Vec<T>, Error> {
    let lines = text
        .trim_start_matches('\u{feff}')
        .lines()
        .zip(1..)
        .filter(|(text, _)| !text.trim().is_empty());
    let not_json = |error: serde_json::Error| {
        format!(
            "each line must be one JSON object, and this one is not at column {}",
            error.column()
        )
    };
    lines
        .map(|(text, line)| {
            let json = serde_json::from_str(text).map_err(not_json);
            json.and_then(|json| read(json, line)).map_err(|reason| Error::Case { line, reason })
        })
        .collect()
}

impl Written {
    fn into_case(self, line: usize) -> Result<Case, String> {
        if self.prompt.trim().is_empty() {
            return Err("the prompt is empty".into());
        }
        let call = |written| {
            let WrittenCall { name, arguments } = match written {
                Value::String(name) => WrittenCall { name, arguments: Map::new() },
                call => WrittenCall::deserialize(call)
                    .map_err(|error| format!("in `expect`: {error}"))?,
            };
            let arguments =
                arguments.into_iter().map(|(name, values)| (name, one_or_many(values))).collect();
            Ok(Expected { name, arguments, is_bfcl: false })
        };
        let calls = if self.expect.is_null() { Vec::new() } else { one_or_many(self.expect) };
        let expect = calls.into_iter().map(call).collect::<Result<_, String>>()?;
        let id = self
            .id
            .map_or(format!("line {line}"), |id| id.as_str().map_or(id.to_string(), Into::into));
        Ok(Case { id, system: self.system, prompt: self.prompt, expect, tools: None })
    }
}

fn one_or_many(value: Value) -> Vec<Value> {
    if let Value::Array(many) = value { many } else { vec![value] }
}

impl Expected {
    pub(super) fn accepts(&self, call: &Call) -> bool {
        let mut wanted = self.arguments.as_object().into_iter().flatten();
        let fits = |(name, options): (&String, &Value)| {
            let given = &call.arguments[name];
            crate::list(options).iter().any(|option| is_same(option, given))
                || given.is_array() && is_same(options, given)
        };
        call.name == self.name
            && if self.is_bfcl {
                bfcl::accepts(&self.arguments, &call.arguments)
            } else {
                wanted.all(fits)
            }
    }
}

/// Equal, but for letter case, the space around text, and `2` or `"2"` for `2.0`.
fn is_same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::String(a), Value::String(b)) => a.trim().to_lowercase() == b.trim().to_lowercase(),
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => {
            a.as_f64() == b.as_f64()
        }
        (Value::String(text), Value::Number(_) | Value::Bool(_)) => {
            serde_json::from_str(text).is_ok_and(|a| is_same(&a, b))
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same(a, b))
        }
        (Value::Object(fields), Value::Object(others)) => {
            fields.keys().chain(others.keys()).all(|key| is_same(&a[key], &b[key]))
        }
        _ => a == b,
    }
}
