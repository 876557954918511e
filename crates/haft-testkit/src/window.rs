//! A mock model with a context window and a prompt cache, which ties thinking to what it follows.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::{Arc, Mutex},
};

use serde_json::{Value, json};

use crate::{Answer, Received, Says, Server, Wire, list};

const BYTES_PER_TOKEN: u64 = 4;
const SUMMARY_REQUEST: &str = "Summarise it so far";

/// What such a model has seen.
#[derive(Clone, Debug, Default)]
pub struct Meter {
    pub requests: u32,
    /// Those that did not begin with all of the one before.
    pub changed_prefixes: u32,
    pub overflows: u32,
    pub summaries: u32,
    /// Tokens that were not in the cache.
    pub written: u64,
    /// The hash and the tokens so far, after each item of the latest request.
    latest: Vec<(u64, u64)>,
}

impl Wire {
    /// Like [`model`](Self::model), but it refuses more than `window` tokens, and thinking whose
    /// past has changed. It answers a request for a summary by itself.
    pub fn model_with_window(
        self,
        window: u64,
        say: impl Fn(&Received) -> Says + Send + Sync + 'static,
    ) -> (Server, Arc<Mutex<Meter>>) {
        let meter = Arc::new(Mutex::new(Meter::default()));
        let shared = meter.clone();
        let server = Server::forgetful(move |request| {
            let refuse = |message: String| Answer::new(400, json!({"error": {"message": message}}));
            let prefixes =
                match self.history(&request.body).and_then(|_| self.prefixes(&request.body)) {
                    Ok(prefixes) => prefixes,
                    Err(why) => return refuse(format!("damaged history: {why}")),
                };
            let (hash, tokens) = *prefixes.last().unwrap();
            let mut meter = shared.lock().unwrap();
            if tokens > window {
                meter.overflows += 1;
                return refuse(format!("prompt is too long: {tokens} tokens > {window} maximum"));
            }
            let kept =
                meter.latest.iter().zip(&prefixes).take_while(|(old, new)| old == new).count();
            let cached = prefixes[..kept].last().map_or(0, |(_, tokens)| *tokens);
            meter.requests += 1;
            meter.changed_prefixes += u32::from(kept < meter.latest.len());
            meter.written += tokens - cached;
            meter.latest = prefixes;
            let is_summary = request.text.contains(SUMMARY_REQUEST);
            meter.summaries += u32::from(is_summary);
            drop(meter);

            let says = if is_summary { Says::text("All is going well.") } else { say(request) };
            let is_stream = request.body["stream"] == true || request.target.contains("alt=sse");
            self.answer(&says.signed(&hash.to_string()).having_read(tokens, cached), is_stream)
        });
        (server, meter)
    }

    fn prefixes(self, body: &Value) -> Result<Vec<(u64, u64)>, String> {
        let start = json!([body["tools"], body["system"], body["systemInstruction"]]);
        let history =
            ["messages", "input", "contents"].into_iter().flat_map(|key| list(&body[key]));
        let mut hasher = DefaultHasher::new();
        let mut bytes = 0;
        let mut prefixes = Vec::new();
        for item in std::iter::once(&start).chain(history) {
            let block = &item["content"][0];
            let past = hasher.finish().to_string();
            if self == Self::Anthropic && block["type"] == "thinking" && block["signature"] != past
            {
                return Err("a thought follows another past than it did".into());
            }
            let text = item.to_string();
            text.hash(&mut hasher);
            bytes += text.len() as u64;
            prefixes.push((hasher.finish(), bytes / BYTES_PER_TOKEN));
        }
        Ok(prefixes)
    }
}
