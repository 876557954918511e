//! How a model writes a call, and the grammars that hold it to that.

use haft::{Definition, ToolCall};
use serde_json::{Value, json};

use crate::template::spaced;

/// A call is `open`, the name, `middle`, the arguments and `close`.
pub struct Syntax {
    pub open: &'static str,
    pub middle: &'static str,
    pub close: &'static str,
    /// What stands between two calls, if a reply can have several.
    pub between: Option<&'static str>,
    /// Whether the model's own template shows it the tools and writes earlier calls.
    pub is_native: bool,
    /// Whether `open` is a tag, which can be trusted to begin a call even after some text.
    pub is_tagged: bool,
}

const HERMES: Syntax = Syntax {
    open: "<tool_call>\n{\"name\": \"",
    middle: "\", \"arguments\": ",
    close: "}\n</tool_call>",
    between: Some("\n"),
    is_native: true,
    is_tagged: true,
};
const LLAMA_3: Syntax = Syntax {
    open: "{\"name\": \"",
    middle: "\", \"parameters\": ",
    close: "}",
    between: None,
    is_native: true,
    is_tagged: false,
};
const FEW_SHOT: Syntax =
    Syntax { middle: HERMES.middle, between: Some("\n"), is_native: false, ..LLAMA_3 };

impl Syntax {
    pub fn of_template(template: &str) -> &'static Self {
        match template.contains("tools") {
            true if template.contains("<tool_call>") => &HERMES,
            true if template.contains("\"parameters\"") => &LLAMA_3,
            _ => &FEW_SHOT,
        }
    }

    /// All of a call up to its arguments.
    pub fn head(&self, name: &str) -> String {
        let quoted = json!(name).to_string();
        [self.open, &quoted[1..quoted.len() - 1], self.middle].concat()
    }

    pub fn write(&self, call: &ToolCall) -> String {
        [&self.head(&call.name), &spaced(&call.arguments), self.close].concat()
    }

    /// Reads what [`grammar`](Self::grammar) allowed.
    pub fn read(&self, text: &str, tools: &[&Definition]) -> Option<ToolCall> {
        tools.iter().find_map(|tool| {
            Some(ToolCall::parse(
                &tool.name,
                text.strip_prefix(&self.head(&tool.name))?.strip_suffix(self.close)?,
            ))
        })
    }

    /// One call of one of these tools. `exact` false drops the schemas, for when one will not compile.
    pub fn grammar(&self, tools: &[&Definition], exact: bool) -> String {
        let (any, mut grammar) = (json!({"type": "object"}), String::from("start: "));
        grammar +=
            &(0..tools.len()).map(|index| format!("call{index}")).collect::<Vec<_>>().join(" | ");
        for (index, tool) in tools.iter().enumerate() {
            let arguments =
                if exact { json_rule(&tool.parameters, true) } else { json_rule(&any, false) };
            grammar += &format!(
                "\ncall{index}: {} arguments{index} {}\narguments{index}: {arguments}",
                json!(self.head(&tool.name)),
                json!(self.close)
            );
        }
        grammar
    }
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
