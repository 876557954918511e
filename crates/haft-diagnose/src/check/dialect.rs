//! Tells the dialects apart, and writes the little that a repair adds in each.

use haft::{ToolResult, Value, json, provider::Api};

use crate::{list, text};

pub fn is_message(value: &Value) -> bool {
    ["role", "type", "parts"].iter().any(|key| value.get(key).is_some())
}

/// The first sign that only one dialect has decides. Plain text fits Chat Completions.
pub fn detect(key: Option<&str>, settings: &Value, messages: &[Value]) -> Api {
    let by_message = |message: &Value| {
        let has_block = |kinds: &[&str]| {
            list(&message["content"]).iter().any(|block| kinds.contains(&text(&block["type"])))
        };
        match text(&message["type"]) {
            _ if message.get("parts").is_some() => Some(Api::Gemini),
            _ if message.get("tool_calls").or(message.get("tool_call_id")).is_some() => {
                Some(Api::OpenAiChat)
            }
            _ if has_block(&["tool_use", "tool_result"]) => Some(Api::Anthropic),
            "function_call" | "function_call_output" | "reasoning" if key.is_none() => {
                Some(Api::OpenAi)
            }
            _ => None,
        }
    };
    let tool = &settings["tools"][0];
    let is_anthropic = tool.get("input_schema").or(settings.get("system")).is_some()
        || text(&settings["model"]).starts_with("claude");
    match key {
        Some("contents") => Api::Gemini,
        Some("input") => Api::OpenAi,
        _ => messages.iter().find_map(by_message).unwrap_or(
            match is_anthropic && tool.get("function").is_none() {
                true => Api::Anthropic,
                false => Api::OpenAiChat,
            },
        ),
    }
}

/// The key of a message's blocks, where results are blocks and not messages.
pub fn blocks_key(dialect: Api) -> Option<&'static str> {
    match dialect {
        Api::Anthropic => Some("content"),
        Api::Gemini => Some("parts"),
        _ => None,
    }
}

pub fn unknown_result(dialect: Api, id: &str, name: &str) -> Value {
    let result = ToolResult::unknown("No result was recorded for this call.");
    let (text, flagged) = (result.text(), format!("Error: {}", result.text()));
    match dialect {
        Api::Anthropic => {
            json!({"type": "tool_result", "tool_use_id": id, "content": text, "is_error": true})
        }
        Api::Gemini if id.is_empty() => {
            json!({"functionResponse": {"name": name, "response": {"error": text}}})
        }
        Api::Gemini => {
            json!({"functionResponse": {"id": id, "name": name, "response": {"error": text}}})
        }
        Api::OpenAi => json!({"type": "function_call_output", "call_id": id, "output": flagged}),
        _ => json!({"role": "tool", "tool_call_id": id, "content": flagged}),
    }
}
