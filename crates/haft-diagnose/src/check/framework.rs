//! Reads the messages that frameworks keep, as those of Chat Completions.
//!
//! Only text, calls and results are taken, so such a history can be checked but not written back.

use std::fmt;

use haft::{Value, json};

use crate::{list, text};

/// A library with a form of its own for messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Framework {
    /// Its UI messages or its model messages.
    AiSdk,
    /// Messages from `model_dump`, `messages_to_dict` or `dumpd`.
    LangChain,
    /// Its requests and responses.
    PydanticAi,
    /// Amazon Bedrock's Converse.
    Bedrock,
}

impl fmt::Display for Framework {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::AiSdk => "the AI SDK",
            Self::LangChain => "LangChain",
            Self::PydanticAi => "Pydantic AI",
            Self::Bedrock => "Bedrock Converse",
        })
    }
}

impl Framework {
    pub(super) fn detect(messages: &[Value]) -> Option<Self> {
        messages.iter().find_map(|message| {
            let any = |key, is: fn(&Value) -> bool| list(&message[key]).iter().any(is);
            if any("parts", |part| part.get("part_kind").is_some()) {
                Some(Self::PydanticAi)
            } else if any("parts", |part| part.get("type").is_some())
                || any("content", |part| part.get("toolCallId").is_some())
                || message.get("toolInvocations").is_some()
            {
                Some(Self::AiSdk)
            } else if any("content", is_bedrock_block) {
                Some(Self::Bedrock)
            } else {
                langchain_role(message).map(|_| Self::LangChain)
            }
        })
    }

    /// The messages that one of its own stands for.
    pub(super) fn convert(self, message: &Value) -> Vec<Value> {
        let mut out = Converted::default();
        match self {
            Self::AiSdk => ai_sdk(message, &mut out),
            Self::LangChain => langchain(message, &mut out),
            Self::PydanticAi => pydantic_ai(message, &mut out),
            Self::Bedrock => bedrock(message, &mut out),
        }
        out.0
    }
}

#[derive(Default)]
struct Converted(Vec<Value>);

impl Converted {
    fn say(&mut self, role: &str, content: &Value) {
        match self.0.last_mut().filter(|last| last["role"] == role) {
            Some(last) => {
                last["content"] = format!("{}\n{}", text(&last["content"]), as_text(content)).into()
            }
            None => self.0.push(json!({"role": role, "content": as_text(content)})),
        }
    }

    fn call(&mut self, id: &Value, name: &Value, arguments: &Value) {
        if self.0.last().is_none_or(|last| last["role"] != "assistant") {
            self.0.push(json!({"role": "assistant"}));
        }
        let arguments = if arguments.is_null() { "{}".into() } else { as_text(arguments) };
        let call = json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}});
        if let Some(reply) = self.0.last_mut() {
            match &mut reply["tool_calls"] {
                Value::Array(calls) => calls.push(call),
                none => *none = json!([call]),
            }
        }
    }

    fn result(&mut self, id: &Value, content: &Value) {
        self.0.push(json!({"role": "tool", "tool_call_id": id, "content": as_text(content)}));
    }
}

fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

fn ai_sdk(message: &Value, out: &mut Converted) {
    let role = text(&message["role"]);
    if let Some(content) =
        message.get("content").filter(|it| it.is_string() && message.get("parts").is_none())
    {
        out.say(role, content);
    }
    // A UI message holds each result beside its call, and a step's results follow all its calls.
    let mut results = Converted::default();
    let parts =
        message.get("parts").or(message.get("toolInvocations")).unwrap_or(&message["content"]);
    for part in list(parts) {
        let kind = text(&part["type"]);
        let part = part.get("toolInvocation").unwrap_or(part);
        let id = &part["toolCallId"];
        let output = ["output", "result", "errorText"].iter().find_map(|key| part.get(key));
        let input = part.get("input").unwrap_or(&part["args"]);
        match kind {
            "text" => out.say(role, &part["text"]),
            "step-start" => out.0.append(&mut results.0),
            _ if id.is_null() || part["providerExecuted"] == true => {}
            // The provider ran this one, or it is about approval.
            "tool-result" if role == "assistant" => {}
            "tool-approval-request" | "tool-approval-response" => {}
            "tool-result" => out.result(id, output.unwrap_or(&Value::Null)),
            _ => {
                let name = part.get("toolName").cloned();
                out.call(
                    id,
                    &name.unwrap_or_else(|| kind.trim_start_matches("tool-").into()),
                    input,
                );
                if output.is_some() || text(&part["state"]).starts_with("output-") {
                    results.result(id, output.unwrap_or(&part["state"]));
                }
            }
        }
    }
    out.0.append(&mut results.0);
}

fn langchain_role(message: &Value) -> Option<&'static str> {
    let class = list(&message["id"]).last().filter(|_| message.get("lc").is_some());
    let kind = text(class.unwrap_or(&message["type"])).to_lowercase();
    let role = match kind.trim_end_matches("chunk").trim_end_matches("message") {
        "human" => "user",
        "ai" => "assistant",
        "system" => "system",
        "tool" => "tool",
        _ => return None,
    };
    message.get("role").is_none().then_some(role)
}

fn langchain(message: &Value, out: &mut Converted) {
    let fields = message.get("data").or(message.get("kwargs")).unwrap_or(message);
    match langchain_role(message) {
        Some("tool") => out.result(&fields["tool_call_id"], &fields["content"]),
        Some(role) => out.say(role, &fields["content"]),
        None => out.0.push(message.clone()),
    }
    for call in list(&fields["tool_calls"]).iter().chain(list(&fields["invalid_tool_calls"])) {
        if langchain_role(message).is_some() {
            out.call(&call["id"], &call["name"], &call["args"]);
        }
    }
}

fn pydantic_ai(message: &Value, out: &mut Converted) {
    for part in list(&message["parts"]) {
        let id = &part["tool_call_id"];
        let content = &part["content"];
        match text(&part["part_kind"]) {
            "system-prompt" => out.say("system", content),
            "text" => out.say("assistant", content),
            "tool-call" => out.call(id, &part["tool_name"], &part["args"]),
            "tool-return" => out.result(id, content),
            "retry-prompt" if part["tool_name"].is_string() => out.result(id, content),
            "user-prompt" | "retry-prompt" => out.say("user", content),
            _ => {}
        }
    }
}

fn is_bedrock_block(block: &Value) -> bool {
    let keys = ["text", "toolUse", "toolResult", "reasoningContent"];
    block.get("type").is_none() && keys.iter().any(|key| block.get(key).is_some())
}

fn bedrock(message: &Value, out: &mut Converted) {
    for block in list(&message["content"]) {
        if let Some(call) = block.get("toolUse") {
            out.call(&call["toolUseId"], &call["name"], &call["input"]);
        } else if let Some(result) = block.get("toolResult") {
            out.result(&result["toolUseId"], &result["content"]);
        } else if let Some(words) = block.get("text") {
            out.say(text(&message["role"]), words);
        }
    }
}
