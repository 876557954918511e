//! Reads the files of the Berkeley Function Calling Leaderboard as they are.

use std::collections::HashMap;

use haft::{ToolCall, Value};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Map;

/// One question, with its tools and the calls that would be right.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Case {
    /// Its id in the file.
    pub id: String,
    /// The system prompt, or an empty string.
    pub system: String,
    /// What the user asks.
    pub prompt: String,
    /// The tools on offer.
    pub tools: Vec<Function>,
    /// Each right call: its tool, and the acceptable values of each argument, where `""` allows
    /// leaving it out. `None` if the answers have no entry for this question.
    pub expected: Option<Vec<(String, Value)>>,
}

/// A tool, with its parameters as plain JSON Schema.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Function {
    /// Its name.
    pub name: String,
    /// Its description.
    pub description: String,
    /// Its schema.
    pub parameters: Value,
}

/// A line that is not what BFCL writes.
#[derive(Debug, thiserror::Error)]
#[error("line {line}: {source}")]
pub struct Error {
    line: usize,
    source: serde_json::Error,
}

#[derive(Deserialize)]
struct Question {
    id: String,
    question: Vec<Vec<Said>>,
    function: Vec<Function>,
}

#[derive(Deserialize)]
struct Said {
    role: String,
    content: String,
}

#[derive(Deserialize)]
struct Answer {
    id: String,
    ground_truth: Vec<Map<String, Value>>,
}

/// Reads the text of a file of questions, and of its `possible_answer` file, which may be empty.
pub fn read(questions: &str, answers: &str) -> Result<Vec<Case>, Error> {
    let calls = |Answer { id, ground_truth }| (id, ground_truth.into_iter().flatten().collect());
    let mut answers: HashMap<_, _> = lines(answers)?.into_iter().map(calls).collect();
    let case = |Question { id, question, function: mut tools }| {
        let by = |role: &str| {
            let said = question.iter().flatten().filter(|said| said.role == role);
            said.map(|said| said.content.as_str()).collect::<Vec<_>>().join("\n")
        };
        tools.iter_mut().for_each(|tool| to_json_schema(&mut tool.parameters));
        Case { system: by("system"), prompt: by("user"), expected: answers.remove(&id), id, tools }
    };
    Ok(lines(questions)?.into_iter().map(case).collect())
}

fn lines<T: DeserializeOwned>(text: &str) -> Result<Vec<T>, Error> {
    let lines = text
        .trim_start_matches('\u{feff}')
        .lines()
        .zip(1..)
        .filter(|(text, _)| !text.trim().is_empty());
    lines
        .map(|(text, line)| serde_json::from_str(text).map_err(|source| Error { line, source }))
        .collect()
}

/// BFCL uses Python's names for types, and gives an array the `enum` of its items.
fn to_json_schema(schema: &mut Value) {
    let Some(schema) = schema.as_object_mut() else { return };
    match schema.get("type").and_then(Value::as_str) {
        Some("dict") => schema["type"] = "object".into(),
        Some("float") => schema["type"] = "number".into(),
        Some("tuple") => schema["type"] = "array".into(),
        Some("any") => _ = schema.shift_remove("type"),
        _ => {}
    }
    if schema.get("type").is_some_and(|kind| kind == "array")
        && let Some(members) = schema.shift_remove("enum")
    {
        schema
            .entry("items")
            .or_insert_with(|| Map::new().into())
            .as_object_mut()
            .map(|items| items.insert("enum".into(), members));
    }
    schema.get_mut("items").into_iter().for_each(to_json_schema);
    let fields = schema.get_mut("properties").and_then(Value::as_object_mut);
    fields.into_iter().flat_map(Map::values_mut).for_each(to_json_schema);
}

impl Case {
    /// Whether these are the expected calls, in any order. Text is compared without regard to
    /// letter case, spaces and the punctuation `,./-_*^`.
    pub fn is_answered_by(&self, calls: &[&ToolCall]) -> bool {
        let mut unmatched = calls.to_vec();
        let take = |(name, arguments): &(String, Value)| {
            let at = unmatched
                .iter()
                .position(|call| call.name == *name && accepts(arguments, &call.arguments));
            at.map(|at| unmatched.swap_remove(at)).is_some()
        };
        self.expected.iter().flatten().all(take) && unmatched.is_empty()
    }
}

fn accepts(expected: &Value, given: &Value) -> bool {
    let plain =
        |text: &str| text.to_lowercase().replace([' ', ',', '.', '/', '-', '_', '*', '^'], "");
    match (expected, given) {
        (Value::Object(expected), Value::Object(given)) => {
            let fits = |(name, options): (&String, &Value)| {
                let given = given.get(name);
                options
                    .as_array()
                    .into_iter()
                    .flatten()
                    .any(|option| given.map_or(option == "", |given| accepts(option, given)))
            };
            expected.iter().all(fits) && given.keys().all(|name| expected.contains_key(name))
        }
        (Value::Array(expected), Value::Array(given)) => {
            expected.len() == given.len() && expected.iter().zip(given).all(|(a, b)| accepts(a, b))
        }
        (Value::String(expected), Value::String(given)) => plain(expected) == plain(given),
        (Value::Number(expected), Value::Number(given)) => expected.as_f64() == given.as_f64(),
        _ => expected == given,
    }
}
