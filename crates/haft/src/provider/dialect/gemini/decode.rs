//! Gemini's `generateContent`: replies.

use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::partial::{PartialArgument, PartialCall};
use crate::{
    Usage,
    model::Finish,
    provider::{
        assembly::Assembly,
        dialect::{Decoded, Decoder, Ending, Text, parse},
        failure::Failure,
        json::Json,
    },
};

const REFUSALS: [&str; 9] = [
    "SAFETY",
    "RECITATION",
    "LANGUAGE",
    "BLOCKLIST",
    "PROHIBITED_CONTENT",
    "SPII",
    "ESCALATION",
    "PUP_LIMITED_DISABLED",
    "MODEL_ARMOR",
];
const SLIPS: [&str; 3] = ["MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL", "MALFORMED_RESPONSE"];
const FAILURES: [&str; 5] = [
    "MISSING_THOUGHT_SIGNATURE",
    "TOO_MANY_TOOL_CALLS",
    "OTHER",
    "NO_IMAGE",
    "FINISH_REASON_UNSPECIFIED",
];

/// A whole reply, or one chunk of a stream.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Response<'a> {
    #[serde(borrow)]
    candidates: Vec<Candidate<'a>>,
    usage_metadata: Option<Counts>,
    prompt_feedback: Option<Value>,
    error: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Candidate<'a> {
    index: u32,
    #[serde(borrow)]
    content: Parts<'a>,
    finish_reason: Text<'a>,
    finish_message: Text<'a>,
    continuation_token: Text<'a>,
    grounding_metadata: Option<&'a RawValue>,
    url_context_metadata: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Parts<'a> {
    #[serde(borrow)]
    parts: Vec<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Part<'a> {
    #[serde(borrow)]
    text: Option<Text<'a>>,
    thought: bool,
    thought_signature: Option<&'a RawValue>,
    function_call: Option<FunctionCall<'a>>,
    tool_response: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct FunctionCall<'a> {
    id: Text<'a>,
    name: Text<'a>,
    #[serde(borrow)]
    args: Option<&'a RawValue>,
    partial_args: Vec<PartialArgument>,
    will_continue: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Counts {
    prompt_token_count: u64,
    tool_use_prompt_token_count: u64,
    cached_content_token_count: u64,
    candidates_token_count: u64,
    thoughts_token_count: u64,
}

#[derive(Default)]
pub struct ContentDecoder {
    kept: Json,
    /// Unsigned text, and whether it is thinking. Its pieces become one part, as they would be
    /// without streaming.
    text: (String, bool),
    partial: Option<PartialCall>,
    finish_reason: String,
    finish_message: String,
    continuation_token: String,
    blocked: Option<String>,
}

impl Decoder for ContentDecoder {
    fn event(&mut self, data: &str, out: &mut Assembly) -> Decoded {
        let response: Response = parse(data)?;
        if response.error.is_some() {
            return Err(Failure::from_body(None, data).into());
        }
        if let Some(counts) = response.usage_metadata {
            if counts.thoughts_token_count > 0 {
                out.saw_thinking();
            }
            out.usage = Usage {
                input_tokens: counts
                    .prompt_token_count
                    .saturating_add(counts.tool_use_prompt_token_count),
                output_tokens: counts
                    .candidates_token_count
                    .saturating_add(counts.thoughts_token_count),
                cached_tokens: counts.cached_content_token_count,
                cache_write_tokens: 0,
            };
        }
        if let Some(reason) =
            response.prompt_feedback.as_ref().and_then(|f| f["blockReason"].as_str())
        {
            self.blocked = Some(format!("the prompt was blocked: {reason}"));
        }
        let candidate = response.candidates.into_iter().find(|candidate| candidate.index == 0);
        candidate.map_or(Ok(()), |candidate| self.candidate(&candidate, out))
    }

    fn document(&mut self, body: &str, out: &mut Assembly) -> Decoded {
        self.event(body, out)
    }

    // `STOP` can come with more to follow, so only the end of the connection ends the reply.
    fn is_complete(&self) -> bool {
        false
    }

    fn finish(&mut self, out: &mut Assembly) -> Decoded<Ending> {
        let reason = std::mem::take(&mut self.finish_reason);
        let detail = || {
            format!("the reply ended with {reason} {}", self.finish_message).trim_end().to_owned()
        };
        let finish = match reason.as_str() {
            _ if let Some(why) = self.blocked.take() => Finish::Refused(why),
            "" => return Err(Failure::ended_early().into()),
            "CONTINUATION" if !self.continuation_token.is_empty() => {
                let token = std::mem::take(&mut self.continuation_token);
                return Ok(Ending::Continue { field: "continuationToken", token });
            }
            "STOP" => Finish::Complete,
            "MAX_TOKENS" | "CONTINUATION" => Finish::CutOff { in_call: self.partial.is_some() },
            reason if SLIPS.contains(&reason) => Finish::Malformed(detail()),
            reason if REFUSALS.contains(&reason) || reason.starts_with("IMAGE_") => {
                Finish::Refused(detail())
            }
            reason if FAILURES.contains(&reason) => Finish::Failed(detail()),
            reason => out.unknown_stop(reason),
        };
        // A call that said it would go on, and did not, is only part of one.
        let finish = match (self.partial.take(), finish) {
            (Some(_), Finish::Complete) => Finish::CutOff { in_call: true },
            (_, finish) => finish,
        };
        self.flush_text();
        let parts = std::mem::take(&mut self.kept).into_string();
        Ok(Ending::Done {
            native: (out.has_text() || out.has_calls()).then(|| ["[", &parts, "]"].concat()),
            finish,
        })
    }
}

impl ContentDecoder {
    fn candidate(&mut self, candidate: &Candidate, out: &mut Assembly) -> Decoded {
        let before = (self.kept.0.len(), self.text.0.len());
        candidate.content.parts.iter().try_for_each(|part| self.part(part.get(), out))?;
        let went_on = before != (self.kept.0.len(), self.text.0.len());
        if went_on || !candidate.finish_reason.is_empty() {
            self.finish_reason = candidate.finish_reason.to_owned();
            self.finish_message = candidate.finish_message.to_owned();
        }
        if !candidate.continuation_token.is_empty() {
            self.continuation_token = candidate.continuation_token.to_owned();
        }
        if candidate
            .grounding_metadata
            .or(candidate.url_context_metadata)
            .is_some_and(|m| m.get() != "{}")
        {
            out.saw_outside_text();
        }
        Ok(())
    }

    fn part(&mut self, json: &str, out: &mut Assembly) -> Decoded {
        let part: Part = parse(json)?;
        if let Some(text) = &part.text {
            if part.thought {
                out.thinking(text)
            } else {
                out.text(text)
            }
            if part.thought_signature.is_none() && part.function_call.is_none() {
                if self.text.1 != part.thought {
                    self.flush_text();
                }
                self.text.0.push_str(text);
                self.text.1 = part.thought;
                return Ok(());
            }
        }
        self.flush_text();
        if part.tool_response.is_some() {
            out.saw_outside_text();
        }
        match part.function_call {
            Some(call)
                if call.will_continue
                    || !call.partial_args.is_empty()
                    || self.partial.is_some() =>
            {
                self.partial_call(json, call, out)
            }
            Some(call) => {
                let arguments = call.args.map_or("{}", RawValue::get);
                // Without an id, only a signature tells a repeat from a second call that is alike.
                let signature = part.thought_signature.map_or("", RawValue::get);
                let label = if call.id.is_empty() { signature } else { &call.id };
                if out.is_repeat(label, &call.name, arguments) {
                    return Ok(());
                }
                // An id goes back only if one came.
                match out.call(call.id.to_owned(), &call.name, arguments).0 {
                    None => _ = self.kept.next(json),
                    Some(valid) => {
                        let mut mended =
                            json!({"name": *call.name, "args": parse::<Value>(&valid)?});
                        if !call.id.is_empty() {
                            mended["id"] = json!(*call.id);
                        }
                        let call = mended.to_string();
                        let patched =
                            self.kept.next("").patched(json, &[("functionCall", Some(&call))]);
                        patched.map_err(|error| Failure::garbled(&error, json))?;
                    }
                }
                Ok(())
            }
            None => {
                self.kept.next(json);
                Ok(())
            }
        }
    }

    fn partial_call(&mut self, json: &str, call: FunctionCall, out: &mut Assembly) -> Decoded {
        let mut partial = match self.partial.take() {
            Some(_) if !call.name.is_empty() => {
                return Err(Failure::broken("a call began inside another").into());
            }
            Some(partial) => partial,
            None => PartialCall::new(parse(json)?)?,
        };
        call.partial_args.into_iter().try_for_each(|argument| partial.add(argument))?;
        if call.will_continue {
            self.partial = Some(partial);
            return Ok(());
        }
        self.part(&partial.0.to_string(), out)
    }

    fn flush_text(&mut self) {
        let (text, thought) = std::mem::take(&mut self.text);
        if !text.is_empty() {
            let end = if thought { r#","thought":true}"# } else { "}" };
            self.kept.next(r#"{"text":"#).value(&text).raw(end);
        }
    }
}
