//! The rules that a history must keep in order to be accepted.

use foldhash::HashMap;
use haft::{
    Value, json,
    provider::{Api, FOREIGN_SIGNATURE},
    text::{near_names, quoted},
};

use super::{
    Kind, Part, Speaker,
    dialect::blocks_key,
    repair::{Edit, Origin},
    rules::*,
};
use crate::{list, spelled, text};

pub fn review(review: &mut Review) {
    for message in 0..review.transcript.messages.len() {
        role(review, message);
        emptiness(review, message);
    }
    ids(review);
    signatures(review);
    arguments(review);
    super::placement::review(review);
    if review.dialect == Api::Anthropic {
        drop_stale_thinking(review);
    }
}

/// Thinking is tied to all that came before it, so none outlives a repair that rewrites that.
fn drop_stale_thinking(review: &mut Review) {
    let rewritten = review.edits.iter().filter_map(|edit| match edit {
        Edit::Set(_, keys, _) if keys[..] == ["role"] => None,
        Edit::Set(place, ..) | Edit::Remove(place) => Some(*place),
        Edit::Gather { after, sources, .. } => sources
            .iter()
            .any(|source| matches!(source, Origin::New(_)))
            .then_some((after + 1, None)),
    });
    let Some(first) = rewritten.min() else { return };
    let thinking =
        review.transcript.parts.iter().filter(|part| matches!(part.kind, Kind::Thinking { .. }));
    review.edits.extend(thinking.map(Part::place).filter(|place| *place > first).map(Edit::Remove));
}

fn role(review: &mut Review, message: usize) {
    let dialect = review.dialect;
    let (speaker, own) = &review.transcript.messages[message];
    let parts = &review.transcript.parts[own.clone()];
    let written = text(&review.conversation.messages[message]["role"]);
    let model = if dialect == Api::Gemini { "model" } else { "assistant" };
    let (right, problem) = match speaker {
        _ if dialect == Api::OpenAi
            && parts.iter().any(|part| part.is_call() || part.is_result()) =>
        {
            return;
        }
        _ if parts.iter().any(Part::is_call) => {
            (model, Some("has calls").filter(|_| *speaker != Speaker::Model))
        }
        _ if parts.iter().any(Part::is_result) => match (dialect, speaker) {
            (Api::OpenAiChat, _) if written == "tool" => return,
            (Api::Anthropic, Speaker::User) | (Api::Gemini, Speaker::User | Speaker::Tool) => {
                return;
            }
            (Api::OpenAiChat, _) => ("tool", Some("is a result")),
            _ => ("user", Some("has results")),
        },
        Speaker::Unknown => {
            let known = ["assistant", "model", "ai", "bot", "system", "developer", "user"];
            match near_names(written, known).first().copied() {
                None | Some("user") => ("user", Some("is not the model's")),
                Some("system" | "developer") if dialect == Api::Gemini => {
                    ("user", Some("gives instructions"))
                }
                Some("system" | "developer") => ("system", Some("gives instructions")),
                Some(_) => (model, Some("is the model's")),
            }
        }
        _ => return,
    };
    if let Some(problem) = problem {
        let text = format!(
            "this message {problem}, so its role must be `{right}`, and not {}",
            quoted([written])
        );
        review.report(WRONG_ROLE, true, &format!("/{message}/role"), text);
        let is_object = review.conversation.messages[message].is_object();
        review.edits.push(if is_object {
            Edit::Set((message, None), vec!["role"], right.into())
        } else {
            Edit::Remove((message, None))
        });
    }
}

fn emptiness(review: &mut Review, message: usize) {
    let dialect = review.dialect;
    let (speaker, own) = &review.transcript.messages[message];
    let parts = &review.transcript.parts[own.clone()];
    let json = &review.conversation.messages[message];
    let is_prefill = *speaker == Speaker::Model && message + 1 == review.transcript.messages.len();
    let holds_more = spelled(json, &["function_call", "refusal", "audio"]).is_some();
    if parts.is_empty() && !holds_more && *speaker != Speaker::Unknown {
        let refused = dialect != Api::OpenAi && !(is_prefill && dialect == Api::Anthropic);
        review.report(EMPTY_BLOCK, refused, &format!("/{message}"), "this message has no content");
        review.edits.extend(refused.then_some(Edit::Remove((message, None))));
    } else if json["tool_calls"].as_array().is_some_and(Vec::is_empty) {
        let refused = review.is_for_openai();
        review.report(
            EMPTY_BLOCK,
            refused,
            &format!("/{message}/tool_calls"),
            "`tool_calls` is an empty list",
        );
        review
            .edits
            .extend(refused.then(|| Edit::Set((message, None), vec!["tool_calls"], Value::Null)));
    }
    for part in parts {
        match part.kind {
            Kind::Text(text) if text.trim().is_empty() => {
                let refused = dialect == Api::Anthropic && !(is_prefill && part.block.is_none());
                // Beside calls, or to carry a signature, blank text is usual.
                if refused
                    || parts.len() == 1 && part.json.as_object().is_some_and(|part| part.len() <= 2)
                {
                    review.report(EMPTY_BLOCK, refused, &part.pointer(), "this text is blank");
                    review.edits.extend(refused.then(|| Edit::Remove(part.place())));
                }
            }
            Kind::Result { content, is_error, .. } => {
                let blank = |block: &Value| {
                    block["text"].as_str().is_some_and(|text| text.trim().is_empty())
                };
                let is_empty = !content.is_object()
                    && text(content).trim().is_empty()
                    && list(content).iter().all(blank);
                let (refused, key) = match dialect {
                    Api::Anthropic => (is_error || content.get(0).is_some(), "content"),
                    Api::Gemini => (false, "response"),
                    Api::OpenAi => (content.is_null(), "output"),
                    _ => (content.is_null(), "content"),
                };
                if is_empty && (content.is_null() || content.is_string() || content.is_array()) {
                    review.report(EMPTY_BLOCK, refused, &part.pointer(), "this result is empty");
                    let words = if is_error {
                        "The tool failed, and gave no reason."
                    } else {
                        "The tool returned no output."
                    };
                    review
                        .edits
                        .extend(refused.then(|| Edit::Set(part.place(), vec![key], words.into())));
                } else if dialect == Api::Anthropic && list(content).iter().any(blank) {
                    review.report(EMPTY_BLOCK, true, &part.pointer(), "this result has blank text");
                    let rest = list(content).iter().filter(|block| !blank(block)).cloned();
                    review.edits.push(Edit::Set(part.place(), vec![key], rest.collect()));
                }
            }
            _ => {}
        }
    }
}

fn ids(review: &mut Review) {
    let dialect = review.dialect;
    let transcript = review.transcript;
    let mut seen = HashMap::default();
    for (reply, calls) in transcript.pairing.replies.iter().map(|reply| &reply.calls).enumerate() {
        for &at in calls {
            let call = &transcript.parts[at];
            let Kind::Call { id, .. } = call.kind else { continue };
            let is_plain = id.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
            let (rule, refused, problem) = match seen.insert(id, reply) {
                _ if id.is_empty() && dialect == Api::Gemini => continue,
                _ if id.is_empty() => (BAD_ID, dialect != Api::OpenAiChat, "is empty"),
                _ if id.len() > 40 && dialect == Api::OpenAiChat => (
                    BAD_ID,
                    review.is_for_openai(),
                    "is longer than the 40 characters that OpenAI takes",
                ),
                _ if id.len() > 64 && dialect == Api::OpenAi => {
                    (BAD_ID, true, "is longer than the 64 characters that OpenAI takes")
                }
                _ if !is_plain && dialect == Api::Anthropic => {
                    (BAD_ID, true, "has a character that Anthropic refuses")
                }
                Some(earlier) if earlier == reply => {
                    (DUPLICATE_ID, dialect != Api::Gemini, "belongs to another call of this reply")
                }
                Some(_) => {
                    (DUPLICATE_ID, dialect == Api::Anthropic, "was used by an earlier reply")
                }
                None => continue,
            };
            review.report(
                rule,
                refused,
                &call.pointer(),
                format!("the id {} {problem}", quoted([id])),
            );
            for part in transcript
                .partner(at)
                .into_iter()
                .chain([at])
                .map(|at| &transcript.parts[at])
                .filter(|_| refused)
            {
                let id = format!(
                    "repaired_{}_{}",
                    call.message,
                    call.block.map_or(0, |(_, block)| block)
                );
                review.edits.push(Edit::Set(part.place(), part.id_path(dialect), id.into()));
            }
        }
    }
}

fn signatures(review: &mut Review) {
    let transcript = review.transcript;
    let settings = &review.conversation.settings;
    for part in &transcript.parts {
        let Kind::Thinking { signed } = part.kind else { continue };
        let is_followed = transcript
            .messages
            .get(part.message + 1)
            .is_some_and(|(next, _)| *next == Speaker::Model);
        match review.dialect {
            Api::Anthropic if !signed => review.report(
                MISSING_SIGNATURE,
                true,
                &part.pointer(),
                "this thinking has no signature",
            ),
            Api::OpenAi if !signed && settings["store"] == false => {
                review.report(
                    MISSING_SIGNATURE,
                    true,
                    &part.pointer(),
                    "with `store: false`, reasoning needs its `encrypted_content`",
                );
            }
            Api::OpenAi if !is_followed => review.report(
                STRANDED_THINKING,
                true,
                &part.pointer(),
                "nothing of the reply follows this reasoning",
            ),
            _ => continue,
        }
        review.edits.push(Edit::Remove(part.place()));
    }
    if review.dialect == Api::Gemini {
        gemini_signatures(review);
    }
}

/// From Gemini 3 on, the first call of each reply since the user's last words must be signed.
fn gemini_signatures(review: &mut Review) {
    let transcript = review.transcript;
    let version = review
        .conversation
        .model()
        .split_once("gemini-")
        .and_then(|(_, rest)| rest.split(['.', '-']).next()?.parse::<u32>().ok());
    let is_prompt = |part: &&Part| {
        matches!(part.kind, Kind::Text(_)) && transcript.messages[part.message].0 == Speaker::User
    };
    let turn_start = transcript.parts.iter().rfind(is_prompt).map_or(0, |part| part.message);
    let firsts = transcript.pairing.replies.iter().map(|reply| &transcript.parts[reply.calls[0]]);
    for call in firsts.filter(|call| {
        matches!(call.kind, Kind::Call { signed: false, .. })
            && version.is_none_or(|version| version >= 3)
    }) {
        let is_current = call.message >= turn_start;
        let text = match (is_current, version) {
            (false, _) => "this call of an earlier turn has no `thoughtSignature`",
            (true, Some(_)) => "this call has no `thoughtSignature`",
            (true, None) => {
                "this call has no `thoughtSignature`, which Gemini 3 and later refuse; name the model to be sure"
            }
        };
        review.report(MISSING_SIGNATURE, is_current && version.is_some(), &call.pointer(), text);
        // Older models ignore the placeholder, so it is safe where the model is unknown.
        review.edits.extend(
            is_current.then(|| {
                Edit::Set(call.place(), vec!["thoughtSignature"], FOREIGN_SIGNATURE.into())
            }),
        );
    }
}

fn arguments(review: &mut Review) {
    let dialect = review.dialect;
    for call in &review.transcript.parts {
        let Kind::Call { name, arguments, .. } = call.kind else { continue };
        let as_text = blocks_key(dialect).is_none();
        let (problem, mended) = match arguments {
            Value::Null if dialect != Api::Anthropic => continue,
            Value::Object(_) if !as_text => continue,
            Value::String(json)
                if as_text
                    && (json.trim().is_empty()
                        || serde_json::from_str::<serde::de::IgnoredAny>(json).is_ok()) =>
            {
                continue;
            }
            Value::Object(_) => ("must be JSON text, and not an object", arguments.clone()),
            Value::String(json) => match serde_json::from_str(json) {
                Ok(object @ Value::Object(_)) => ("must be an object, and not text", object),
                _ => ("are not complete JSON", json!({})),
            },
            _ => ("are not an object", json!({})),
        };
        let path = call.arguments_path(dialect);
        review.report(
            CUT_OFF_ARGUMENTS,
            true,
            &format!("{}/{}", call.pointer(), path.join("/")),
            format!("the arguments of {} {problem}", quoted([name])),
        );
        review.edits.push(Edit::Set(
            call.place(),
            path,
            if as_text { mended.to_string().into() } else { mended },
        ));
    }
}
