//! Reads the files of the Berkeley Function Calling Leaderboard as they are.

use std::collections::HashMap;

use haft::{Definition, Effect, Value};
use serde::Deserialize;
use serde_json::Map;

use super::{Case, Expected};

#[derive(Deserialize)]
pub struct Question {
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
struct Function {
    name: String,
    description: String,
    parameters: Value,
}

#[derive(Deserialize)]
pub struct Answer {
    pub id: String,
    pub ground_truth: Vec<Map<String, Value>>,
}

impl Question {
    pub fn into_case(self, answers: &mut HashMap<String, Answer>) -> Result<Case, String> {
        let Self { id, question, function } = self;
        let by = |role: &str| {
            let said = question.iter().flatten().filter(|said| said.role == role);
            said.map(|said| said.content.as_str()).collect::<Vec<_>>().join("\n")
        };
        let calls = match answers.remove(&id) {
            _ if question.len() > 1 => {
                return Err(format!("`{id}` has several turns, and a case has one"));
            }
            Some(answer) => answer.ground_truth,
            // That set has no answers, because no call is right.
            None if id.contains("irrelevance") => Vec::new(),
            None => {
                return Err(format!(
                    "`{id}` has no answer; BFCL keeps them in `possible_answer`, under the same file name"
                ));
            }
        };
        let expect = calls.into_iter().flatten().map(|(name, arguments)| Expected {
            name,
            arguments,
            result: None,
            is_bfcl: true,
        });
        let tool = |Function { name, description, mut parameters }| {
            to_json_schema(&mut parameters);
            Definition::new(name, description, Effect::Read, parameters)
        };
        let tools = Some(function.into_iter().map(tool).collect());
        Ok(Case {
            system: by("system"),
            prompt: by("user"),
            expect: expect.collect(),
            tools,
            id,
            ..Case::default()
        })
    }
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
    if let Some(items) = schema.get_mut("items") {
        to_json_schema(items);
    }
    let fields = schema.get_mut("properties").and_then(Value::as_object_mut);
    for field in fields.into_iter().flat_map(Map::values_mut) {
        to_json_schema(field);
    }
}

/// Each argument has a list of acceptable values, where `""` allows leaving it out. Text is
/// compared without regard to letter case, spaces and the punctuation `,./-_*^`.
pub fn accepts(expected: &Value, given: &Value) -> bool {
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
