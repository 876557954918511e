//! Allowing, asking about or denying a call by its arguments.

use std::fmt;

use serde_json::{Map, Value};

/// The keywords that a condition may use, by the type that they speak of.
pub(crate) const KEYWORDS: [(&str, &[&str]); 5] = [
    ("number", &["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"]),
    ("string", &["pattern", "format", "minLength", "maxLength"]),
    ("array", &["items", "contains", "minItems", "maxItems", "uniqueItems"]),
    ("object", &["properties", "additionalProperties", "required", "maxProperties"]),
    ("", &["type", "enum", "const", "allOf", "anyOf", "not", "description"]),
];

/// Decides about the calls of some tools by their arguments, and by where each value came from.
///
/// `deny` beats `ask`, which beats `allow`, which beats the default of the tool's effect. No rule
/// overrides roles or an unknown outcome.
///
/// ```
/// use haft::{Rule, json};
///
/// let small_refunds = Rule::allow("refund").when("cents", json!({"maximum": 5000})).times(3);
/// let known_recipients = Rule::allow("send_mail").from("to", ["prompt", "find_contact.email"]);
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
#[non_exhaustive]
pub struct Rule {
    /// What it does with a call that it matches.
    pub action: RuleAction,
    /// A tool's name, or a glob.
    pub tools: String,
    /// For each argument, a JSON Schema that may also have the key `from`. All must hold.
    pub conditions: Map<String, Value>,
    /// How many calls it allows in one user turn.
    pub times: Option<u32>,
    /// What questions and stored runs call it.
    pub name: Option<String>,
    /// Whether the tools that it names may be missing when the toolbox is built.
    pub is_optional: bool,
}

/// What a [`Rule`] does with a call that it matches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RuleAction {
    /// It runs without a question.
    Allow,
    /// A person is asked.
    Ask,
    /// It does not run.
    Deny,
}

impl Rule {
    /// The source that stands for the user's own words.
    pub const PROMPT: &str = "prompt";

    /// A rule with no conditions for the tools that match a glob.
    pub fn new(action: RuleAction, tools: impl Into<String>) -> Self {
        let tools = tools.into();
        Self { action, tools, conditions: Map::new(), times: None, name: None, is_optional: false }
    }

    /// Lets calls run that would otherwise wait for a person.
    pub fn allow(tools: impl Into<String>) -> Self {
        Self::new(RuleAction::Allow, tools)
    }

    /// Has calls wait for a person.
    pub fn ask(tools: impl Into<String>) -> Self {
        Self::new(RuleAction::Ask, tools)
    }

    /// Refuses calls.
    pub fn deny(tools: impl Into<String>) -> Self {
        Self::new(RuleAction::Deny, tools)
    }

    /// Holds an argument to a JSON Schema. A value that is absent, or of a type that the schema's
    /// keywords do not speak of, never allows a call, and it does match `ask` and `deny`.
    pub fn when(mut self, argument: impl Into<String>, schema: Value) -> Self {
        let condition = self.conditions.entry(argument).or_insert(Value::Null);
        match (condition, schema) {
            (condition @ Value::Null, schema) => *condition = schema,
            (Value::Object(known), Value::Object(more))
                if more.keys().all(|keyword| !known.contains_key(keyword)) =>
            {
                known.extend(more);
            }
            (condition, schema) => {
                *condition = serde_json::json!({"allOf": [condition.take(), schema]});
            }
        }
        self
    }

    /// Says where an argument's value, or each member of a list, must have come from:
    ///
    /// - `prompt`: it is a whole word or phrase of what the user typed;
    /// - `TOOL.field`: it is the whole value of such a field in an earlier result of that tool,
    ///   which you vouch that no stranger can set;
    /// - `TOOL`: it is such a result, or a member of it.
    ///
    /// An absent argument satisfies this. A link in any other argument must come from the prompt.
    pub fn from<S: Into<String>>(
        self,
        argument: impl Into<String>,
        sources: impl IntoIterator<Item = S>,
    ) -> Self {
        let sources: Vec<String> = sources.into_iter().map(Into::into).collect();
        self.when(argument, serde_json::json!({"from": sources}))
    }

    /// How many calls it allows in one user turn. For a destructive tool the default is one.
    pub fn times(self, times: u32) -> Self {
        Self { times: Some(times), ..self }
    }

    /// Names it, in place of its number.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Lets it name tools that a [`ToolSet`](crate::ToolSet) adds only later.
    pub fn optional(self) -> Self {
        Self { is_optional: true, ..self }
    }

    /// Each argument that has a `from`, with each of its sources.
    pub fn sources(&self) -> impl Iterator<Item = (&str, &str)> {
        self.conditions.iter().flat_map(|(argument, condition)| {
            let sources = match &condition["from"] {
                Value::Array(sources) => sources,
                source => std::slice::from_ref(source),
            };
            sources.iter().filter_map(move |source| Some((argument.as_str(), source.as_str()?)))
        })
    }

    /// The field that a source names in this tool's results, which is empty for the whole result.
    /// A tool's name may itself have dots.
    pub fn field_of<'a>(source: &'a str, tool: &str) -> Option<&'a str> {
        match source.strip_prefix(tool)? {
            _ if source == Self::PROMPT => None,
            "" => Some(""),
            rest => rest.strip_prefix('.').filter(|it| !it.is_empty() && !it.contains('.')),
        }
    }

    /// The one JSON type that a keyword of a condition speaks of, if there is one.
    pub fn type_spoken_of(keyword: &str) -> Option<&'static str> {
        let (kind, _) = KEYWORDS.iter().find(|(_, keywords)| keywords.contains(&keyword))?;
        Some(*kind).filter(|kind| !kind.is_empty())
    }

    /// What it is called as the rule of this number, from 1.
    pub fn label(&self, number: usize) -> String {
        match &self.name {
            Some(name) => format!("rule `{name}`"),
            None => format!("rule {number} ({} {})", self.action, self.tools),
        }
    }
}

impl fmt::Display for RuleAction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Allow => "allow",
            Self::Ask => "ask",
            Self::Deny => "deny",
        })
    }
}
