//! Reads recorded replies in the plainest way, as a second opinion on Haft's decoders.

use std::{collections::BTreeMap, fs, path::PathBuf};

use serde_json::{Value, json};

use crate::{Wire, list, shared, text};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Verdict {
    #[default]
    Complete,
    Paused,
    CutOff,
    Refused,
    /// It asks for something that only a client with other kinds of tool could do.
    Unusable,
    Error,
}

/// One recorded reply, and what it means.
#[derive(Clone, Debug, Default)]
pub struct Recorded {
    pub status: u16,
    pub body: String,
    pub verdict: Verdict,
    pub text: String,
    pub calls: Vec<(String, Value)>,
    /// Signatures and reasoning that must be sent back.
    pub signatures: Vec<String>,
}

impl Wire {
    /// Every recorded conversation in this format.
    pub fn recordings(self) -> Vec<(PathBuf, Vec<Recorded>)> {
        let files = ["wire", "wire-extra"]
            .into_iter()
            .flat_map(|set| fs::read_dir(shared(set).join(self.folder())).unwrap());
        let read = |path: PathBuf| {
            let file: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
            (path, list(&file["exchanges"]).iter().map(|exchange| self.read(exchange)).collect())
        };
        files.map(|file| read(file.unwrap().path())).collect()
    }

    /// Every recorded request that got a 200: its file, the path that it went to, and its body.
    pub fn accepted_requests(self) -> Vec<(PathBuf, String, Value)> {
        let mut files: Vec<_> = fs::read_dir(shared("wire").join(self.folder()))
            .unwrap()
            .map(|file| file.unwrap().path())
            .collect();
        files.sort();
        let read = |path: PathBuf| {
            let file: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
            let accepted =
                list(&file["exchanges"]).iter().filter(|exchange| exchange["status"] == 200);
            accepted
                .map(|exchange| {
                    (path.clone(), text(&exchange["path"]), exchange["request"].clone())
                })
                .collect::<Vec<_>>()
        };
        files.into_iter().flat_map(read).collect()
    }

    fn folder(self) -> &'static str {
        ["anthropic", "openai-chat", "openai-responses", "gemini"][self as usize]
    }

    fn read(self, exchange: &Value) -> Recorded {
        let status = exchange["status"].as_u64().unwrap_or(200) as u16;
        let body = text(&exchange["response"]);
        let events =
            body.lines().filter_map(|line| serde_json::from_str(line.strip_prefix("data:")?).ok());
        let events: Vec<Value> =
            serde_json::from_str(&body).map_or_else(|_| events.collect(), |whole| vec![whole]);
        let mut recorded = Recorded { status, body: body.clone(), ..Recorded::default() };
        if status != 200 || events.iter().any(|event| !event["error"].is_null()) {
            recorded.verdict = Verdict::Error;
        } else {
            [anthropic, chat, responses, gemini][self as usize](&events, &mut recorded);
        }
        recorded.signatures.retain(|signature| !signature.is_empty());
        recorded
    }
}

impl Recorded {
    /// The text to give when a queued reply is polled, since no recording goes that far.
    pub const POLLED: &str = "Polled.";

    fn call(&mut self, name: &str, arguments: &str) {
        match serde_json::from_str(if ["", "null"].contains(&arguments) { "{}" } else { arguments })
        {
            Ok(arguments) => self.calls.push((name.into(), arguments)),
            Err(_) => self.verdict = Verdict::CutOff,
        }
    }

    fn ends(&mut self, reason: &Value) {
        self.verdict = match text(reason).as_str() {
            "pause_turn" => Verdict::Paused,
            "max_tokens" | "length" | "MAX_TOKENS" | "incomplete" => Verdict::CutOff,
            "refusal" | "content_filter" | "SAFETY" => Verdict::Refused,
            _ => self.verdict,
        }
    }
}

fn anthropic(events: &[Value], recorded: &mut Recorded) {
    let mut blocks: Vec<(Value, String)> = Vec::new();
    for event in events {
        let message = event.get("message").unwrap_or(event);
        let whole = list(&message["content"]).iter().chain(event.get("content_block"));
        for block in whole {
            recorded.text += &text(&block["text"]);
            recorded.signatures.extend([text(&block["signature"]), text(&block["data"])]);
            blocks.push((block.clone(), String::new()));
        }
        let delta = &event["delta"];
        recorded.text += &text(&delta["text"]);
        recorded.signatures.push(text(&delta["signature"]));
        if let Some((_, input)) = blocks.last_mut() {
            *input += &text(&delta["partial_json"]);
        }
        recorded.ends(delta.get("stop_reason").unwrap_or(&message["stop_reason"]));
    }
    for (block, streamed) in blocks.into_iter().filter(|(block, _)| block["type"] == "tool_use") {
        let arguments = if streamed.is_empty() { block["input"].to_string() } else { streamed };
        recorded.call(&text(&block["name"]), &arguments);
    }
}

fn chat(events: &[Value], recorded: &mut Recorded) {
    let mut calls = BTreeMap::<u64, (String, String)>::new();
    let mut reasoning = String::new();
    for choice in events.iter().map(|event| &event["choices"][0]) {
        let message =
            choice.get("delta").filter(|_| events.len() > 1).unwrap_or(&choice["message"]);
        recorded.text += &text(&message["content"]);
        recorded.text.extend(list(&message["content"]).iter().map(|part| text(&part["text"])));
        reasoning += &text(&message["reasoning_content"]);
        for (call, position) in list(&message["tool_calls"]).iter().zip(0..) {
            let index = call["index"]
                .as_u64()
                .filter(|_| choice.get("delta").is_some())
                .unwrap_or(position);
            let function = &call["function"];
            let (name, arguments) = calls.entry(index).or_default();
            *name += &text(&function["name"]);
            *arguments += &text(&function["arguments"]);
        }
        let details =
            list(&message["reasoning_details"]).iter().flat_map(|d| [&d["signature"], &d["data"]]);
        let extras = list(&message["tool_calls"])
            .iter()
            .chain([message])
            .map(|m| &m["extra_content"]["google"]["thought_signature"]);
        recorded.signatures.extend(details.chain(extras).map(text));
        recorded.ends(&choice["finish_reason"]);
        recorded.ends(&choice["native_finish_reason"]);
        if !text(&message["refusal"]).is_empty() {
            recorded.verdict = Verdict::Refused;
        }
    }
    if let Some((_, answer)) = recorded.text.split_once("</think>") {
        recorded.text = answer.into();
    }
    let only_thinking = !reasoning.is_empty() && recorded.text.is_empty() && calls.is_empty();
    if only_thinking && recorded.verdict == Verdict::Complete {
        recorded.verdict = Verdict::Unusable;
    }
    recorded.signatures.push(reasoning);
    for (name, arguments) in calls.values() {
        recorded.call(name, arguments);
    }
}

fn responses(events: &[Value], recorded: &mut Recorded) {
    let last = events.last().map(|event| event.get("response").unwrap_or(event)).unwrap();
    let done: Vec<_> = events
        .iter()
        .filter(|e| e["type"] == "response.output_item.done")
        .map(|e| e["item"].clone())
        .collect();
    for item in if done.is_empty() { list(&last["output"]) } else { &done } {
        recorded.signatures.push(text(&item["encrypted_content"]));
        match text(&item["type"]).as_str() {
            "function_call" => recorded.call(&text(&item["name"]), &text(&item["arguments"])),
            "message" => {
                recorded.text += if recorded.text.is_empty() { "" } else { "\n\n" };
                recorded.text.extend(list(&item["content"]).iter().map(|part| text(&part["text"])));
                recorded.ends(&item["content"][0]["type"]);
            }
            kind if kind == "custom_tool_call" || item["execution"] == "client" => {
                recorded.verdict = Verdict::Unusable
            }
            _ => {}
        }
    }
    recorded.ends(&last["status"]);
    if last["status"] == "queued" {
        recorded.text = Recorded::POLLED.into();
    }
}

fn gemini(events: &[Value], recorded: &mut Recorded) {
    for event in events {
        let candidate = &event["candidates"][0];
        for part in list(&candidate["content"]["parts"]) {
            let call = &part["functionCall"];
            recorded.text +=
                &if part["thought"] == true { String::new() } else { text(&part["text"]) };
            recorded.signatures.push(text(&part["thoughtSignature"]));
            if let Some(name) = call["name"].as_str() {
                recorded.calls.push((name.into(), call.get("args").cloned().unwrap_or(json!({}))));
            }
            for partial in list(&call["partialArgs"]) {
                let path = text(&partial["jsonPath"]).replace('[', ".").replace(']', "");
                let place = path
                    .split('.')
                    .skip(1)
                    .fold(&mut recorded.calls.last_mut().unwrap().1, step_into);
                *place = partial
                    .get("numberValue")
                    .cloned()
                    .unwrap_or_else(|| json!(text(place) + &text(&partial["stringValue"])));
            }
        }
        recorded.ends(&candidate["finishReason"]);
        if event["promptFeedback"].get("blockReason").is_some() {
            recorded.verdict = Verdict::Refused;
        }
    }
}

fn step_into<'a>(place: &'a mut Value, step: &str) -> &'a mut Value {
    let Ok(index) = step.parse::<usize>() else { return &mut place[step] };
    let mut items = list(place).to_vec();
    items.resize(items.len().max(index + 1), Value::Null);
    *place = items.into();
    &mut place[index]
}
