//! Optional parts of a request that some servers refuse.
//!
//! There is no list of vendors or models. When a server refuses a request and its message names
//! such a part, the request is sent again another way. If that works, it is remembered.

use std::{
    ops::Range,
    sync::atomic::{AtomicU16, Ordering},
};

use crate::quirks::mentions;

#[derive(Clone, Copy, PartialEq)]
pub enum Workaround {
    NoForcedChoice,
    NoCacheMarkers,
    ExamplesInDescriptions,
    /// Whichever of `max_tokens` and `max_completion_tokens` is not usual at the address.
    OtherMaxTokens,
    /// Older models refuse the default budget.
    SmallBudget,
    NoInclude,
    SystemAsInstructions,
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
const ERROR_PATTERNS: [(Workaround, &[&str]); 13] = [
    (Workaround::NoCacheMarkers, &["cache_control"]),
    (Workaround::ExamplesInDescriptions, &["input_examples"]),
    (Workaround::OtherMaxTokens, &["max_completion_tokens"]),
    (Workaround::SmallBudget, &["max_tokens", "max tokens", "maximum tokens"]),
    (Workaround::NoInclude, &["include", "encrypted content is not supported"]),
    (Workaround::SystemAsInstructions, &["instructions", "system message"]),
    (Workaround::NoStreamOptions, &["stream_options"]),
    (Workaround::NoReasoning, &["reasoning_effort"]),
    (Workaround::PlaceholderReasoning, &["reasoning_content"]),
    (Workaround::PlaceholderSignature, &["thought_signature", "thought signature"]),
    (Workaround::ImagesApart, &["multimodal function"]),
    (Workaround::NoServerInvocations, &["includeserverside", "include_server_side"]),
    (Workaround::NoStrict, &["strict", "schema", "grammar"]),
];

/// The workarounds that a refusal points to.
pub fn suggested_by(message: &str) -> impl Iterator<Item = Workaround> {
    ERROR_PATTERNS
        .into_iter()
        .filter(|(_, clues)| mentions(message, clues))
        .map(|(workaround, _)| workaround)
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Workarounds(u16);

impl Workarounds {
    pub fn has(self, workaround: Workaround) -> bool {
        self.0 & (1 << workaround as u16) != 0
    }

    pub fn set(self, workaround: Workaround, on: bool) -> Self {
        let bit = 1 << workaround as u16;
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
    pub fn added_to(&self, chosen: Workarounds) -> Workarounds {
        Workarounds(chosen.0 | self.0.load(Ordering::Relaxed))
    }

    pub fn remember(&self, workarounds: Workarounds) {
        self.0.fetch_or(workarounds.0, Ordering::Relaxed);
    }
}

/// What one run's requests have had refused. Unlike a workaround, it says nothing of other runs.
#[derive(Clone, Default)]
pub struct Refused {
    /// Replies before this message are sent without their provider's own blocks.
    pub native_before: usize,
    /// The messages whose images are left out.
    pub images: Range<usize>,
    /// It counts as the server's way only once a request without it has worked.
    pub forced_choice: bool,
}
