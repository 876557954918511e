//! What a provider accepts in a history, but shows the model going wrong.

use std::borrow::Cow;

use foldhash::HashMap;
use haft::{
    Value,
    schema::Schema,
    text::{near_names, quoted},
};

use super::{Kind, rules::*};
use crate::list;

/// How often a call is made before it is reported even with changing results.
const MOST_POLLS: usize = 5;

pub fn review(review: &mut Review) {
    let conversation = review.conversation;
    let transcript = review.transcript;
    let tools: HashMap<_, _> =
        conversation.tools.iter().map(|tool| (tool.name.as_str(), tool)).collect();
    // A provider's own tools, and those that a search reveals, are not in the list.
    let is_complete = !tools.is_empty()
        && list(&conversation.settings["tools"]).iter().all(|tool| {
            tool["type"].as_str().is_none_or(|kind| ["function", "custom"].contains(&kind))
        });
    let mut schemas = HashMap::default();
    let mut advice = HashMap::default();
    let mut made = HashMap::default();
    for (at, call) in transcript.parts.iter().enumerate() {
        let Kind::Call { name, arguments, .. } = call.kind else { continue };
        let arguments = match arguments {
            Value::Null => Cow::Owned(haft::json!({})),
            Value::String(json) => match haft::ToolCall::parse(name, json) {
                parsed if parsed.malformed.is_none() => Cow::Owned(parsed.arguments),
                _ => continue,
            },
            object => Cow::Borrowed(object),
        };
        if let Some(tool) = tools.get(name) {
            let schema =
                schemas.entry(name).or_insert_with(|| Schema::new(tool.parameters.clone()).ok());
            if let Some(Err(problems)) = schema.as_ref().map(|schema| schema.check(&arguments)) {
                let problems = problems.to_string().replace("\n- ", "; ");
                let text = format!(
                    "the arguments of {} break its schema: {}",
                    quoted([name]),
                    problems.trim_start_matches("- ")
                );
                review.report(
                    INVALID_ARGUMENTS,
                    false,
                    &format!(
                        "{}/{}",
                        call.pointer(),
                        call.arguments_path(review.dialect).join("/")
                    ),
                    text,
                );
            }
        } else if is_complete && call.json.get("custom").is_none() {
            let near = advice.entry(name).or_insert_with(|| {
                near_names(name, conversation.tools.iter().map(|tool| &*tool.name))
            });
            let near =
                near.first().map(|near| format!("; did it mean `{near}`?")).unwrap_or_default();
            review.report(
                UNKNOWN_TOOL,
                false,
                &call.pointer(),
                format!("the request has no tool {}{near}", quoted([name])),
            );
        }

        let result =
            transcript.partner(at).and_then(|result| match transcript.parts[result].kind {
                Kind::Result { content, .. } => Some(content),
                _ => None,
            });
        let (results, is_reported): &mut (Vec<_>, bool) =
            made.entry((name, arguments)).or_default();
        let same_result = result.is_some()
            && results.iter().rev().take(MOST_POLLS).any(|earlier| *earlier == result);
        results.push(result);
        let times = results.len();
        if (same_result || times == MOST_POLLS) && !*is_reported {
            *is_reported = true;
            let text = format!(
                "{} was called {times} times with these arguments{}",
                quoted([name]),
                if same_result { ", and gave the same result" } else { "" }
            );
            review.report(REPEATED_CALL, false, &call.pointer(), text);
        }
    }
}
