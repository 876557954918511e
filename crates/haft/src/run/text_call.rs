//! Recognises a call that a model wrote as text, because its server did not.

use std::sync::LazyLock;

use aho_corasick::AhoCorasick;
use serde_json::Value;

use crate::{
    model::Offer,
    quirks::{CALL_MARKERS, SAMPLE, mentions},
    text::json,
};

/// How far after a marker the tool's name may stand, in bytes.
const NAME_WITHIN: usize = 120;
/// How many places are tried as the start of a call in JSON.
const MAX_STARTS: usize = 8;
const NAME_KEYS: [&str; 5] = ["name", "tool", "tool_name", "function", "action"];
const ARGUMENT_KEYS: [&str; 6] =
    ["arguments", "parameters", "args", "input", "tool_input", "action_input"];

/// Whether `text` is, or ends in, a call. Prose that only speaks of one does not count.
pub fn is_call(text: &str, tools: &Offer) -> bool {
    let end = text.trim_end().trim_end_matches("```").trim_end();
    let is_sample = || text.split_once("```").is_some_and(|(prose, _)| mentions(prose, SAMPLE));
    let is_unmarked_call = || ends_in_json(end, tools) || ends_in_code(end, tools);
    !tools.definitions().is_empty()
        && (has_marked_call(text, tools) || is_unmarked_call() && !is_sample())
}

fn has_marked_call(text: &str, tools: &Offer) -> bool {
    static MARKERS: LazyLock<Option<AhoCorasick>> =
        LazyLock::new(|| AhoCorasick::new(CALL_MARKERS).ok());
    if !text.contains(['<', '[', '`', '=']) {
        return false;
    }
    MARKERS.iter().flat_map(|markers| markers.find_iter(text)).any(|marker| {
        let rest = &text[marker.end()..];
        let near = &rest[..rest.floor_char_boundary(NAME_WITHIN)];
        let is_quoted = text[..marker.start()].ends_with('`');
        let begins_json = near.trim_start().trim_start_matches('[').starts_with("{\"");
        let is_prose = near.starts_with([' ', ',', '.']) && !near.contains(['{', '(', '<']);
        let mut words = near.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c));
        !is_quoted && !is_prose && (begins_json || words.any(|word| tools.has(word)))
    })
}

fn ends_in_json(text: &str, tools: &Offer) -> bool {
    if !text.ends_with(['}', ']']) || json::has_more_values_than(json::MAX_VALUES, text) {
        return false;
    }
    let last_line = text.rfind('\n').map_or(0, |at| at + 1);
    let starts = text.match_indices(['{', '[']).take(MAX_STARTS).map(|(at, _)| at);
    let mut values = starts.chain([last_line]).flat_map(|at| serde_json::from_str(&text[at..]));
    values.any(|value| is_json_call(&value, tools))
}

fn is_json_call(value: &Value, tools: &Offer) -> bool {
    let is_named = NAME_KEYS.iter().filter_map(|key| value[key].as_str()).any(|it| tools.has(it));
    let inner = [&value[0], &value["function"], &value["tool_calls"], &value["tool_call"]];
    // With a description, it is a definition that is being shown.
    (is_named
        && ARGUMENT_KEYS.iter().any(|key| value.get(key).is_some())
        && value.get("description").is_none())
        || inner.into_iter().any(|inner| !inner.is_null() && is_json_call(inner, tools))
}

/// As in `[stock(sku="K1")]` on a line of its own, or `<stock><sku>K1</sku></stock>`.
fn ends_in_code(text: &str, tools: &Offer) -> bool {
    if let Some((_, tag)) = text.strip_suffix('>').and_then(|rest| rest.rsplit_once("</")) {
        return tools.has(tag) && text.contains(&format!("<{tag}>"));
    }
    let line = text.lines().next_back().unwrap_or_default().trim();
    let listed = line.strip_prefix('[').and_then(|line| line.strip_suffix(']'));
    let call = listed.or((line.len() == text.trim().len()).then_some(line));
    let name = call.filter(|call| call.ends_with(')')).and_then(|call| call.split_once('('));
    name.is_some_and(|(name, _)| tools.has(name))
}
