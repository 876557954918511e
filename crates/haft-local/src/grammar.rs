//! How a model writes a call, and the grammars that hold it to that.

use haft::{Definition, ToolCall};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use crate::template::spaced;

/// Calls are JSON objects with a name and arguments, and this is the text around them.
pub struct Syntax {
    /// What stands before the first call.
    open: &'static str,
    /// What stands between two calls, if a reply can have several.
    pub between: Option<&'static str>,
    /// What stands after the last call.
    close: &'static str,
    arguments_key: &'static str,
    pub teaching: Teaching,
}

/// How a model is told of its tools.
#[derive(Clone, Copy, PartialEq)]
pub enum Teaching {
    /// Its own template shows them, and writes earlier calls.
    Template,
    /// It was trained on a system prompt that its template does not write.
    Instructions,
    /// It knows no tools, and gets worked examples.
    Examples,
}

const HERMES: Syntax = Syntax {
    open: "<tool_call>\n",
    between: Some("\n</tool_call>\n<tool_call>\n"),
    close: "\n</tool_call>",
    arguments_key: "arguments",
    teaching: Teaching::Template,
};
const LLAMA_3: Syntax = Syntax {
    open: "",
    between: None,
    close: "",
    arguments_key: "parameters",
    teaching: Teaching::Template,
};
const LIST: Syntax = Syntax {
    open: "<tool_call>[",
    between: Some(", "),
    close: "]</tool_call>",
    arguments_key: "arguments",
    teaching: Teaching::Instructions,
};
const FEW_SHOT: Syntax =
    Syntax { open: "", between: Some("\n"), close: "", teaching: Teaching::Examples, ..LIST };

/// SmolLM2's sizes share one template, and only the largest was trained on calls.
const WIDTH_OF_SMOLLM2_1_7B: usize = 2048;

#[derive(Deserialize)]
struct WrittenCall<'a> {
    name: String,
    #[serde(borrow, alias = "parameters")]
    arguments: &'a RawValue,
}

impl Syntax {
    /// `width` is that of the model's hidden state.
    pub fn of_model(template: &str, width: usize) -> &'static Self {
        let has_tools = template.contains("tools");
        if has_tools && template.contains("<tool_call>") {
            &HERMES
        } else if has_tools && template.contains("\"parameters\"") {
            &LLAMA_3
        } else if template.contains("SmolLM") && width >= WIDTH_OF_SMOLLM2_1_7B {
            &LIST
        } else {
            &FEW_SHOT
        }
    }

    pub fn is_native(&self) -> bool {
        self.teaching == Teaching::Template
    }

    /// How a reply with calls begins.
    pub fn beginning(&self) -> String {
        format!("{}{{\"name\": \"", self.open)
    }

    /// All of a call up to its arguments.
    fn head(&self, name: &str) -> String {
        format!("{{\"name\": {}, \"{}\": ", json!(name), self.arguments_key)
    }

    pub fn write<'a>(&self, calls: impl Iterator<Item = &'a ToolCall>) -> String {
        let write = |call: &ToolCall| self.head(&call.name) + &spaced(&call.arguments) + "}";
        let calls: Vec<_> = calls.map(write).collect();
        [self.open, &calls.join(self.between.unwrap_or_default()), self.close].concat()
    }

    /// Calls of these tools. `exact` false drops the schemas, for when one will not compile.
    pub fn grammar(&self, tools: &[&Definition], is_parallel: bool, exact: bool) -> String {
        let literal =
            |text: &str| if text.is_empty() { String::new() } else { json!(text).to_string() };
        let more = match self.between.filter(|_| is_parallel) {
            Some(between) => format!("({} call)*", literal(between)),
            None => String::new(),
        };
        let mut calls = Vec::new();
        let mut rules = String::new();
        for (index, tool) in tools.iter().enumerate() {
            let arguments = if exact {
                json_rule(&tool.parameters, true)
            } else {
                json_rule(&json!({"type": "object"}), false)
            };
            calls.push(format!("{} arguments{index} \"}}\"", literal(&self.head(&tool.name))));
            rules += &format!("\narguments{index}: {arguments}");
        }
        let open = literal(self.open);
        let close = literal(self.close);
        format!("start: {open} call {more} {close}\ncall: {}{rules}", calls.join(" | "))
    }
}

/// The first call in what a [grammar](Syntax::grammar) allowed, once it is whole, and where it ends.
pub fn read_call(text: &[u8]) -> Option<(ToolCall, usize)> {
    let start = text.iter().position(|byte| *byte == b'{')?;
    let mut values = serde_json::Deserializer::from_slice(&text[start..]).into_iter();
    let call: WrittenCall<'_> = values.next()?.ok()?;
    Some((ToolCall::parse(&call.name, call.arguments.get()), start + values.byte_offset()))
}

/// A value that fits a schema.
pub fn value_grammar(schema: &Value) -> String {
    format!("start: {}", json_rule(schema, false))
}

fn json_rule(schema: &Value, lists_all_fields: bool) -> String {
    let mut schema = schema.clone();
    let combines =
        ["$ref", "allOf", "anyOf", "oneOf"].iter().any(|keyword| schema.get(keyword).is_some());
    if let Some(root) = schema.as_object_mut() {
        if lists_all_fields && !combines {
            root.entry("properties").or_insert_with(|| json!({}));
        }
        // What the grammar cannot express is left to the gate.
        let options = json!({"whitespace_flexible": false, "item_separator": ", ", "key_separator": ": ", "coerce_one_of": true, "lenient": true});
        root.insert("x-guidance".into(), options);
    }
    format!("%json {}", haft::schema::closed(schema))
}
