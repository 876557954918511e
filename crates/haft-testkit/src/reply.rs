//! Writes a model's reply in each wire format.

use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::{Value, json};

use crate::{Answer, Received, Server, Wire};

/// What a mock model says.
#[derive(Clone, Debug, Default)]
pub struct Says {
    text: String,
    /// Names, and arguments as text.
    calls: Vec<(String, String)>,
    signature: Option<String>,
    cut_off: bool,
    id: Option<String>,
    /// All input tokens, and those of them that were cached.
    read: Option<(u64, u64)>,
}

impl Says {
    pub fn text(text: impl ToString) -> Self {
        Self { text: text.to_string(), ..Self::default() }
    }

    pub fn call(name: &str, arguments: impl ToString) -> Self {
        Self::default().and(name, arguments)
    }

    pub fn and(mut self, name: &str, arguments: impl ToString) -> Self {
        self.calls.push((name.into(), arguments.to_string()));
        self
    }

    /// Adds thinking that must be sent back.
    pub fn signed(self, signature: &str) -> Self {
        Self { signature: Some(signature.into()), ..self }
    }

    /// Gives the reply an id, and its calls ids that follow from it.
    pub fn with_id(self, id: &str) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    /// Reports this many input tokens. Where the API counts that, the rest are written to the cache.
    pub fn having_read(self, tokens: u64, cached: u64) -> Self {
        Self { read: Some((tokens, cached)), ..self }
    }

    fn read(&self) -> (u64, u64) {
        self.read.unwrap_or((10, 4))
    }

    /// Ends at the token limit.
    pub fn cut_off(self) -> Self {
        Self { cut_off: true, ..self }
    }

    /// Each call with an id that no other has.
    fn calls(&self) -> impl Iterator<Item = (String, &str, &str)> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let id = |index| match &self.id {
            Some(id) => format!("call_{id}_{index}"),
            None => format!("call_{}", NEXT.fetch_add(1, Ordering::Relaxed)),
        };
        let calls = self.calls.iter().enumerate();
        calls.map(move |(index, (name, arguments))| (id(index), name.as_str(), arguments.as_str()))
    }

    fn reason<'a>(&self, [answer, calls, cut_off]: [&'a str; 3]) -> &'a str {
        if self.cut_off {
            cut_off
        } else if self.calls.is_empty() {
            answer
        } else {
            calls
        }
    }
}

impl Wire {
    /// A model that refuses a damaged history as its vendor would, and otherwise asks `say`.
    pub fn model(self, say: impl Fn(&Received) -> Says + Send + Sync + 'static) -> Server {
        Server::new(move |request| match self.history(&request.body) {
            Ok(_) => self.answer(
                &say(request),
                request.body["stream"] == true || request.target.contains("alt=sse"),
            ),
            Err(why) => {
                Answer::new(400, json!({"error": {"message": format!("damaged history: {why}")}}))
            }
        })
    }

    /// A model that says these things in order.
    pub fn script(self, replies: impl IntoIterator<Item = Says>) -> Server {
        let replies = std::sync::Mutex::new(replies.into_iter().collect::<Vec<_>>().into_iter());
        self.model(move |_| {
            replies.lock().unwrap().next().unwrap_or_else(|| Says::text("The script is over."))
        })
    }

    /// What a server that holds the history adds to it for a reply.
    pub fn as_history(self, says: &Says) -> Vec<Value> {
        match self {
            Self::Anthropic => {
                vec![json!({"role": "assistant", "content": anthropic(says).0["content"]})]
            }
            _ => crate::list(&responses(says).0["output"]).to_vec(),
        }
    }

    pub fn answer(self, says: &Says, stream: bool) -> Answer {
        let (document, events) = match self {
            Self::Anthropic => anthropic(says),
            Self::Chat => chat(says),
            Self::Responses => responses(says),
            Self::Gemini => gemini(says),
        };
        let done = (self == Self::Chat).then(|| "[DONE]".to_owned());
        if stream {
            Answer::events(events.iter().map(Value::to_string).chain(done))
        } else {
            Answer::new(200, document)
        }
    }
}

fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2)).into()
}

fn parsed(arguments: &str) -> Value {
    serde_json::from_str(arguments).unwrap_or_else(|_| json!({}))
}

fn anthropic(says: &Says) -> (Value, Vec<Value>) {
    // Each block whole, as it starts, and its deltas.
    let mut blocks = Vec::new();
    if let Some(signature) = &says.signature {
        let block =
            |signature: &str| json!({"type": "thinking", "thinking": "", "signature": signature});
        blocks.push((
            block(signature),
            block(""),
            vec![json!({"type": "signature_delta", "signature": signature})],
        ));
    }
    if !says.text.is_empty() {
        let deltas = halves(&says.text).map(|text| json!({"type": "text_delta", "text": text}));
        blocks.push((
            json!({"type": "text", "text": says.text}),
            json!({"type": "text", "text": ""}),
            deltas.into(),
        ));
    }
    for (id, name, arguments) in says.calls() {
        let block =
            |input: Value| json!({"type": "tool_use", "id": id, "name": name, "input": input});
        let deltas =
            halves(arguments).map(|json| json!({"type": "input_json_delta", "partial_json": json}));
        blocks.push((block(parsed(arguments)), block(json!({})), deltas.into()));
    }
    let reason = says.reason(["end_turn", "tool_use", "max_tokens"]);
    let (tokens, cached) = says.read();
    let written = if says.read.is_some() { tokens - cached } else { 0 };
    let usage = json!({"input_tokens": tokens - cached - written, "cache_read_input_tokens": cached, "cache_creation_input_tokens": written, "output_tokens": 5});
    let mut events = vec![
        json!({"type": "message_start", "message": {"id": says.id, "content": [], "usage": usage}}),
    ];
    for (index, (_, start, deltas)) in blocks.iter().enumerate() {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": start}));
        events.extend(
            deltas.iter().map(
                |delta| json!({"type": "content_block_delta", "index": index, "delta": delta}),
            ),
        );
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    events.push(json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 5}}));
    events.push(json!({"type": "message_stop"}));
    let content: Value = blocks.into_iter().map(|(whole, ..)| whole).collect();
    (
        json!({"id": says.id, "type": "message", "content": content, "stop_reason": reason, "usage": usage}),
        events,
    )
}

fn chat(says: &Says) -> (Value, Vec<Value>) {
    let mut calls = Vec::new();
    let mut deltas = vec![json!({"reasoning_content": says.signature})];
    deltas.extend(halves(&says.text).map(|text| json!({"content": text})));
    for (index, (id, name, arguments)) in says.calls().enumerate() {
        calls.push(json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}));
        let [head, tail] = halves(arguments);
        deltas.push(json!({"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": head}}]}));
        deltas.push(json!({"tool_calls": [{"index": index, "function": {"arguments": tail}}]}));
    }
    let reason = says.reason(["stop", "tool_calls", "length"]);
    let usage = json!({"prompt_tokens": says.read().0, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": says.read().1}});
    let mut events: Vec<_> =
        deltas.iter().map(|delta| json!({"choices": [{"delta": delta}]})).collect();
    events.push(json!({"choices": [{"delta": {}, "finish_reason": reason}], "usage": usage}));
    let message =
        json!({"content": says.text, "reasoning_content": says.signature, "tool_calls": calls});
    (json!({"choices": [{"message": message, "finish_reason": reason}], "usage": usage}), events)
}

fn responses(says: &Says) -> (Value, Vec<Value>) {
    let mut items = Vec::new();
    let mut events = Vec::new();
    let mut add = |item: Value, deltas: &[&str]| {
        events.extend(
            deltas.iter().map(|text| json!({"type": "response.output_text.delta", "delta": text})),
        );
        events.push(json!({"type": "response.output_item.done", "item": item}));
        items.push(item);
    };
    if let Some(signature) = &says.signature {
        add(
            json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": signature}),
            &[],
        );
    }
    if !says.text.is_empty() {
        let content = json!([{"type": "output_text", "text": says.text}]);
        add(
            json!({"type": "message", "role": "assistant", "content": content}),
            &halves(&says.text),
        );
    }
    for (id, name, arguments) in says.calls() {
        add(
            json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments}),
            &[],
        );
    }
    let status = says.reason(["completed", "completed", "incomplete"]);
    let usage = json!({"input_tokens": says.read().0, "output_tokens": 5, "input_tokens_details": {"cached_tokens": says.read().1}});
    let details = says.cut_off.then(|| json!({"reason": "max_output_tokens"}));
    let response = json!({"id": says.id, "status": status, "incomplete_details": details, "output": items, "usage": usage});
    events.push(json!({"type": format!("response.{status}"), "response": response}));
    (response, events)
}

fn gemini(says: &Says) -> (Value, Vec<Value>) {
    let mut calls: Vec<_> = says.calls().map(|(_, name, arguments)| json!({"functionCall": {"name": name, "args": parsed(arguments)}})).collect();
    if let (Some(first), Some(signature)) = (calls.first_mut(), &says.signature) {
        first["thoughtSignature"] = json!(signature);
    }
    let parts = |texts: &[&str]| {
        let texts = texts.iter().filter(|text| !text.is_empty()).map(|text| json!({"text": text}));
        texts.chain(calls.clone()).collect::<Vec<_>>()
    };
    let usage = json!({"promptTokenCount": says.read().0, "cachedContentTokenCount": says.read().1, "candidatesTokenCount": 3, "thoughtsTokenCount": 2});
    let reason = says.reason(["STOP", "STOP", "MAX_TOKENS"]);
    let last = |parts: Vec<Value>| json!({"candidates": [{"content": {"parts": parts}, "finishReason": reason}], "usageMetadata": usage});
    let chunks = parts(&halves(&says.text))
        .into_iter()
        .map(|part| json!({"candidates": [{"content": {"parts": [part]}}]}));
    (last(parts(&[&says.text])), chunks.chain([last(vec![json!({"text": ""})])]).collect())
}
