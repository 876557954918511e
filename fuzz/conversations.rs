//! Whatever is read as a conversation can be checked, and its repair is JSON.

#![no_main]

use haft_diagnose::{check::Conversation, locate};
use serde_json::value::RawValue;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(mut conversation) = Conversation::parse(text, None) else { return };
    let findings = conversation.check();
    locate(text, findings.iter().map(|finding| finding.pointer.as_str()));
    serde_json::from_str::<&RawValue>(&conversation.repair(text)).unwrap();
});
