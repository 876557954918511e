//! A request as the messages that a chat template takes.

use std::sync::Arc;

use haft::{Content, Definition, Message, ToolCall, ToolResult, schema};
use serde_json::{Value, json};

use crate::{
    grammar::{Syntax, Teaching},
    job::Job,
    template::spaced,
    vocabulary::Vocabulary,
};

/// Worked examples for a model that knows no tools. They are about other things than
/// any real request, so that they teach only the form.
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
        match self.syntax.teaching {
            _ if tools.is_empty() => {}
            Teaching::Template => {}
            Teaching::Instructions => system.push(instructions(tools)),
            Teaching::Examples => {
                messages = serde_json::from_str(EXAMPLES).unwrap_or_default();
                let signatures: Vec<_> = tools.iter().map(|tool| signature(tool)).collect();
                system.push(format!(
                    "You answer by calling tools. The tools:\n{}",
                    signatures.join("\n")
                ));
            }
        }
        if !system.is_empty() {
            messages.push(self.message("system", &system.join("\n\n")));
        }
        for message in &job.messages {
            match message {
                Message::User(content) => messages.push(self.message("user", &as_text(content))),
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
        let tools = job.tools.definitions();
        let declared = tools.iter().map(|tool| self.defused(&declare(tool)));
        (self.syntax.is_native() && !tools.is_empty()).then(|| declared.collect())
    }

    fn add_exchange(
        &self,
        text: &str,
        pairs: Vec<(&ToolCall, &ToolResult)>,
        messages: &mut Vec<Value>,
    ) {
        let outcome = |result: &ToolResult| {
            format!(
                "{}{}",
                if result.is_error() { "Error: " } else { "" },
                as_text(&result.content)
            )
        };
        if pairs.is_empty() {
            messages.push(self.message("assistant", text));
        } else if self.syntax.is_native() {
            // A template for single calls refuses several in one message.
            for group in pairs.chunks(if self.syntax.between.is_some() { pairs.len() } else { 1 }) {
                let calls = group.iter().map(|(call, _)| json!({"type": "function", "function": {"name": call.name, "arguments": call.arguments}}));
                messages.push(self.defused(&json!({"role": "assistant", "content": text, "tool_calls": calls.collect::<Value>()})));
                messages
                    .extend(group.iter().map(|(_, result)| self.message("tool", &outcome(result))));
            }
        } else {
            let calls = self.syntax.write(pairs.iter().map(|(call, _)| *call));
            let results: Vec<_> =
                pairs.iter().map(|(_, result)| format!("Result: {}", outcome(result))).collect();
            messages.push(self.message("assistant", &calls));
            messages.push(self.message("user", &results.join("\n")));
        }
    }

    fn message(&self, role: &str, content: &str) -> Value {
        json!({"role": role, "content": self.vocabulary.defuse(content)})
    }

    fn defused(&self, value: &Value) -> Value {
        serde_json::from_str(&self.vocabulary.defuse(&value.to_string())).unwrap_or_default()
    }
}

fn description(tool: &Definition) -> String {
    let examples = tool.examples.iter().map(|example| format!(" Example: {}", spaced(example)));
    tool.description.clone() + &examples.collect::<String>()
}

fn signature(tool: &Definition) -> String {
    let parameters: Vec<_> = schema::fields(&tool.parameters).map(|(name, _)| name).collect();
    format!("{}({}): {}", tool.name, parameters.join(", "), description(tool))
}

fn declare(tool: &Definition) -> Value {
    json!({"type": "function", "function": {"name": tool.name, "description": description(tool), "parameters": tool.parameters}})
}

fn instructions(tools: &[Arc<Definition>]) -> String {
    let tools: Vec<_> = tools.iter().map(|tool| declare(tool)).collect();
    format!(
        "You are an expert in calling functions. You have access to the following tools:\n\
         <tools>{}</tools>\n\n\
         To answer the question, make one or more calls in this format, with no other text:\n\
         <tool_call>[{{\"name\": \"function\", \"arguments\": {{\"argument\": \"value\"}}}}]</tool_call>\n\
         If none of the functions can be used, or their results are in, answer in words.",
        spaced(&tools)
    )
}

/// What cannot be read is named, so that the model can say so.
fn as_text(content: &[Content]) -> String {
    let pieces = content.iter().map(|piece| match piece {
        Content::Text(text) => text,
        Content::Image(_) => "[An image is left out here, since you can read only text. Say so.]",
        _ => "[A file is left out here, since you can read only text. Say so.]",
    });
    pieces.collect::<Vec<_>>().join("\n")
}
