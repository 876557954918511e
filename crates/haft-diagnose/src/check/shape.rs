//! Values in a form that the dialect does not have.

use haft::{Value, json, provider::Api};

use super::{Kind, dialect::result, repair::Edit, rules::*};
use crate::{list, text};

/// Messages that cannot be read as they are. Until they are mended, other findings would mislead.
pub fn messages(review: &mut Review) {
    let dialect = review.dialect;
    for (at, message) in review.conversation.messages.iter().enumerate() {
        let Some(fields) = message.as_object() else { continue };
        let mut report = |key: &str, problem: &str, edit| {
            review.report(WRONG_SHAPE, true, &format!("/{at}/{key}"), problem);
            review.edits.push(edit);
        };
        let content = &message["content"];
        let replace = |whole| Edit::Set((at, None), Vec::new(), whole);
        if let Some(Value::String(id)) = fields.get("tool_call_id") {
            let converted = match dialect {
                Api::Anthropic => {
                    json!({"role": "user", "content": [result(dialect, id, "", content)]})
                }
                Api::OpenAi if !fields.contains_key("call_id") => result(dialect, id, "", content),
                Api::Gemini => {
                    json!({"role": "user", "parts": [result(dialect, id, text(&message["name"]), content)]})
                }
                _ => continue,
            };
            report(
                "tool_call_id",
                "this result has the form of Chat Completions",
                replace(converted),
            );
        } else if dialect == Api::Gemini && content.is_string() && !fields.contains_key("parts") {
            let converted = json!({"role": message["role"], "parts": [{"text": content}]});
            report("content", "Gemini takes `parts`, and not `content`", replace(converted));
        } else if fields.contains_key("role") && message["role"] != "tool" {
            for key in ["content", "tool_calls"].into_iter().filter(|key| message[key].is_object())
            {
                let wrapped = Edit::Set((at, None), vec![key], json!([message[key]]));
                report(key, &format!("`{key}` must be a list, and not one object"), wrapped);
            }
        }
    }
}

pub fn parts(review: &mut Review) {
    let dialect = review.dialect;
    for part in &review.transcript.parts {
        let (problem, refused, keys, value) = match part.kind {
            Kind::Result { content: Value::Null | Value::Object(_), .. }
                if dialect == Api::Gemini =>
            {
                continue;
            }
            Kind::Result { content, .. } if dialect == Api::Gemini => {
                let keys = part.beside_id(dialect, "response");
                ("a `response` must be an object", true, keys, json!({"output": content}))
            }
            Kind::Result { content, .. } if !is_text_or_blocks(content) => {
                let keys = vec![if dialect == Api::OpenAi { "output" } else { "content" }];
                (
                    "a result must be text or a list of blocks, and not other JSON",
                    true,
                    keys,
                    content.to_string().into(),
                )
            }
            Kind::Call { .. } if !part.json.is_object() => {
                ("a call must be an object", true, Vec::new(), json!({"type": "function"}))
            }
            Kind::Call { name: "", .. } if part.json["type"] != "custom" => {
                let keys = match dialect {
                    Api::OpenAiChat => vec!["function", "name"],
                    _ => part.beside_id(dialect, "name"),
                };
                ("this call has no `name`", true, keys, "unnamed".into())
            }
            Kind::Call { .. } if dialect == Api::OpenAiChat && part.json.get("type").is_none() => {
                ("this call has no `type`", review.is_for_openai(), vec!["type"], "function".into())
            }
            _ => continue,
        };
        review.report(WRONG_SHAPE, refused, &part.pointer(), problem);
        review.edits.extend(refused.then(|| Edit::Set(part.place(), keys, value)));
    }
}

fn is_text_or_blocks(content: &Value) -> bool {
    let has_blocks =
        content.is_array() && list(content).iter().all(|block| block["type"].is_string());
    content.is_null() || content.is_string() || has_blocks
}
