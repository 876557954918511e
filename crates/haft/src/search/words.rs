//! Turns names, descriptions and questions into terms that can be compared.

use std::borrow::Cow;

use rust_stemmers::{Algorithm, Stemmer};

/// Sorted. They say nothing about which tool is meant.
const FILLERS: &[&str] = &[
    "a", "about", "also", "am", "an", "and", "any", "are", "as", "at", "be", "been", "but", "by",
    "can", "could", "d", "do", "does", "for", "from", "had", "has", "have", "he", "help", "her",
    "his", "how", "i", "if", "in", "into", "is", "it", "its", "just", "know", "like", "ll", "m",
    "me", "my", "need", "of", "on", "or", "our", "please", "re", "s", "she", "should", "so",
    "some", "t", "tell", "than", "thanks", "that", "the", "their", "them", "then", "there",
    "these", "they", "this", "to", "us", "ve", "want", "was", "we", "were", "what", "when",
    "where", "which", "who", "will", "with", "would", "you", "your",
];

/// The words of prose or of an identifier: `getHTTPStatus2` has `get`, `HTTP`, `Status` and `2`.
pub fn words(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        text = text.trim_start_matches(|c: char| !c.is_alphanumeric());
        let mut rest = text.char_indices().peekable();
        let (_, mut previous) = rest.next()?;
        let mut end = text.len();
        while let Some((at, c)) = rest.next() {
            let before_lower = rest.peek().is_some_and(|(_, next)| next.is_lowercase());
            if !c.is_alphanumeric()
                || c.is_numeric() != previous.is_numeric()
                || c.is_uppercase() && (previous.is_lowercase() || before_lower)
                || is_ideograph(c)
                || is_ideograph(previous)
            {
                end = at;
                break;
            }
            previous = c;
        }
        let word;
        (word, text) = text.split_at(end);
        Some(word)
    })
}

/// Chinese and Japanese have no spaces, so each character counts as a word.
fn is_ideograph(c: char) -> bool {
    matches!(c, '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}')
}

/// A word in lower case and without its English ending, or `None` for one such as "the".
pub fn stem(word: &str) -> Option<String> {
    let word = word.to_lowercase();
    FILLERS.binary_search(&word.as_str()).err()?;
    Some(match Stemmer::create(Algorithm::English).stem(&word) {
        Cow::Owned(stem) => stem,
        Cow::Borrowed(_) => word,
    })
}

/// Words that people and tool authors use for the same thing.
pub const SYNONYMS: &[&[&str]] = &[
    &["find", "search", "lookup", "query", "look"],
    &["get", "fetch", "retrieve", "read", "show", "view", "check"],
    &["list", "enumerate"],
    &["create", "add", "new", "make"],
    &["delete", "remove", "erase", "drop"],
    &["update", "edit", "modify", "change"],
    &["calculate", "compute"],
    &["run", "execute"],
    &["send", "post"],
    &["book", "reserve"],
    &["buy", "purchase", "order"],
    &["folder", "directory"],
    &["picture", "image", "photo"],
    &["movie", "film"],
    &["song", "music", "track"],
    &["repo", "repository"],
    &["mail", "email"],
    &["cost", "price"],
];

const DAYS_AND_MONTHS: &str = "monday tuesday wednesday thursday friday saturday sunday tomorrow \
    yesterday january february march april june july august september october november december";

/// A question that gives a date is likely for a tool that takes one.
pub(super) fn mentions_a_date(text: &str) -> bool {
    let named = |word: &str| DAYS_AND_MONTHS.split(' ').any(|name| name.eq_ignore_ascii_case(word));
    let in_digits = |piece: &str| {
        let lengths: Vec<_> = piece.split('-').map(str::len).collect();
        matches!(lengths[..], [4, 1..=2, 1..=2])
    };
    words(text).any(named) || text.split(|c: char| !c.is_ascii_digit() && c != '-').any(in_digits)
}
