//! Tells the dialects apart, and writes the little that a repair adds in each.

use haft::{ToolResult, Value, json, provider::Api};

use crate::{list, text};

pub fn is_message(value: &Value) -> bool {
    ["role", "type", "parts"].iter().any(|key| value.get(key).is_some())
}

/// The first sign that only one dialect has decides. Plain text fits Chat Completions.
pub fn detect(key: Option<&str>, settings: &Value, messages: &[Value]) -> Api {
    let tool = &settings["tools"][0];
    let is_anthropic = tool.get("input_schema").or(settings.get("system")).is_some()
        || text(&settings["model"]).starts_with("claude");
    match key {
        Some("contents") => Api::Gemini,
        Some("input") => Api::OpenAi,
        _ => messages.iter().find_map(|message| sign(key, message)).unwrap_or(
            if is_anthropic && tool.get("function").is_none() {
                Api::Anthropic
            } else {
                Api::OpenAiChat
            },
        ),
    }
}

/// Whether anything speaks for this dialect, or else nothing against it.
pub fn could_be(dialect: Api, key: Option<&str>, messages: &[Value]) -> bool {
    let mut signs = messages.iter().filter_map(|message| sign(key, message)).peekable();
    let is_plain = signs.peek().is_none() && dialect != Api::Gemini;
    let fits_key = key
        .is_none_or(|key| key == "messages" && matches!(dialect, Api::Anthropic | Api::OpenAiChat));
    messages.is_empty() || fits_key && (is_plain || signs.any(|sign| sign == dialect))
}

fn sign(key: Option<&str>, message: &Value) -> Option<Api> {
    let is_anthropic = |block: &Value| ["tool_use", "tool_result"].contains(&text(&block["type"]));
    match text(&message["type"]) {
        _ if message.get("parts").is_some() => Some(Api::Gemini),
        _ if message.get("tool_calls").or(message.get("tool_call_id")).is_some() => {
            Some(Api::OpenAiChat)
        }
        _ if list(&message["content"]).iter().any(is_anthropic) => Some(Api::Anthropic),
        "function_call" | "function_call_output" | "reasoning" if key.is_none() => {
            Some(Api::OpenAi)
        }
        _ => None,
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

/// A block or a message, as the dialect has it.
pub fn result(dialect: Api, id: &str, name: &str, content: &Value) -> Value {
    match dialect {
        Api::Anthropic => json!({"type": "tool_result", "tool_use_id": id, "content": content}),
        Api::Gemini if id.is_empty() => {
            json!({"functionResponse": {"name": name, "response": content}})
        }
        Api::Gemini => json!({"functionResponse": {"id": id, "name": name, "response": content}}),
        Api::OpenAi => json!({"type": "function_call_output", "call_id": id, "output": content}),
        _ => json!({"role": "tool", "tool_call_id": id, "content": content}),
    }
}

pub fn unknown_result(dialect: Api, id: &str, name: &str) -> Value {
    let text = ToolResult::unknown("No result was recorded for this call.").text().into_owned();
    let content = match dialect {
        Api::Anthropic => text.into(),
        Api::Gemini => json!({"error": text}),
        _ => format!("Error: {text}").into(),
    };
    let mut result = result(dialect, id, name, &content);
    if dialect == Api::Anthropic {
        result["is_error"] = true.into();
    }
    result
}
