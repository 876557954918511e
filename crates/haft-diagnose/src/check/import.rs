//! Reads a conversation of any dialect as Haft's own messages.

use std::sync::Arc;

use haft::{Content, Image, Message, Outcome, Pdf, Reply, ToolCall, ToolResult, Value};

use super::{Conversation, Kind, Part, Speaker, Transcript};
use crate::{list, spelled, text};

/// Where the dialects put an attachment's data: as base64, or as a `data:` URL.
const DATA_POINTERS: [&str; 7] = [
    "/source/data",
    "/inlineData/data",
    "/inline_data/data",
    "/image_url/url",
    "/image_url",
    "/file/file_data",
    "/file_data",
];
/// `%PDF-` in base64.
const PDF_START: &str = "JVBERi0";

impl Conversation {
    /// The messages, for [`Run::import`](haft::Run::import). The system prompt, thinking and the
    /// provider's own tools are left out. A call with no result gets an unknown outcome, and a
    /// result with no call is dropped; [`check`](Self::check) reports both.
    pub fn history(&self) -> Vec<Message> {
        let transcript = self.transcript();
        let mut history = Vec::new();
        let mut exchange = Exchange::default();
        for (speaker, positions) in &transcript.messages {
            if *speaker == Speaker::System {
                continue;
            }
            let mut prompt = Vec::new();
            for position in positions.clone() {
                let part = &transcript.parts[position];
                match (part.kind, speaker) {
                    (Kind::Call { id, name, arguments, .. }, _) => {
                        let mut call = match arguments {
                            Value::String(json) => ToolCall::parse(name, json),
                            value => ToolCall::new(name, value.clone()),
                        };
                        call.id = id.into();
                        exchange.reply.calls.push(call.into());
                        exchange.results.push(result_of(&transcript, position).into());
                    }
                    (Kind::Result { .. }, _) => history.extend(exchange.finish()),
                    (Kind::Text(words), Speaker::Model) => exchange.add_text(words),
                    (Kind::Text(words), _) => prompt.push(words.into()),
                    (Kind::Other, Speaker::User) => prompt.push(piece(part.json)),
                    // What the provider's own tool brought in may live on in the reply's words.
                    (Kind::Other, _) => exchange.reply.untrusted = true,
                    (Kind::Thinking { .. }, _) => {}
                }
            }
            if !prompt.is_empty() {
                history.extend(exchange.finish());
                history.push(Message::User(prompt.into()));
            }
        }
        history.extend(exchange.finish());
        history
    }
}

/// A reply that is being gathered. Some dialects spread one over several messages.
#[derive(Default)]
struct Exchange {
    reply: Reply,
    results: Vec<Arc<ToolResult>>,
}

impl Exchange {
    fn add_text(&mut self, words: &str) {
        if !self.reply.text.is_empty() {
            self.reply.text += "\n\n";
        }
        self.reply.text += words;
    }

    fn finish(&mut self) -> Option<Message> {
        if self.reply.is_empty() {
            return None;
        }
        let Self { reply, results } = std::mem::take(self);
        Some(Message::Model { reply: reply.into(), results })
    }
}

fn result_of(transcript: &Transcript, call: usize) -> ToolResult {
    let partner = transcript.partner(call).map(|position| transcript.parts[position]);
    let Some(Part { kind: Kind::Result { content, is_error, .. }, json, .. }) = partner else {
        return ToolResult::unknown("The imported history has no result for this call.");
    };
    let mut pieces: Vec<_> = match content {
        Value::Array(blocks) => blocks.iter().map(piece).collect(),
        // Gemini puts a text under a key of its own.
        Value::Object(fields) if fields.len() == 1 => {
            let key = spelled(content, &["output", "result", "error"]);
            vec![piece(key.map_or(content, |key| &content[key]))]
        }
        other => vec![piece(other)],
    };
    pieces.extend(list(&json["functionResponse"]["parts"]).iter().map(piece));
    ToolResult::with_content(if is_error { Outcome::Failed } else { Outcome::Succeeded }, pieces)
}

/// A block that is neither text nor an attachment with its data, such as a link, is kept as JSON.
fn piece(block: &Value) -> Content {
    let is_text_block = text(&block["type"]).ends_with("text");
    if let Some(words) = block.as_str().or(block["text"].as_str().filter(|_| is_text_block)) {
        return words.into();
    }
    let data = DATA_POINTERS.iter().find_map(|pointer| block.pointer(pointer)?.as_str());
    let is_inline = |data: &&str| !data.contains("://") && block["source"]["type"] != "text";
    let Some(data) = data.filter(is_inline) else { return block.to_string().into() };
    let base64 = data.split_once("base64,").map_or(data, |(_, data)| data).to_owned();
    if base64.starts_with(PDF_START) {
        let name = text(&block.get("file").unwrap_or(block)["filename"]).into();
        return Pdf { name, base64 }.into();
    }
    // The type is found from the bytes.
    Image { media_type: String::new(), base64 }.into()
}
