//! Optional parts of a request that some servers refuse.
//!
//! There is no list of vendors or models. When a server refuses a request and its message names
//! such a part, the request is sent again another way. If that works, it is remembered.

use std::sync::atomic::{AtomicU16, Ordering};

#[derive(Clone, Copy, PartialEq)]
pub enum Concession {
    NoForcedChoice,
    NoCacheMarkers,
    ExamplesInDescriptions,
    OldMaxTokens,
    NoStreamOptions,
    /// Some models take tools on Chat Completions only with reasoning off.
    NoReasoning,
    /// Some servers want reasoning or a signature on every call, even another model's.
    PlaceholderReasoning,
    PlaceholderSignature,
    /// Images follow the results, not inside them.
    ImagesApart,
    NoServerInvocations,
    NoStrict,
}

/// Each with the words of a refusal that point to it, most specific first.
const CLUES: [(Concession, &[&str]); 10] = [
    (Concession::NoCacheMarkers, &["cache_control"]),
    (Concession::ExamplesInDescriptions, &["input_examples"]),
    (Concession::OldMaxTokens, &["max_completion_tokens"]),
    (Concession::NoStreamOptions, &["stream_options"]),
    (Concession::NoReasoning, &["reasoning_effort"]),
    (Concession::PlaceholderReasoning, &["reasoning_content"]),
    (Concession::PlaceholderSignature, &["thought_signature", "thought signature"]),
    (Concession::ImagesApart, &["multimodal function"]),
    (Concession::NoServerInvocations, &["includeserverside", "include_server_side"]),
    (Concession::NoStrict, &["strict", "schema", "grammar"]),
];
pub const FORCED_CHOICE_CLUES: &[&str] = &[
    "tool_choice",
    "tool choice",
    "toolchoice",
    "forced",
    "function calling mode",
    "functioncallingconfig",
];
pub const FORMAT_CLUES: &[&str] =
    &["format", "output_config", "schema", "structured output", "mime"];
/// The server no longer takes its own earlier blocks.
pub const STALE_BLOCK_CLUES: &[&str] = &["signature", "thinking", "encrypted", "reasoning"];

pub fn mentions(message: &str, clues: &[&str]) -> bool {
    let message = message.to_lowercase();
    clues.iter().any(|clue| message.contains(clue))
}

/// The concessions that a refusal points to.
pub fn suggested_by(message: &str) -> impl Iterator<Item = Concession> {
    CLUES
        .into_iter()
        .filter(|(_, clues)| mentions(message, clues))
        .map(|(concession, _)| concession)
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Concessions(u16);

impl Concessions {
    pub fn has(self, concession: Concession) -> bool {
        self.0 & (1 << concession as u16) != 0
    }

    pub fn set(self, concession: Concession, on: bool) -> Self {
        let bit = 1 << concession as u16;
        Self(if on { self.0 | bit } else { self.0 & !bit })
    }

    pub fn bits(self) -> u64 {
        self.0.into()
    }
}

/// What one server has turned out to need.
#[derive(Default)]
pub struct Learned(AtomicU16);

impl Learned {
    pub fn added_to(&self, chosen: Concessions) -> Concessions {
        Concessions(chosen.0 | self.0.load(Ordering::Relaxed))
    }

    pub fn remember(&self, concessions: Concessions) {
        self.0.fetch_or(concessions.0, Ordering::Relaxed);
    }
}
