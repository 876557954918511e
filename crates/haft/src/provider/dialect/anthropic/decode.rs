//! Anthropic Messages: replies.

use std::collections::VecDeque;

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::is_thinking;
use crate::{
    model::Finish,
    provider::{
        arguments::Arguments,
        assembly::{Assembly, MAX_CALLS},
        dialect::{Decoded, Decoder, Ending, Text, parse, parse_event},
        failure::Failure,
        json::{Json, encode},
    },
};

const EVENTS: [&str; 6] = [
    "message_start",
    "content_block_start",
    "content_block_delta",
    "content_block_stop",
    "message_delta",
    "error",
];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Message<'a> {
    #[serde(borrow)]
    content: Option<Vec<&'a RawValue>>,
    id: Text<'a>,
    stop_reason: Text<'a>,
    stop_details: Option<&'a RawValue>,
    usage: Option<Counts>,
    error: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event<'a> {
    r#type: &'a str,
    index: usize,
    delta: Change<'a>,
    message: Option<&'a RawValue>,
    content_block: Option<&'a RawValue>,
    usage: Option<&'a RawValue>,
    incomplete: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Change<'a> {
    partial_json: Text<'a>,
    text: Text<'a>,
    thinking: Text<'a>,
    signature: Text<'a>,
    #[serde(borrow)]
    citation: Option<&'a RawValue>,
    stop_reason: Text<'a>,
    stop_details: Option<&'a RawValue>,
}

/// The fields of a block that Haft reads. An unknown block may use the names for anything.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Block<'a> {
    r#type: &'a str,
    text: Text<'a>,
    thinking: Text<'a>,
    signature: Text<'a>,
    id: Text<'a>,
    name: Text<'a>,
    input: Option<&'a RawValue>,
    caller: Option<&'a RawValue>,
}

#[derive(Clone, Copy, Default, Deserialize)]
struct Counts {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
}

/// What a block's deltas have added to it.
#[derive(Default)]
struct Additions {
    input: Arguments,
    text: String,
    thinking: String,
    signature: String,
    citations: Vec<Box<RawValue>>,
}

struct OpenBlock {
    index: usize,
    start: Box<RawValue>,
    additions: Additions,
    stopped: bool,
}

#[derive(Default)]
pub struct MessageDecoder {
    /// In the order in which they began, which is the order in which they are kept.
    open: VecDeque<OpenBlock>,
    kept: Json,
    /// Whether anything but thinking was kept.
    has_substance: bool,
    dropped_call: bool,
    /// Calls of the provider's own tools that have no result yet.
    open_server_calls: usize,
    stop_reason: String,
    stop_details: Value,
    counts: Counts,
    complete: bool,
}

impl Decoder for MessageDecoder {
    fn event(&mut self, data: &str, out: &mut Assembly) -> Decoded {
        let Some(event) = parse_event::<Event>(data, &EVENTS)? else { return Ok(()) };
        match (event.r#type, event.message, event.content_block) {
            ("content_block_delta", ..) => self.extend(event.index, &event.delta, out)?,
            ("content_block_start", _, Some(start)) => {
                if self.open.len() == MAX_CALLS {
                    return Err(Failure::too_large(format_args!("{MAX_CALLS} open blocks")).into());
                }
                // A start that is sent twice begins one block.
                self.open.retain(|it| {
                    it.index != event.index || it.stopped || it.start.get() != start.get()
                });
                report(&read_block(start.get())?, out);
                let index = event.index;
                let start = start.to_owned();
                self.open.push_back(OpenBlock {
                    index,
                    start,
                    additions: Additions::default(),
                    stopped: false,
                });
            }
            ("content_block_stop", ..) => {
                self.stop_block(event.index, event.incomplete == Some(true), out)?
            }
            ("message_start", Some(message), _) => self.message(message.get(), out)?,
            ("message_delta", ..) => {
                self.stop(&event.delta.stop_reason, event.delta.stop_details)?;
                self.count(event.usage.map(|usage| parse(usage.get())).transpose()?, out);
            }
            ("message_stop", ..) => self.complete = true,
            ("error" | "", ..) if data.contains("error") => {
                return Err(Failure::from_body(None, data).into());
            }
            _ => {}
        }
        Ok(())
    }

    fn document(&mut self, body: &str, out: &mut Assembly) -> Decoded {
        self.complete = true;
        self.message(body, out)
    }

    fn is_complete(&self) -> bool {
        self.complete
    }

    fn finish(&mut self, out: &mut Assembly) -> Decoded<Ending> {
        if !self.complete || self.stop_reason.is_empty() {
            return Err(Failure::ended_early().into());
        }
        while let Some(block) = self.open.pop_front() {
            self.keep(block.start.get(), &block.additions, out)?;
        }
        out.set_unfinished(self.open_server_calls > 0 && out.has_calls());
        let finish = match self.stop_reason.as_str() {
            "tool_use" if !out.has_calls() => {
                Finish::Malformed("the reply announced a call, but holds none".into())
            }
            "tool_use" | "end_turn" | "stop_sequence" => Finish::Complete,
            "pause_turn" => Finish::Paused,
            "max_tokens" => Finish::CutOff { in_call: self.dropped_call },
            "model_context_window_exceeded" => Finish::ContextFull,
            "refusal" => Finish::Refused(refusal(&self.stop_details)),
            "schema_enforcement_failed" => {
                Finish::Malformed("the reply broke a strict schema".into())
            }
            reason @ ("compaction" | "server_timeout") => Finish::Failed(format!(
                "the reply ended with `{reason}`, which Haft cannot continue from"
            )),
            reason => out.unknown_stop(reason),
        };
        let native = self
            .has_substance
            .then(|| ["[", &std::mem::take(&mut self.kept).into_string(), "]"].concat());
        Ok(Ending::Done { native, finish })
    }
}

impl MessageDecoder {
    fn message(&mut self, json: &str, out: &mut Assembly) -> Decoded {
        let message: Message = parse(json)?;
        if message.error.is_some() {
            return Err(Failure::from_body(None, json).into());
        }
        out.identify(&message.id);
        for block in message.content.unwrap_or_default() {
            let fields = read_block(block.get())?;
            report(&fields, out);
            self.keep_read(block.get(), &fields, &Additions::default(), out)?;
        }
        self.count(message.usage, out);
        self.stop(&message.stop_reason, message.stop_details)
    }

    fn extend(&mut self, index: usize, change: &Change, out: &mut Assembly) -> Decoded {
        let block = self.open.iter_mut().rfind(|block| block.index == index && !block.stopped);
        let block = block
            .ok_or_else(|| Failure::broken("the stream added to a block that it had not begun"))?;
        let additions = &mut block.additions;
        additions.input.push(&change.partial_json);
        additions.text.push_str(&change.text);
        additions.thinking.push_str(&change.thinking);
        additions.signature.push_str(&change.signature);
        additions.citations.extend(change.citation.map(ToOwned::to_owned));
        out.text(&change.text);
        out.thinking(&change.thinking);
        Ok(())
    }

    fn stop_block(&mut self, index: usize, incomplete: bool, out: &mut Assembly) -> Decoded {
        let Some(at) = self.open.iter().rposition(|block| block.index == index) else {
            return Ok(());
        };
        self.open[at].stopped = true;
        if incomplete && let Some(block) = self.open.remove(at) {
            self.dropped_call |= read_block(block.start.get())?.r#type == "tool_use";
        }
        while let Some(block) = self.open.pop_front_if(|block| block.stopped) {
            self.keep(block.start.get(), &block.additions, out)?;
        }
        Ok(())
    }

    fn keep(&mut self, start: &str, additions: &Additions, out: &mut Assembly) -> Decoded {
        self.keep_read(start, &read_block(start)?, additions, out)
    }

    /// Stores a finished block, changed only by its deltas and where the API would refuse it.
    fn keep_read(
        &mut self,
        start: &str,
        block: &Block,
        additions: &Additions,
        out: &mut Assembly,
    ) -> Decoded {
        let mut changes = Vec::new();
        for (key, first, rest) in [
            ("text", &block.text, &additions.text),
            ("thinking", &block.thinking, &additions.thinking),
            ("signature", &block.signature, &additions.signature),
        ] {
            changes.extend(
                (!rest.is_empty()).then(|| (key, encode(&[&**first, rest].concat()).into())),
            );
        }
        changes.extend(
            (!additions.citations.is_empty())
                .then(|| ("citations", encode(&additions.citations).into())),
        );

        let streamed = (!additions.input.is_blank()).then(|| additions.input.settle());
        let streamed = streamed.as_deref();
        let mut input = streamed.map(std::borrow::Cow::from);
        match block.r#type {
            "text"
                if block.text.trim_start().is_empty() && additions.text.trim_start().is_empty() =>
            {
                return Ok(());
            }
            "tool_use" => {
                // The provider's code, begun in this reply or an earlier one, waits for the call.
                if block.caller.is_some_and(|caller| caller.get().contains("tool_id")) {
                    self.open_server_calls = self.open_server_calls.max(1);
                }
                let arguments = streamed.or(block.input.map(RawValue::get)).unwrap_or_default();
                if out.is_repeat(&block.id, &block.name, arguments) {
                    return Ok(());
                }
                let id = out.unique_id(&block.id);
                changes.extend((id != *block.id).then(|| ("id", encode(&id).into())));
                input = out.call(id, &block.name, arguments).0.map(Into::into).or(input);
            }
            kind => {
                self.open_server_calls += usize::from(kind.ends_with("_tool_use"));
                if kind.ends_with("_tool_result") {
                    self.open_server_calls = self.open_server_calls.saturating_sub(1);
                    if kind != "tool_search_tool_result" {
                        out.saw_outside_text();
                    }
                }
                if streamed.is_some_and(|input| parse::<&RawValue>(input).is_err()) {
                    input = Some("{}".into());
                }
            }
        }
        changes.extend(input.map(|input| ("input", input)));

        if is_thinking(block.r#type) {
            out.saw_thinking();
        } else {
            self.has_substance = true;
        }
        if changes.is_empty() {
            self.kept.next(start);
            return Ok(());
        }
        let changes: Vec<_> = changes.iter().map(|(key, json)| (*key, Some(&**json))).collect();
        self.kept
            .next("")
            .patched(start, &changes)
            .map_err(|error| Failure::garbled(&error, start))?;
        Ok(())
    }

    fn stop(&mut self, reason: &str, details: Option<&RawValue>) -> Decoded {
        if !reason.is_empty() {
            self.stop_reason = reason.to_owned();
        }
        if let Some(details) = details {
            self.stop_details = parse(details.get())?;
        }
        Ok(())
    }

    /// A stream's counts are cumulative, and a later event may leave some out.
    fn count(&mut self, new: Option<Counts>, out: &mut Assembly) {
        let old = self.counts;
        let new = new.unwrap_or_default();
        self.counts = Counts {
            input_tokens: new.input_tokens.or(old.input_tokens),
            output_tokens: new.output_tokens.or(old.output_tokens),
            cache_read_input_tokens: new.cache_read_input_tokens.or(old.cache_read_input_tokens),
            cache_creation_input_tokens: new
                .cache_creation_input_tokens
                .or(old.cache_creation_input_tokens),
        };
        let usage = &mut out.usage;
        usage.output_tokens = self.counts.output_tokens.unwrap_or(0);
        usage.cached_tokens = self.counts.cache_read_input_tokens.unwrap_or(0);
        usage.cache_write_tokens = self.counts.cache_creation_input_tokens.unwrap_or(0);
        let cache = usage.cached_tokens.saturating_add(usage.cache_write_tokens);
        usage.input_tokens = self.counts.input_tokens.unwrap_or(0).saturating_add(cache);
    }
}

fn read_block(json: &str) -> Decoded<Block<'_>> {
    let known = parse_event(json, &["text", "thinking", "tool_use"])?;
    Ok(known.unwrap_or_default())
}

fn report(block: &Block, out: &mut Assembly) {
    match block.r#type {
        "text" => out.text(&block.text),
        "thinking" => out.thinking(&block.thinking),
        _ => {}
    }
}

fn refusal(details: &Value) -> String {
    let explanation = details["explanation"].as_str().unwrap_or("the model declined to answer");
    match details["category"].as_str() {
        Some(category) => format!("{explanation} (category: {category})"),
        None => explanation.to_owned(),
    }
}
