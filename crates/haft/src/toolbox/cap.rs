//! The output cap.

use crate::Content;

/// Cuts the text of `content` to `limit` characters, keeping its head and tail and saying what
/// is missing. `omitted` counts characters that were already dropped from the middle. Says
/// whether all of it is there.
pub fn cap(content: &mut Vec<Content>, limit: usize, omitted: u64) -> bool {
    let texts = || content.iter().filter_map(Content::as_text);
    let fits = texts().map(str::len).sum::<usize>() <= limit
        || texts().map(|text| text.chars().count()).sum::<usize>() <= limit;
    if fits && omitted == 0 {
        return true;
    }
    let text = cut(&Content::join_text(content), limit, omitted);
    content.retain(|piece| piece.as_text().is_none());
    content.insert(0, Content::Text(text));
    false
}

fn cut(text: &str, limit: usize, omitted: u64) -> String {
    let length = text.chars().count();
    let total = length as u64 + omitted;
    let notice =
        |cut: u64| format!("\n[{cut} of {total} characters cut here. Ask for less to see them.]\n");
    // The notice counts towards the limit, unless that would leave almost nothing else.
    let kept = limit.saturating_sub(notice(total).len()).max(limit / 2).min(length);
    let head = text.char_indices().nth(kept - kept / 2).map_or(text.len(), |(at, _)| at);
    let tail = text.char_indices().rev().take(kept / 2).last().map_or(text.len(), |(at, _)| at);
    [&text[..head], &notice(total - kept as u64), &text[tail..]].concat()
}
