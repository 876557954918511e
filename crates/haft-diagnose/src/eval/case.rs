//! What to ask, and which calls would be right.

use std::collections::HashSet;

use haft::{Definition, Message, Outcome, ToolResult, Value, json};
use serde::{Deserialize, Serialize};
use serde_json::Map;

use super::{Call, bfcl};
use crate::{Error, check::Conversation};

/// One prompt, and the calls and the answer that should follow.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Case {
    /// Its id, or else its line.
    pub id: String,
    /// What is added to the system prompt.
    pub system: String,
    /// What was said before the prompt.
    pub messages: Vec<Message>,
    /// What the user asks.
    pub prompt: String,
    /// The right calls of the first round, in any order. With none, the model should answer.
    pub expect: Vec<Expected>,
    /// The right calls of each later round.
    pub then: Vec<Vec<Expected>>,
    /// What the answer after the last round must be like. Without it, no answer is asked for.
    pub answer: Option<AnswerCheck>,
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
    /// What the model is told in place of running the tool.
    #[serde(skip)]
    pub result: Option<ToolResult>,
    #[serde(skip)]
    pub(super) is_bfcl: bool,
}

/// Words and phrases of a right answer, in any letter case.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AnswerCheck {
    /// It has each of these.
    pub contains: Vec<String>,
    /// It has none of these.
    pub omits: Vec<String>,
}

impl AnswerCheck {
    /// What is wrong with an answer, if anything is.
    pub(super) fn find_fault(&self, answer: &str) -> Option<String> {
        let has = |phrase: &String| has_phrase(&answer.to_lowercase(), &phrase.to_lowercase());
        if let Some(lacking) = self.contains.iter().find(|phrase| !has(phrase)) {
            return Some(format!("an answer with {}", json!(lacking)));
        }
        let needless = self.omits.iter().find(|phrase| has(phrase))?;
        Some(format!("an answer without {}", json!(needless)))
    }
}

/// A number is not found inside a longer one.
fn has_phrase(text: &str, phrase: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit();
    text.match_indices(phrase).any(|(start, _)| {
        let begins_inside = phrase.starts_with(is_digit) && text[..start].ends_with(is_digit);
        let after = &text[start + phrase.len()..];
        let ends_inside = phrase.ends_with(is_digit) && after.starts_with(is_digit);
        !begins_inside && !ends_inside
    })
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    id: Option<Value>,
    #[serde(default)]
    system: String,
    #[serde(default)]
    messages: Vec<Value>,
    prompt: String,
    expect: Value,
    #[serde(default)]
    then: Vec<Value>,
    answer: Option<AnswerCheck>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenCall {
    name: String,
    #[serde(default)]
    arguments: Map<String, Value>,
    result: Option<Value>,
    error: Option<String>,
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
        let expect = read_round(self.expect).map_err(|error| format!("in `expect`: {error}"))?;
        let then: Result<Vec<_>, _> = self.then.into_iter().map(read_round).collect();
        let then = then.map_err(|error| format!("in `then`: {error}"))?;
        if !then.is_empty() && (expect.is_empty() || then.iter().any(Vec::is_empty)) {
            return Err("with `then`, each round needs a call; `answer` checks what follows".into());
        }
        let messages = read_messages(self.messages)?;
        let id = match self.id {
            Some(Value::String(id)) => id,
            Some(id) => id.to_string(),
            None => format!("line {line}"),
        };
        let Self { system, prompt, answer, .. } = self;
        Ok(Case { id, system, messages, prompt, expect, then, answer, tools: None })
    }
}

fn read_messages(messages: Vec<Value>) -> Result<Vec<Message>, String> {
    if messages.is_empty() {
        return Ok(Vec::new());
    }
    let is_system = |message: &Value| message["role"] == "system" || message["role"] == "developer";
    if messages.iter().any(is_system) {
        return Err("in `messages`: a system prompt belongs in `system`".into());
    }
    let conversation = Conversation::parse(&json!(messages).to_string(), None);
    Ok(conversation.map_err(|error| format!("in `messages`: {error}"))?.history())
}

fn read_round(calls: Value) -> Result<Vec<Expected>, String> {
    if calls.is_null() {
        return Ok(Vec::new());
    }
    one_or_many(calls).into_iter().map(read_call).collect()
}

fn read_call(written: Value) -> Result<Expected, String> {
    let WrittenCall { name, arguments, result, error } = match written {
        Value::String(name) => WrittenCall { name, ..WrittenCall::default() },
        call => WrittenCall::deserialize(call).map_err(|error| error.to_string())?,
    };
    let result = match (result, error) {
        (Some(_), Some(_)) => return Err(format!("`{name}` has both a `result` and an `error`")),
        (Some(Value::String(text)), None) => Some(ToolResult::new(Outcome::Succeeded, text)),
        (Some(value), None) => Some(ToolResult::new(Outcome::Succeeded, value.to_string())),
        (None, error) => error.map(|text| ToolResult::new(Outcome::Failed, text)),
    };
    let arguments = arguments.into_iter().map(|(name, values)| (name, one_or_many(values)));
    Ok(Expected { name, arguments: arguments.collect(), result, is_bfcl: false })
}

impl Case {
    /// The right calls of each round.
    pub fn rounds(&self) -> impl Iterator<Item = &[Expected]> {
        std::iter::once(&self.expect).chain(&self.then).map(Vec::as_slice)
    }

    /// All that a trial depends on. It changes when any of that does.
    pub fn identity(&self) -> Value {
        let results: Vec<_> = self.rounds().flatten().map(|call| &call.result).collect();
        let tools: Value = self.tools.iter().flatten().map(Definition::shown).collect();
        let Self { id, system, messages, prompt, expect, then, answer, .. } = self;
        json!([id, system, messages, prompt, expect, then, results, answer, tools])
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
