//! A call's arguments as they stream in.
//!
//! Gateways open with `{}`, repeat the whole at the end, or send all so far in each fragment. None
//! of that is one JSON value, so no other reading is tried for arguments that are.

use std::ops::Range;

use serde::de::IgnoredAny;
use serde_json::Value;

use crate::{ToolCall, text::json};

/// More values than this for one call are not repeats of it.
const MAX_VERSIONS: usize = 256;

#[derive(Default)]
pub struct Arguments {
    text: String,
    /// Where the latest value begins.
    start: usize,
    /// Each unfinished beginning that the next fragment said again.
    superseded: Vec<Range<usize>>,
    nesting: Nesting,
}

impl Arguments {
    pub fn push(&mut self, fragment: &str) {
        if self.nesting.depth == 0 {
            self.start = self.text.len();
        } else if fragment.starts_with(&self.text[self.start..]) {
            self.superseded.push(self.start..self.text.len());
            self.start = self.text.len();
            self.nesting = Nesting::default();
        }
        self.text.push_str(fragment);
        self.nesting.scan(fragment);
    }

    pub fn as_sent(&self) -> &str {
        &self.text
    }

    pub fn is_blank(&self) -> bool {
        self.text.trim_start().is_empty()
    }

    /// Whether an object has just closed.
    pub fn is_closed(&self) -> bool {
        self.nesting.closed > 0 && self.nesting.depth == 0
    }

    /// The different values that were sent, or else all the text as one.
    pub fn versions(&self) -> Vec<String> {
        let is_plain = self.is_closed() && self.nesting.closed == 1 && self.superseded.is_empty();
        let is_one_object = is_plain && self.text.starts_with('{') && self.text.ends_with('}');
        if is_one_object {
            return vec![self.text.clone()];
        }
        let versions = split(&self.text).or_else(|| split(&self.without_superseded()));
        versions.filter(|all| !all.is_empty()).unwrap_or_else(|| vec![self.text.clone()])
    }

    /// The one value that was meant, or else all the text.
    pub fn settle(&self) -> String {
        match <[_; 1]>::try_from(without_drafts(self.versions())) {
            Ok([only]) => only,
            Err(_) => self.text.clone(),
        }
    }

    fn without_superseded(&self) -> String {
        let mut kept = String::new();
        let mut from = 0;
        for range in &self.superseded {
            kept += &self.text[from..range.start];
            from = range.end;
        }
        kept + &self.text[from..]
    }
}

/// Leaves out each version that a later one only adds fields to, and a `{}` at the end.
pub fn without_drafts(mut versions: Vec<String>) -> Vec<String> {
    if versions.len() == 1 {
        return versions;
    }
    let values: Vec<_> = versions.iter().map(|version| value_of(version)).collect();
    let is_part = |part: &Value, whole: &Value| {
        let has = |(key, value)| whole.get(key) == Some(value);
        part != whole && part.as_object().is_some_and(|fields| fields.iter().all(has))
    };
    let mut is_draft = values.iter().enumerate().map(|(at, value)| {
        let is_empty = value.as_object().is_some_and(|fields| fields.is_empty());
        is_empty || values[at..].iter().any(|later| is_part(value, later))
    });
    versions.retain(|_| is_draft.next() == Some(false));
    versions
}

/// Arguments in a form that ignores spacing and double encoding.
pub fn value_of(arguments: &str) -> Value {
    match ToolCall::parse("", arguments) {
        ToolCall { malformed: None, arguments, .. } => arguments,
        _ => arguments.into(),
    }
}

/// The different values in a row of them.
fn split(text: &str) -> Option<Vec<String>> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let mut pieces = Vec::new();
    let mut start = 0;
    while let Some(value) = stream.next() {
        value.ok().filter(|_| pieces.len() < MAX_VERSIONS)?;
        pieces.push(text[start..stream.byte_offset()].to_owned());
        start = stream.byte_offset();
    }
    if pieces.len() > 1 {
        if json::has_more_values_than(json::MAX_VALUES, text) {
            return None;
        }
        let mut seen = foldhash::HashSet::default();
        pieces.retain(|piece| seen.insert(value_of(piece)));
    }
    Some(pieces)
}

/// Finds where a JSON object closes without parsing it, since no event marks the end of a call.
#[derive(Default)]
struct Nesting {
    depth: usize,
    /// How many objects have ended at the top level.
    closed: usize,
    in_string: bool,
    escaped: bool,
}

impl Nesting {
    fn scan(&mut self, text: &str) {
        for byte in text.bytes() {
            match byte {
                _ if self.escaped => self.escaped = false,
                b'\\' => self.escaped = true,
                b'"' => self.in_string = !self.in_string,
                b'{' if !self.in_string => self.depth += 1,
                b'}' if !self.in_string && self.depth > 0 => {
                    self.depth -= 1;
                    self.closed += usize::from(self.depth == 0);
                }
                _ => {}
            }
        }
    }
}
