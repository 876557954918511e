//! Chat Completions: replies, from OpenAI and from the servers that imitate it.

use serde::Deserialize;
use serde_json::{Map, Value, json, value::RawValue};

use super::{
    calls::{Calls, Fragment, Function},
    think_tags::ThinkTags,
};
use crate::{
    Usage,
    model::Finish,
    provider::{
        assembly::Assembly,
        dialect::{Decoded, Decoder, Ending, Text, parse},
        failure::Failure,
        json::Json,
    },
    quirks::{self, mentions},
    schema::walk::list,
};

/// A whole reply, or one chunk of a stream.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Completion<'a> {
    #[serde(borrow)]
    choices: Option<Vec<Choice<'a>>>,
    usage: Option<Counts>,
    error: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Choice<'a> {
    index: Option<u32>,
    #[serde(borrow)]
    delta: Option<Message<'a>>,
    message: Option<Message<'a>>,
    finish_reason: Text<'a>,
    native_finish_reason: Text<'a>,
    error: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Message<'a> {
    /// A string, or a list of text and thinking parts.
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    refusal: Text<'a>,
    tool_calls: Option<Vec<Fragment<'a>>>,
    function_call: Option<Function<'a>>,
    reasoning_content: Option<Text<'a>>,
    reasoning: Option<Text<'a>>,
    reasoning_details: Option<Vec<Map<String, Value>>>,
    extra_content: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Counts {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    prompt_tokens_details: Option<CacheCounts>,
}

#[derive(Default, Deserialize)]
pub(in crate::provider::dialect) struct CacheCounts {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
}

impl CacheCounts {
    pub fn usage(self, input: Option<u64>, output: Option<u64>) -> Usage {
        Usage {
            input_tokens: input.unwrap_or(0),
            output_tokens: output.unwrap_or(0),
            cached_tokens: self.cached_tokens.unwrap_or(0),
            cache_write_tokens: self.cache_write_tokens.unwrap_or(0),
        }
    }
}

#[derive(Default)]
pub struct ChatDecoder {
    content: String,
    thinking_parts: String,
    think_tags: ThinkTags,
    calls: Calls,
    refusal: String,
    /// Each goes back under the name that it came with.
    reasoning_content: Option<String>,
    reasoning: Option<String>,
    reasoning_details: Vec<Map<String, Value>>,
    extra_content: Option<Value>,
    finish_reason: String,
    saw_choice: bool,
    complete: bool,
}

impl Decoder for ChatDecoder {
    fn event(&mut self, data: &str, out: &mut Assembly) -> Decoded {
        self.complete |= data == "[DONE]";
        if self.complete { Ok(()) } else { self.completion(data, false, out) }
    }

    fn document(&mut self, body: &str, out: &mut Assembly) -> Decoded {
        self.complete = true;
        self.completion(body, true, out)
    }

    fn is_complete(&self) -> bool {
        self.complete
    }

    fn finish(&mut self, out: &mut Assembly) -> Decoded<Ending> {
        // Some servers send no finish reason and some no `[DONE]`, but none leaves out both.
        if !self.saw_choice || !self.complete && self.finish_reason.is_empty() {
            return Err(Failure::ended_early().into());
        }
        self.think_tags.finish(out);
        let native = self.write_message(out);
        let reason = self.finish_reason.as_str();
        let is = |words: &[&str]| words.contains(&reason);
        let finish = match reason {
            _ if !self.refusal.is_empty() => Finish::Refused(std::mem::take(&mut self.refusal)),
            _ if is(quirks::ENDED_IN_CALLS) && !out.has_calls() && !out.has_text() => {
                Finish::Malformed("the reply announced a call, but holds none".into())
            }
            _ if is(quirks::ENDED) || is(quirks::ENDED_IN_CALLS) => Finish::Complete,
            _ if is(quirks::CUT_OFF) => Finish::CutOff { in_call: false },
            _ if mentions(reason, quirks::RAN_PAST_CONTEXT) => Finish::ContextFull,
            _ if is(quirks::FILTERED) => {
                Finish::Refused("the provider's content filter stopped the reply".into())
            }
            _ if is(quirks::BROKE_OFF) => {
                return Err(Failure::broken("the server failed in the middle of its reply").into());
            }
            reason if reason.contains("malformed") => {
                Finish::Malformed(format!("the reply ended with `{reason}`"))
            }
            reason => out.unknown_stop(reason),
        };
        Ok(Ending::Done { native: (out.has_text() || out.has_calls()).then_some(native), finish })
    }
}

impl ChatDecoder {
    fn completion(&mut self, json: &str, whole: bool, out: &mut Assembly) -> Decoded {
        let Completion { choices, usage, error } = parse(json)?;
        if let Some(counts) = usage {
            let cache = counts.prompt_tokens_details.unwrap_or_default();
            out.usage = cache.usage(counts.prompt_tokens, counts.completion_tokens);
        }
        let choice = choices.into_iter().flatten().find(|choice| choice.index.unwrap_or(0) == 0);
        if error.is_some() || whole && choice.is_none() {
            return Err(Failure::from_body(None, json).into());
        }
        let Some(choice) = choice else { return Ok(()) };
        if let Some(error) = choice.error {
            return Err(Failure::from_body(None, error.get()).into());
        }
        let is_first = !std::mem::replace(&mut self.saw_choice, true);
        // A gateway may report a cut-off reply as a finished one, beside the true reason.
        let own = &*choice.finish_reason;
        let native = &*choice.native_finish_reason;
        let reason = if !native.is_empty() && ran_out(native) { native } else { own };
        if !reason.is_empty() && !ran_out(&self.finish_reason) {
            self.finish_reason = reason.to_ascii_lowercase();
        }
        let message = if whole {
            choice.message.or(choice.delta)
        } else {
            choice.delta.or(choice.message.filter(|_| is_first))
        };
        message.map_or(Ok(()), |message| self.message(message, whole, out))
    }

    fn message(&mut self, message: Message, whole: bool, out: &mut Assembly) -> Decoded {
        let mut thinking = "";
        for (kept, new) in [
            (&mut self.reasoning_content, &message.reasoning_content),
            (&mut self.reasoning, &message.reasoning),
        ] {
            if let Some(new) = new {
                kept.get_or_insert_default().push_str(new);
                thinking = if thinking.is_empty() { new } else { thinking };
            }
        }
        out.thinking(thinking);
        if message.reasoning_details.as_ref().is_some_and(|details| !details.is_empty()) {
            out.saw_thinking();
        }
        for detail in message.reasoning_details.into_iter().flatten() {
            self.detail(detail, whole);
        }
        self.extra_content = message.extra_content.or(self.extra_content.take());
        self.refusal.push_str(&message.refusal);

        match message.content.map(RawValue::get) {
            Some(parts) if parts.starts_with('[') => self.parts(&parse(parts)?, out),
            Some(text) => self.text(&parse::<Text>(text)?, out),
            None => {}
        }
        // A server that fills both fields means the same call.
        let fragments = message.tool_calls.filter(|calls| !calls.is_empty());
        let fragments = fragments.or_else(|| {
            message
                .function_call
                .filter(|legacy| !legacy.is_blank())
                .map(|legacy| vec![legacy.into()])
        });
        fragments
            .into_iter()
            .flatten()
            .try_for_each(|fragment| self.calls.push(fragment, whole, out))
    }

    fn text(&mut self, text: &str, out: &mut Assembly) {
        self.content.push_str(text);
        self.think_tags.push(text, out);
    }

    fn parts(&mut self, parts: &Value, out: &mut Assembly) {
        for part in list(parts) {
            self.text(part["text"].as_str().unwrap_or_default(), out);
            for thought in list(&part["thinking"]).iter().filter_map(|inner| inner["text"].as_str())
            {
                self.thinking_parts.push_str(thought);
                out.thinking(thought);
            }
        }
    }

    /// In a stream, one detail's text comes in pieces and its signature comes last.
    fn detail(&mut self, detail: Map<String, Value>, whole: bool) {
        let continues = |last: &&mut Map<String, Value>| {
            let signed =
                last.get("signature").and_then(Value::as_str).is_some_and(|s| !s.is_empty());
            let same = ["type", "index"].iter().all(|key| last.get(*key) == detail.get(*key));
            !whole && same && !signed && !detail.contains_key("data")
        };
        let Some(last) = self.reasoning_details.last_mut().filter(continues) else {
            return self.reasoning_details.push(detail);
        };
        for (key, value) in detail.into_iter().filter(|(_, value)| !value.is_null() && value != "")
        {
            match (last.get_mut(&key), &value) {
                (Some(Value::String(kept)), Value::String(more))
                    if key == "text" || key == "summary" =>
                {
                    kept.push_str(more)
                }
                _ => drop(last.insert(key, value)),
            }
        }
    }

    /// Servers refuse fields in a request that they put in their own replies, so only those
    /// that carry reasoning go back.
    fn write_message(&mut self, out: &mut Assembly) -> String {
        let mut native = Json(Vec::with_capacity(256));
        native.raw(r#"{"role":"assistant","content":"#);
        if self.thinking_parts.is_empty() {
            native.value(&Some(&self.content).filter(|text| !text.is_empty()));
        } else {
            let text = |text: &str| json!({"type": "text", "text": text});
            let thinking = json!({"type": "thinking", "thinking": [text(&self.thinking_parts)]});
            let answer = (!self.content.is_empty()).then(|| text(&self.content));
            native.value(&[thinking].into_iter().chain(answer).collect::<Value>());
        }
        if let Some(reasoning) = &self.reasoning_content {
            native.next(r#""reasoning_content":"#).value(reasoning);
        }
        if let Some(reasoning) = self.reasoning.as_ref().filter(|text| !text.is_empty()) {
            native.next(r#""reasoning":"#).value(reasoning);
        }
        if !self.reasoning_details.is_empty() {
            native.next(r#""reasoning_details":"#).value(&self.reasoning_details);
        }
        if let Some(extra) = &self.extra_content {
            native.next(r#""extra_content":"#).value(extra);
        }
        if !self.calls.is_empty() {
            self.calls.finish(native.next(r#""tool_calls":["#), out);
            native.raw("]");
        }
        native.raw("}");
        native.into_string()
    }
}

/// Whether the reply stopped for want of room.
fn ran_out(reason: &str) -> bool {
    quirks::CUT_OFF.iter().any(|word| word.eq_ignore_ascii_case(reason))
        || mentions(reason, quirks::RAN_PAST_CONTEXT)
}
