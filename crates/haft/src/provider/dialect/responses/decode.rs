//! OpenAI Responses: replies.

use std::hash::BuildHasher;

use foldhash::{HashMap, HashSet};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    model::Finish,
    provider::{
        arguments::{Arguments, value_of},
        assembly::Assembly,
        dialect::{Decoded, Decoder, Ending, Text, chat::CacheCounts, parse, parse_event},
        failure::Failure,
        json::{Json, encode},
    },
};

const EVENTS: [&str; 6] = [
    "response.output_text.delta",
    "response.output_item.done",
    "response.completed",
    "response.incomplete",
    "response.failed",
    "error",
];
/// Calls that the client must answer, of tools that Haft never offers.
const OTHER_CLIENT_CALLS: [&str; 5] = [
    "custom_tool_call",
    "computer_call",
    "local_shell_call",
    "apply_patch_call",
    "mcp_approval_request",
];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event<'a> {
    r#type: &'a str,
    output_index: Option<u64>,
    delta: Option<&'a RawValue>,
    item: Option<&'a RawValue>,
    response: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Response<'a> {
    id: Text<'a>,
    status: Text<'a>,
    #[serde(borrow)]
    output: Option<Vec<&'a RawValue>>,
    incomplete_details: Option<Incomplete<'a>>,
    error: Option<&'a RawValue>,
    usage: Option<Counts>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Incomplete<'a> {
    #[serde(borrow)]
    reason: Text<'a>,
}

#[derive(Deserialize)]
struct Counts {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    input_tokens_details: Option<CacheCounts>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Item<'a> {
    r#type: &'a str,
    status: Text<'a>,
    call_id: Text<'a>,
    name: Text<'a>,
    /// A string of JSON in a function call, and an object in some other items.
    arguments: Option<&'a RawValue>,
    execution: Text<'a>,
    encrypted_content: Text<'a>,
    content: Option<Vec<Part<'a>>>,
    summary: Option<Vec<Part<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Part<'a> {
    #[serde(borrow)]
    text: Text<'a>,
    refusal: Text<'a>,
}

#[derive(Default)]
pub struct ResponseDecoder {
    server_stores: bool,
    kept: Json,
    /// The length of `kept` without reasoning at its end, which the API refuses on its own.
    sendable: usize,
    /// Whether items have come as events. The last event then repeats them.
    had_items: bool,
    /// Each call's name and arguments, since some servers change its id between events. One
    /// that is read twice would run twice.
    calls: HashSet<(String, u64)>,
    call_ids: HashSet<String>,
    /// What deltas have said of each call's arguments, by its place in the output.
    deltas: HashMap<u64, Arguments>,
    /// Those of the item that has just ended.
    streamed_arguments: Arguments,
    /// The text that deltas have already reported of the item in progress.
    streamed: String,
    /// What an item says about the whole reply.
    verdict: Option<Finish>,
    id: String,
    status: String,
    incomplete_reason: String,
}

impl Decoder for ResponseDecoder {
    fn event(&mut self, data: &str, out: &mut Assembly) -> Decoded {
        let Some(event) = parse_event::<Event>(data, &EVENTS)? else { return Ok(()) };
        let delta = || parse::<Text>(event.delta.map_or("null", RawValue::get));
        match (event.r#type.trim_start_matches("response."), event.item, event.response) {
            ("output_text.delta", ..) => {
                self.text(&delta()?, out);
            }
            ("reasoning_text.delta" | "reasoning_summary_text.delta", ..) => {
                out.thinking(&delta()?)
            }
            ("function_call_arguments.delta", ..) => {
                self.deltas.entry(event.output_index.unwrap_or(0)).or_default().push(&delta()?);
            }
            // Whole items come here, and some servers leave them out of the last event.
            ("output_item.done", Some(item), _) => {
                self.had_items = true;
                let deltas = self.deltas.remove(&event.output_index.unwrap_or(0));
                self.streamed_arguments = deltas.unwrap_or_default();
                self.item(item.get(), true, out)?;
            }
            ("completed" | "incomplete" | "failed" | "cancelled" | "done", _, Some(response)) => {
                self.document(response.get(), out)?;
            }
            ("error" | "", ..) if data.contains("error") => {
                return Err(Failure::from_body(None, data).into());
            }
            _ => {}
        }
        Ok(())
    }

    fn document(&mut self, body: &str, out: &mut Assembly) -> Decoded {
        let response: Response = parse(body)?;
        if let Some(counts) = response.usage {
            let cache = counts.input_tokens_details.unwrap_or_default();
            out.usage = cache.usage(counts.input_tokens, counts.output_tokens);
        }
        if response.error.is_some() || response.status.is_empty() {
            return Err(Failure::from_body(None, body).into());
        }
        out.identify(&response.id);
        self.id = response.id.to_owned();
        self.status = response.status.to_owned();
        self.incomplete_reason = response.incomplete_details.unwrap_or_default().reason.to_owned();
        if self.is_complete() {
            let mut items = response.output.into_iter().flatten();
            items.try_for_each(|item| self.item(item.get(), false, out))?;
        }
        Ok(())
    }

    fn is_complete(&self) -> bool {
        !matches!(self.status.as_str(), "" | "queued" | "in_progress")
    }

    fn finish(&mut self, _: &mut Assembly) -> Decoded<Ending> {
        let finish = match (self.status.as_str(), self.incomplete_reason.as_str()) {
            ("", _) => return Err(Failure::ended_early().into()),
            ("queued" | "in_progress", _) => return Ok(Ending::Poll { id: self.id.clone() }),
            ("completed", _) => self.verdict.take().unwrap_or_default(),
            ("incomplete", "max_output_tokens" | "max_tokens") => Finish::CutOff { in_call: false },
            ("incomplete", "content_filter") => {
                Finish::Refused("the provider's content filter stopped the reply".into())
            }
            (status, reason) => {
                Finish::Failed(format!("the reply is {status} {reason}").trim_end().into())
            }
        };
        self.kept.0.truncate(self.sendable);
        let items = std::mem::take(&mut self.kept).into_string();
        Ok(Ending::Done {
            native: (!items.is_empty()).then(|| ["[", &items, "]"].concat()),
            finish,
        })
    }
}

impl ResponseDecoder {
    pub fn new(server_stores: bool) -> Self {
        Self { server_stores, ..Self::default() }
    }

    fn text(&mut self, text: &str, out: &mut Assembly) {
        if self.streamed.is_empty() && !text.is_empty() && out.has_text() {
            out.text("\n\n");
        }
        self.streamed.push_str(text);
        out.text(text);
    }

    fn item(&mut self, json: &str, in_stream: bool, out: &mut Assembly) -> Decoded {
        let item: Item =
            parse_event(json, &["message", "reasoning", "function_call"])?.unwrap_or_default();
        // Of what is repeated, only a call can be told from one that the stream left out.
        let repeated = self.had_items && !in_stream;
        if repeated && item.r#type != "function_call" {
            return Ok(());
        }
        let parts = item.content.as_deref().unwrap_or_default();
        match item.r#type {
            "function_call" => self.function_call(json, &item, repeated, out)?,
            "reasoning" => {
                out.saw_thinking();
                let summary = item.summary.as_deref().unwrap_or_default();
                for part in summary.iter().chain(parts).filter(|_| !in_stream) {
                    out.thinking(&part.text);
                }
                // An item with only an id means nothing to a server that kept no copy.
                if self.server_stores || !item.encrypted_content.is_empty() || !parts.is_empty() {
                    self.kept.next(json);
                }
                return Ok(());
            }
            "message" => {
                let whole: String = parts.iter().map(|part| &*part.text).collect();
                self.text(whole.strip_prefix(&self.streamed).unwrap_or_default(), out);
                self.streamed.clear();
                if let Some(part) = parts.iter().find(|part| !part.refusal.is_empty()) {
                    self.verdict = Some(Finish::Refused(part.refusal.to_owned()));
                }
                if whole.trim_start().is_empty() {
                    // Reasoning must keep the item that followed it, even a blank one.
                    if self.kept.0.len() > self.sendable {
                        self.kept.next(json);
                    }
                    return Ok(());
                }
                self.kept.next(json);
            }
            kind if OTHER_CLIENT_CALLS.contains(&kind)
                || kind.ends_with("_call") && *item.execution == *"client" =>
            {
                self.verdict = Some(Finish::Failed(format!(
                    "the reply holds a `{kind}`, and Haft runs only function calls"
                )));
            }
            kind => {
                if kind.ends_with("_call") && kind != "tool_search_call" {
                    out.saw_outside_text();
                }
                self.kept.next(json);
            }
        }
        self.sendable = self.kept.0.len();
        Ok(())
    }

    fn function_call(
        &mut self,
        json: &str,
        item: &Item,
        repeated: bool,
        out: &mut Assembly,
    ) -> Decoded {
        if *item.status == *"incomplete" {
            self.verdict = Some(Finish::CutOff { in_call: true });
        }
        let sent = match item.arguments.map_or("", RawValue::get) {
            string if string.starts_with('"') => parse::<Text>(string)?.0,
            other => other.into(),
        };
        // The item may hold only a placeholder for what its deltas said, or say it twice.
        let mut arguments = std::mem::take(&mut self.streamed_arguments);
        if !["", "{}"].contains(&sent.trim()) {
            arguments = Arguments::default();
            arguments.push(&sent);
        }
        let arguments = if arguments.is_blank() { sent.to_string() } else { arguments.settle() };

        // As values, because two copies may be spaced differently.
        let value = value_of(&arguments);
        let is_placeholder = value.as_object().is_some_and(|fields| fields.is_empty());
        let hash = foldhash::fast::FixedState::default().hash_one(value);
        let is_new = self.calls.insert((item.name.to_owned(), hash));
        let has_new_id = item.call_id.is_empty() || self.call_ids.insert(item.call_id.to_owned());
        if (!is_new && repeated) || (!has_new_id && (!is_new || is_placeholder)) {
            return Ok(());
        }
        if repeated && !has_new_id {
            self.verdict = Some(Finish::Malformed("the reply holds one call in two forms".into()));
        }
        let id = out.unique_id(&item.call_id);
        let new_id = (id != *item.call_id).then(|| ("call_id", encode(&id)));
        let replay = out.call(id, &item.name, &arguments);
        let valid = encode(replay.or(&arguments));
        let is_as_sent = replay.0.is_none()
            && arguments == sent
            && item.arguments.is_some_and(|it| it.get().starts_with('"'));
        let replay = (!is_as_sent).then_some(("arguments", valid));
        let changes: Vec<_> =
            new_id.iter().chain(&replay).map(|(key, json)| (*key, Some(&**json))).collect();
        if changes.is_empty() {
            self.kept.next(json);
        } else {
            self.kept
                .next("")
                .patched(json, &changes)
                .map_err(|error| Failure::garbled(&error, json))?;
        }
        Ok(())
    }
}
