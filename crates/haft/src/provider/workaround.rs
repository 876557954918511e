//! Optional parts of a request that some servers refuse.
//!
//! There is no list of vendors or models. When a server refuses a request and its message names
//! such a part, the request is sent again another way. If that works, it is remembered.

use std::{
    ops::Range,
    sync::atomic::{AtomicU16, Ordering},
};

use serde::{Deserialize, Serialize};

use crate::quirks::mentions;

bitflags::bitflags! {
    /// Runs store these by name.
    #[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
    #[serde(transparent)]
    pub struct Workarounds: u16 {
        const NO_FORCED_CHOICE = 1 << 0;
        const NO_CACHE_MARKERS = 1 << 1;
        const EXAMPLES_IN_DESCRIPTIONS = 1 << 2;
        /// Whichever of `max_tokens` and `max_completion_tokens` is not usual at the address.
        const OTHER_MAX_TOKENS = 1 << 3;
        /// Older models refuse the default budget.
        const SMALL_BUDGET = 1 << 4;
        const NO_INCLUDE = 1 << 5;
        const SYSTEM_AS_INSTRUCTIONS = 1 << 6;
        const NO_STREAM_OPTIONS = 1 << 7;
        /// Some models take tools on Chat Completions only with reasoning off.
        const NO_REASONING = 1 << 8;
        /// Some servers want reasoning or a signature on every call, even another model's.
        const PLACEHOLDER_REASONING = 1 << 9;
        const PLACEHOLDER_SIGNATURE = 1 << 10;
        /// Attachments follow the results, not inside them.
        const ATTACHMENTS_APART = 1 << 11;
        const NO_SERVER_INVOCATIONS = 1 << 12;
        const NO_STRICT = 1 << 13;
        const NO_SERVER_HISTORY = 1 << 14;
    }
}

/// Each with the words of a refusal that point to it, most specific first.
const ERROR_PATTERNS: [(Workarounds, &[&str]); 14] = [
    (Workarounds::NO_SERVER_HISTORY, &["thread", "store", "retention"]),
    (Workarounds::NO_CACHE_MARKERS, &["cache_control"]),
    (Workarounds::EXAMPLES_IN_DESCRIPTIONS, &["input_examples"]),
    (Workarounds::OTHER_MAX_TOKENS, &["max_completion_tokens"]),
    (Workarounds::SMALL_BUDGET, &["max_tokens", "max tokens", "maximum tokens"]),
    (Workarounds::NO_INCLUDE, &["include", "encrypted content is not supported"]),
    (Workarounds::SYSTEM_AS_INSTRUCTIONS, &["instructions", "system message"]),
    (Workarounds::NO_STREAM_OPTIONS, &["stream_options"]),
    (Workarounds::NO_REASONING, &["reasoning_effort"]),
    (Workarounds::PLACEHOLDER_REASONING, &["reasoning_content"]),
    (Workarounds::PLACEHOLDER_SIGNATURE, &["thought_signature", "thought signature"]),
    (Workarounds::ATTACHMENTS_APART, &["multimodal function"]),
    (Workarounds::NO_SERVER_INVOCATIONS, &["includeserverside", "include_server_side"]),
    (Workarounds::NO_STRICT, &["strict", "schema", "grammar"]),
];

/// The workarounds that a refusal points to.
pub fn suggested_by(message: &str) -> impl Iterator<Item = Workarounds> {
    ERROR_PATTERNS
        .into_iter()
        .filter(|(_, patterns)| mentions(message, patterns))
        .map(|(workaround, _)| workaround)
}

/// What one server has turned out to need.
#[derive(Default)]
pub struct Learned(AtomicU16);

impl Learned {
    pub fn added_to(&self, chosen: Workarounds) -> Workarounds {
        chosen | Workarounds::from_bits_retain(self.0.load(Ordering::Relaxed))
    }

    pub fn remember(&self, workarounds: Workarounds) {
        self.0.fetch_or(workarounds.bits(), Ordering::Relaxed);
    }
}

/// How a request departs from the usual, because the server refused that.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Encoding {
    pub workarounds: Workarounds,
    /// Replies before this message are sent without their provider's own blocks. Unlike a
    /// workaround, this and what follows say nothing of other runs.
    pub strip_native_before: usize,
    /// The messages whose images and PDFs are left out.
    pub strip_attachments: Range<usize>,
    /// The field, and its value, that asks for the rest of a reply.
    pub continuation: Option<(String, String)>,
    /// The server holds the history up to this reply.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous: Option<super::thread::Previous>,
}
