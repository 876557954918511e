//! Cutting text to its head and tail.

use crate::{CallId, Content};

/// Where a model can read what was cut.
#[derive(Clone, Copy)]
pub struct Handle<'a> {
    /// The name of the tool that reads stored results.
    pub reader: &'a str,
    pub call: CallId,
}

/// Whether the text of `content` has at most `limit` characters.
pub fn fits(content: &[Content], limit: usize) -> bool {
    let texts = || content.iter().filter_map(Content::as_text);
    texts().map(str::len).sum::<usize>() <= limit
        || texts().map(|text| text.chars().count()).sum::<usize>() <= limit
}

/// At most `limit` characters, with a notice of what is missing. `omitted` counts characters that
/// were already dropped from the middle.
pub fn cut(text: &str, limit: usize, omitted: u64, handle: Option<Handle>) -> String {
    let length = text.chars().count();
    if length <= limit && omitted == 0 {
        return text.to_owned();
    }
    let total = length as u64 + omitted;
    let notice = |cut: u64, offset: usize| {
        let advice = match handle {
            Some(Handle { reader, call }) => format!(
                "To see them, use {reader} with call \"{call}\" and offset {offset}, or with a pattern."
            ),
            None => "Ask for less to see them.".into(),
        };
        format!("\n[{cut} of {total} characters cut here. {advice}]\n")
    };
    // The notice counts towards the limit, unless that would leave almost nothing else.
    let kept = limit.saturating_sub(notice(total, limit).len()).max(limit / 2).min(length);
    let head_length = kept - kept / 2;
    let head = text.char_indices().nth(head_length).map_or(text.len(), |(at, _)| at);
    let tail = text.char_indices().rev().take(kept / 2).last().map_or(text.len(), |(at, _)| at);
    [&text[..head], &notice(total - kept as u64, head_length), &text[tail..]].concat()
}
