//! A request as the messages that a chat template takes.

use haft::{Content, Definition, Message, ToolCall, ToolResult, schema};
use serde_json::{Value, json};

use crate::{generate::Job, grammar::Syntax, template::spaced, vocabulary::Vocabulary};

/// Worked examples for a model that knows no tools. They are about other things than any real
/// request, so that they teach only the form.
const EXAMPLES: &str = include_str!("examples.json");

pub struct Dialogue<'a> {
    pub syntax: &'a Syntax,
    pub vocabulary: &'a Vocabulary,
}

impl Dialogue<'_> {
    pub fn messages(&self, job: &Job) -> Vec<Value> {
        let tools = job.tools.definitions();
        let mut system: Vec<String> = job.system.iter().map(ToString::to_string).collect();
        system.extend(
            job.format.iter().map(|schema| {
                format!("Answer with JSON that fits this schema: {}", spaced(schema))
            }),
        );
        let mut messages = Vec::new();
        if !self.syntax.is_native && !tools.is_empty() {
            messages = serde_json::from_str(EXAMPLES).unwrap_or_default();
            system.push(
                tools
                    .iter()
                    .fold("You answer by calling tools. The tools:".into(), |list, tool| {
                        list + "\n" + &signature(tool)
                    }),
            );
        }
        if !system.is_empty() {
            messages.push(self.message("system", &system.join("\n\n")));
        }
        for message in &job.messages {
            match message {
                Message::User(content) => {
                    messages.push(self.message("user", &Content::join_text(content)))
                }
                Message::Model { reply, .. } => self.add_exchange(
                    &reply.text,
                    message.calls_and_results().collect(),
                    &mut messages,
                ),
            }
        }
        messages
    }

    pub fn tools(&self, job: &Job) -> Option<Vec<Value>> {
        let declare = |tool: &std::sync::Arc<Definition>| {
            let examples =
                tool.examples.iter().map(|example| format!(" Example: {}", spaced(example)));
            let description = tool.description.clone() + &examples.collect::<String>();
            self.defused(&json!({"type": "function", "function": {"name": tool.name, "description": description, "parameters": tool.parameters}}))
        };
        let tools = job.tools.definitions();
        (self.syntax.is_native && !tools.is_empty()).then(|| tools.iter().map(declare).collect())
    }

    fn add_exchange(
        &self,
        text: &str,
        pairs: Vec<(&ToolCall, &ToolResult)>,
        messages: &mut Vec<Value>,
    ) {
        let outcome = |result: &ToolResult| {
            format!("{}{}", if result.is_error() { "Error: " } else { "" }, result.text())
        };
        if pairs.is_empty() {
            messages.push(self.message("assistant", text));
        } else if self.syntax.is_native {
            // A template for single calls refuses several in one message.
            for group in pairs.chunks(if self.syntax.between.is_some() { pairs.len() } else { 1 }) {
                let calls = group.iter().map(|(call, _)| json!({"type": "function", "function": {"name": call.name, "arguments": call.arguments}}));
                messages.push(self.defused(&json!({"role": "assistant", "content": text, "tool_calls": calls.collect::<Value>()})));
                messages
                    .extend(group.iter().map(|(_, result)| self.message("tool", &outcome(result))));
            }
        } else {
            let (calls, results): (Vec<_>, Vec<_>) = pairs
                .into_iter()
                .map(|(call, result)| {
                    (self.syntax.write(call), format!("Result: {}", outcome(result)))
                })
                .unzip();
            messages.extend([
                self.message("assistant", &calls.join("\n")),
                self.message("user", &results.join("\n")),
            ]);
        }
    }

    fn message(&self, role: &str, content: &str) -> Value {
        json!({"role": role, "content": self.vocabulary.defuse(content)})
    }

    fn defused(&self, value: &Value) -> Value {
        serde_json::from_str(&self.vocabulary.defuse(&value.to_string())).unwrap_or_default()
    }
}

fn signature(tool: &Definition) -> String {
    let parameters: Vec<_> = schema::fields(&tool.parameters).map(|(name, _)| name).collect();
    let examples: String =
        tool.examples.iter().map(|example| format!(" Example: {}", spaced(example))).collect();
    format!("{}({}): {}{examples}", tool.name, parameters.join(", "), tool.description)
}
