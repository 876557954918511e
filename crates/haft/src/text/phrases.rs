//! Comparing a value with the text that it may have come from.

use memchr::memmem;

/// These end a word wherever they stand.
const SEPARATORS: &str = "\"`<>()[]{};|“”«»—";
/// These may cling to the start of a word, and to its end.
const OPENERS: &str = "'‘*$€£¥#";
const CLOSERS: &str = "'’*.,:!?…%";
const SCHEMES: [&str; 2] = ["https://", "http://"];

/// Lower case, but only for a letter that is that letter's own capital. The Kelvin sign would
/// otherwise become `k`, and a lookalike address the real one.
pub fn fold_case(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let fold = |letter: char| match letter.to_lowercase().next() {
        Some(lower) if lower.to_uppercase().eq([letter]) => lower,
        _ => letter,
    };
    text.chars().map(fold).collect()
}

/// The form in which two values are the same: without letter case or a link's scheme.
pub fn comparable(value: &str) -> String {
    let value = fold_case(value);
    match SCHEMES.iter().find_map(|scheme| value.strip_prefix(scheme)) {
        Some(link) => link.strip_suffix('/').unwrap_or(link).to_owned(),
        None => value,
    }
}

/// How else a sum may be written. Without a currency sign a comma may be a decimal mark.
pub fn spellings_of_amount(number: &str) -> Vec<String> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let mut grouped = whole.to_owned();
    for at in (1..whole.len()).rev().skip(2).step_by(3) {
        grouped.insert(at, ',');
    }
    let mut spellings = vec![format!("{whole}.{fraction:0<2}")];
    for sign in ['$', '£'] {
        spellings.push(format!("{sign}{grouped}.{fraction:0<2}"));
        spellings.extend(fraction.is_empty().then(|| format!("{sign}{grouped}")));
    }
    spellings
}

/// Whether a [`comparable`] value is a whole word or phrase of a text in [folded](fold_case) case.
pub fn has_phrase(text: &str, phrase: &str) -> bool {
    if !phrase.contains(char::is_alphanumeric) {
        return false;
    }
    let finder = memmem::Finder::new(phrase);
    let mut from = 0;
    while let Some(offset) = finder.find(&text.as_bytes()[from..]) {
        let start = from + offset;
        if begins_word(&text[..start], phrase) && ends_word(&text[start + phrase.len()..], phrase) {
            return true;
        }
        from = start + 1;
    }
    false
}

fn begins_word(before: &str, phrase: &str) -> bool {
    let before = SCHEMES.iter().find_map(|scheme| before.strip_suffix(scheme)).unwrap_or(before);
    let mut earlier = before.trim_end_matches(|c| OPENERS.contains(c)).chars().rev();
    let follows_a_label = before.ends_with(':') && phrase.contains('@');
    follows_a_label || is_boundary(earlier.next(), phrase.chars().next(), earlier.next())
}

fn ends_word(after: &str, phrase: &str) -> bool {
    let last = phrase.chars().next_back();
    let is_end = |rest: &str| {
        let mut later = rest.chars();
        is_boundary(later.next(), last, later.next())
    };
    let bare = ["/", "'s", "’s"].iter().find_map(|end| after.strip_prefix(end)).unwrap_or(after);
    is_end(after) || is_end(bare.trim_start_matches(|c| CLOSERS.contains(c)))
}

/// Whether `next` parts a word that has `inside` at its edge from whatever is `beyond`.
fn is_boundary(next: Option<char>, inside: Option<char>, beyond: Option<char>) -> bool {
    let is_digit = |c: Option<char>| c.is_some_and(|c| c.is_ascii_digit());
    match next {
        None => true,
        Some(',') => !(is_digit(inside) && is_digit(beyond)),
        // Chinese and Japanese put no space around an address.
        Some('\u{3000}'..='\u{9fff}' | '，' | '：' | '！' | '？' | '（' | '）') => {
            inside.is_some_and(|c| c.is_ascii())
        }
        Some(next) => is_separator(next),
    }
}

pub fn is_separator(character: char) -> bool {
    character.is_whitespace() || SEPARATORS.contains(character)
}

/// A word without the punctuation that clings to it.
pub fn trim_punctuation(word: &str) -> &str {
    word.trim_start_matches(|c| OPENERS.contains(c)).trim_end_matches(|c| CLOSERS.contains(c))
}
