//! Everything about a tool but its code.

use std::{fmt, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// What a tool does to the world. Order, early start, caching, approval and recovery all follow
/// from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    /// Changes nothing. Runs beside other reads, and may start while the reply streams.
    Read,
    /// Changes something. Runs alone and at most once, and needs approval once the model has
    /// seen untrusted text.
    Write,
    /// A write that always needs approval.
    Destructive,
}

impl fmt::Display for Effect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A tool's name, schema and settings. The methods of [`Tool`](crate::Tool) set and explain them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Definition {
    /// What the model calls it.
    pub name: String,
    /// What the model is told about it.
    pub description: String,
    /// What it does to the world.
    pub effect: Effect,
    /// The JSON Schema of its arguments.
    pub parameters: Value,
    /// Whether that schema is read as it stands, with no defaults and no closing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub literal: bool,
    /// The JSON Schema of its output.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub returns: Option<Value>,
    /// Arguments that the model is shown.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub examples: Vec<Value>,
    /// The deadline of each call.
    pub timeout: Duration,
    /// The output cap, in characters.
    pub max_output: usize,
    /// How long a result is reused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache: Option<Duration>,
    /// Further attempts after a transient failure.
    pub retries: u32,
    /// The roles that have the tool, or `None` if everyone does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub roles: Option<Vec<String>>,
    /// Whether a stranger may have written its results.
    pub untrusted: bool,
    /// Whether a stranger may have written its name, description and schema.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub untrusted_definition: bool,
    /// Whether the model chooses its destination.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub outbound: bool,
    /// Whether its results must not be carried out.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub private: bool,
    /// What stands behind it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub binding: Option<String>,
}

impl Definition {
    /// A definition with the default settings. A schema without a `type` is given `object`.
    pub fn new(name: String, description: String, effect: Effect, mut parameters: Value) -> Self {
        if let Some(root) = parameters.as_object_mut()
            && !root.contains_key("type")
        {
            root.shift_insert(0, "type".into(), "object".into());
        }
        Self {
            name,
            description,
            effect,
            parameters,
            literal: false,
            returns: None,
            examples: Vec::new(),
            timeout: Duration::from_secs(30),
            max_output: 32_000,
            cache: None,
            retries: 0,
            roles: None,
            untrusted: true,
            untrusted_definition: false,
            outbound: false,
            private: false,
            binding: None,
        }
    }

    /// What a model is told: the name, description, `input_schema` and any examples.
    pub fn shown(&self) -> Value {
        let mut shown = json!({"name": self.name, "description": self.description, "input_schema": self.parameters});
        if !self.examples.is_empty() {
            shown["examples"] = json!(self.examples);
        }
        shown
    }

    /// The description, for a format that has no field for examples.
    pub fn description_with_examples(&self) -> String {
        let mut text = self.description.clone();
        for example in &self.examples {
            text += &format!("\nExample arguments: {example}");
        }
        text
    }

    /// Whether this caller's roles give them the tool.
    pub fn is_for(&self, caller: &crate::Caller) -> bool {
        self.roles.as_ref().is_none_or(|roles| roles.iter().any(|role| caller.roles.contains(role)))
    }

    pub(crate) fn writes(&self) -> bool {
        self.effect != Effect::Read
    }

    /// Whether a call can change or leak something, and so must wait for the whole reply.
    pub(crate) fn has_consequences(&self) -> bool {
        self.writes() || self.outbound
    }
}
