//! A conversation in one form, whatever its dialect.

use std::ops::Range;

use haft::{Value, provider::Api};

use super::Pairing;
use crate::{list, spelled, text};

/// Who wrote a message, going by its role.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Speaker {
    /// The application, with instructions.
    System,
    /// The user or, in some dialects, the application with results.
    User,
    /// The model.
    Model,
    /// The application, with a result.
    Tool,
    /// A role that the dialect does not have.
    Unknown,
}

/// What a [`Part`] is.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "the fields are as the dialects name them")]
pub enum Kind<'a> {
    /// Text.
    Text(&'a str),
    /// The model's thinking.
    Thinking { signed: bool },
    /// A call. Its arguments are JSON text in some dialects.
    Call { id: &'a str, name: &'a str, arguments: &'a Value, signed: bool },
    /// A call's result. Only Gemini gives the name.
    Result { id: &'a str, name: &'a str, content: &'a Value, is_error: bool },
    /// Anything else, such as an image.
    Other,
}

/// A block of a message, or a message that has no blocks.
#[derive(Clone, Copy, Debug)]
pub struct Part<'a> {
    /// The position of its message.
    pub message: usize,
    /// What it is.
    pub kind: Kind<'a>,
    /// The part as it was written.
    pub json: &'a Value,
    pub(super) block: Option<(&'static str, usize)>,
}

/// The parts of a conversation, with each call tied to its result.
#[derive(Debug)]
pub struct Transcript<'a> {
    /// Every part, in order.
    pub parts: Vec<Part<'a>>,
    /// The speaker of each message, and the positions of its parts.
    pub messages: Vec<(Speaker, Range<usize>)>,
    pub(super) pairing: Pairing,
}

impl<'a> Transcript<'a> {
    pub(super) fn new(dialect: Api, written: &'a [Value]) -> Self {
        let mut parts = Vec::new();
        let mut messages = Vec::new();
        for (message, json) in written.iter().enumerate() {
            let start = parts.len();
            if let Some(kind) = whole_message(dialect, json) {
                parts.push(Part { message, kind, json, block: None });
            }
            let keys: &[_] = match dialect {
                Api::Gemini => &["parts"],
                Api::OpenAiChat if json.get("tool_call_id").is_none() => &["content", "tool_calls"],
                Api::OpenAi | Api::Anthropic if json.get("role").is_some() => &["content"],
                _ => &[],
            };
            for key in keys {
                let part = |(at, json)| Part {
                    message,
                    kind: block(dialect, key, json),
                    json,
                    block: Some((*key, at)),
                };
                parts.extend(list(&json[key]).iter().enumerate().map(part));
            }
            messages.push((speaker(dialect, json), start..parts.len()));
        }
        let pairing = Pairing::new(dialect, &parts, &messages);
        Self { parts, messages, pairing }
    }

    /// The position of a call's result, or of a result's call.
    pub fn partner(&self, part: usize) -> Option<usize> {
        self.pairing.partners[part]
    }
}

impl Part<'_> {
    pub(super) fn is_call(&self) -> bool {
        matches!(self.kind, Kind::Call { .. })
    }

    pub(super) fn is_result(&self) -> bool {
        matches!(self.kind, Kind::Result { .. })
    }

    /// Its pointer from the list of messages.
    pub(super) fn pointer(&self) -> String {
        let block = self.block.map(|(key, at)| format!("/{key}/{at}"));
        format!("/{}{}", self.message, block.unwrap_or_default())
    }

    /// The keys that lead to the id of a call or a result.
    pub(super) fn id_path(&self, dialect: Api) -> Vec<&'static str> {
        match (dialect, self.is_call()) {
            (Api::Gemini, _) => vec![self.wrapper().unwrap_or_default(), "id"],
            (Api::OpenAi, _) => vec!["call_id"],
            (_, true) => vec!["id"],
            (Api::Anthropic, false) => vec!["tool_use_id"],
            (_, false) => vec!["tool_call_id"],
        }
    }

    /// The keys that lead to another field of the object that has the id.
    pub(super) fn beside_id(&self, dialect: Api, key: &'static str) -> Vec<&'static str> {
        self.wrapper().filter(|_| dialect == Api::Gemini).into_iter().chain([key]).collect()
    }

    pub(super) fn arguments_path(&self, dialect: Api) -> Vec<&'static str> {
        match dialect {
            Api::Gemini => vec![self.wrapper().unwrap_or_default(), "args"],
            Api::Anthropic => vec!["input"],
            Api::OpenAi => vec!["arguments"],
            _ => vec!["function", "arguments"],
        }
    }

    fn wrapper(&self) -> Option<&'static str> {
        spelled(self.json, &GEMINI_CALL).or(spelled(self.json, &GEMINI_RESULT))
    }
}

const GEMINI_CALL: [&str; 2] = ["functionCall", "function_call"];
const GEMINI_RESULT: [&str; 2] = ["functionResponse", "function_response"];

fn speaker(dialect: Api, message: &Value) -> Speaker {
    use Api::*;
    match (text(&message["role"]), dialect) {
        ("user", _) | ("", Gemini) => Speaker::User,
        ("model", Gemini) | ("assistant", Anthropic | OpenAi | OpenAiChat) => Speaker::Model,
        ("system", Anthropic | OpenAi | OpenAiChat) | ("developer", OpenAi | OpenAiChat) => {
            Speaker::System
        }
        ("tool" | "function", OpenAiChat | Gemini) => Speaker::Tool,
        ("", OpenAi) => match text(&message["type"]) {
            "message" => Speaker::Unknown,
            kind if kind.ends_with("_output") || kind.ends_with("_response") => Speaker::Tool,
            _ => Speaker::Model,
        },
        _ => Speaker::Unknown,
    }
}

fn result<'a>(id: &'a Value, content: &'a Value) -> Kind<'a> {
    Kind::Result { id: text(id), name: "", content, is_error: text(content).starts_with("Error") }
}

fn whole_message(dialect: Api, message: &Value) -> Option<Kind<'_>> {
    Some(match (dialect, text(&message["type"])) {
        (Api::OpenAiChat, _)
            if message["role"] == "tool"
                || message.get("tool_call_id").is_some_and(Value::is_string) =>
        {
            result(&message["tool_call_id"], &message["content"])
        }
        (Api::OpenAi, "function_call") => Kind::Call {
            id: text(&message["call_id"]),
            name: text(&message["name"]),
            arguments: &message["arguments"],
            signed: true,
        },
        (Api::OpenAi, "function_call_output") => result(&message["call_id"], &message["output"]),
        (Api::OpenAi, "reasoning") => Kind::Thinking {
            signed: !text(&message["encrypted_content"]).is_empty()
                || !list(&message["content"]).is_empty(),
        },
        (Api::OpenAi, kind) if !["", "message"].contains(&kind) => Kind::Other,
        _ => Kind::Text(message["content"].as_str()?),
    })
}

fn block<'a>(dialect: Api, key: &str, block: &'a Value) -> Kind<'a> {
    let is_set = |value: &Value| !text(value).is_empty();
    if let Some(call) = spelled(block, &GEMINI_CALL).map(|key| &block[key]) {
        let signed = is_set(&block["thoughtSignature"]) || is_set(&block["thought_signature"]);
        return Kind::Call {
            id: text(&call["id"]),
            name: text(&call["name"]),
            arguments: &call["args"],
            signed,
        };
    }
    if let Some(answer) = spelled(block, &GEMINI_RESULT).map(|key| &block[key]) {
        let content = &answer["response"];
        return Kind::Result {
            id: text(&answer["id"]),
            name: text(&answer["name"]),
            content,
            is_error: content.get("error").is_some(),
        };
    }
    match text(&block["type"]) {
        "" | "function" if key == "tool_calls" => {
            let call = &block["function"];
            Kind::Call {
                id: text(&block["id"]),
                name: text(&call["name"]),
                arguments: &call["arguments"],
                signed: true,
            }
        }
        // A custom tool's input is free text.
        _ if key == "tool_calls" => Kind::Call {
            id: text(&block["id"]),
            name: text(&block["custom"]["name"]),
            arguments: &Value::Null,
            signed: true,
        },
        "tool_use" => Kind::Call {
            id: text(&block["id"]),
            name: text(&block["name"]),
            arguments: &block["input"],
            signed: true,
        },
        "tool_result" => Kind::Result {
            id: text(&block["tool_use_id"]),
            name: "",
            content: &block["content"],
            is_error: block["is_error"] == true,
        },
        "thinking" => {
            Kind::Thinking { signed: dialect != Api::Anthropic || is_set(&block["signature"]) }
        }
        "redacted_thinking" => Kind::Thinking { signed: is_set(&block["data"]) },
        _ if block["thought"] == true => Kind::Thinking { signed: true },
        _ => block["text"].as_str().map_or(Kind::Other, Kind::Text),
    }
}
