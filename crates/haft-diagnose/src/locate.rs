//! Finds the text that JSON pointers lead to.

use std::{borrow::Cow, ops::Range};

use foldhash::HashMap;
use serde_json::value::RawValue;

/// The bytes of `json` that each pointer leads to or, where it leads to nothing, those of the
/// nearest value around that place.
pub fn locate<'a>(json: &str, pointers: impl IntoIterator<Item = &'a str>) -> Vec<Range<usize>> {
    let wanted: Vec<_> = pointers.into_iter().enumerate().collect();
    let mut spans = vec![0..0; wanted.len()];
    descend(json, json.trim(), wanted, &mut spans);
    spans
}

/// Where a part of `whole` lies in it.
pub(crate) fn span_of(part: &str, whole: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}

/// Reads each value once, however many pointers pass through it.
fn descend(whole: &str, value: &str, wanted: Vec<(usize, &str)>, spans: &mut [Range<usize>]) {
    let mut by_key: HashMap<&str, Vec<_>> = HashMap::default();
    for (index, pointer) in wanted {
        spans[index] = span_of(value, whole);
        if let Some(rest) = pointer.strip_prefix('/') {
            let (key, rest) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
            by_key.entry(key).or_default().push((index, rest));
        }
    }
    if by_key.is_empty() {
        return;
    }
    let items: Vec<&RawValue> = serde_json::from_str(value).unwrap_or_default();
    let fields: HashMap<Cow<str>, &RawValue> = serde_json::from_str(value).unwrap_or_default();
    for (key, wanted) in by_key {
        let field = || fields.get(&*key.replace("~1", "/").replace("~0", "~"));
        if let Some(inner) =
            key.parse().ok().and_then(|index: usize| items.get(index)).or_else(field)
        {
            descend(whole, inner.get(), wanted, spans);
        }
    }
}
