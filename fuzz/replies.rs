//! Any bytes are a reply or an error, wherever they are split, and what is kept can be sent back.

#![no_main]

use std::sync::LazyLock;

use haft::{Message, Outcome, Provider, ToolResult, provider::Api};
use serde_json::value::RawValue;

static PROVIDERS: LazyLock<[Provider; 4]> = LazyLock::new(|| {
    [Api::Anthropic, Api::OpenAi, Api::OpenAiChat, Api::Gemini].map(|api| api.offline().unwrap())
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for provider in &*PROVIDERS {
        let whole = provider.read_reply([bytes]);
        let split = provider.read_reply(bytes.chunks(bytes.len() % 13 + 1));
        assert_eq!(whole.is_ok(), split.is_ok());
        let Ok((whole, split)) = whole.and_then(|whole| Ok((whole.reply, split?.reply))) else {
            continue;
        };
        assert_eq!((&whole.text, whole.calls.len()), (&split.text, split.calls.len()));

        let results = vec![ToolResult::new(Outcome::Succeeded, "ok").into(); whole.calls.len()];
        let history = [Message::Model { reply: whole.into(), results }];
        let body = provider.request_body(None, &[], &history).unwrap();
        serde_json::from_str::<&RawValue>(&body).unwrap();
    }
});
