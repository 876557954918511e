//! JSON that other programs wrote: what a parser would refuse in it, or change without a word.

use std::{borrow::Cow, ops::Range};

use super::shorten;

/// A parsed value takes some forty times the two bytes that it can be written in.
pub const MAX_VALUES: usize = 250_000;
/// Every number with this many digits survives a double.
const SAFE_DIGITS: usize = 15;
const REPLACEMENT: &str = r"\ufffd";

/// Why parsing would not give just what is written, at a cost in proportion to the text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Unfit {
    /// It has more values than are allowed.
    #[error("there are more than {0} values")]
    TooManyValues(usize),
    /// This number fits neither a 64-bit integer nor a double.
    #[error(
        "the number {0} cannot be passed on exactly; round it to 15 digits, or write it as a string"
    )]
    Inexact(String),
}

/// Checks a call's arguments before they are parsed, and counts their values.
pub fn check(json: &str) -> Result<usize, Unfit> {
    let mut values = 0;
    for (token, range) in starts(json) {
        values += 1;
        if values > MAX_VALUES {
            return Err(Unfit::TooManyValues(MAX_VALUES));
        }
        if token == Token::Word && range.len() > 3 && !is_exact(&json[range.clone()]) {
            return Err(Unfit::Inexact(shorten(&json[range], 60)));
        }
    }
    Ok(values)
}

/// Whether there are more than `limit` values. Keys count too.
pub fn has_more_values_than(limit: usize, json: &str) -> bool {
    json.len() > limit && starts(json).nth(limit).is_some()
}

/// How deep its values are nested.
pub fn depth(json: &str) -> usize {
    let mut depth = 0_usize;
    let mut deepest = 0;
    for (token, _) in tokens(json) {
        match token {
            Token::Opening => depth += 1,
            Token::Closing => depth = depth.saturating_sub(1),
            Token::String | Token::Word => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

/// Makes JSON of what Python's and JavaScript's writers give: half a surrogate pair becomes
/// U+FFFD, a control character is escaped, and `NaN` or a number out of range becomes a string.
pub fn mend(json: &str) -> String {
    let mut mended = String::with_capacity(json.len());
    let mut done = 0;
    for (token, range) in tokens(json) {
        let text = &json[range.clone()];
        mended += &json[done..range.start];
        match token {
            Token::String => {
                let text = replace_lone_surrogates(text);
                for piece in text.split_inclusive(|c| c < ' ') {
                    let (plain, control) =
                        piece.split_at(piece.trim_end_matches(|c| c < ' ').len());
                    mended += plain;
                    mended.extend(control.bytes().map(|byte| format!("\\u{byte:04x}")));
                }
            }
            Token::Word if is_out_of_range(text) => mended.extend(["\"", text, "\""]),
            Token::Word | Token::Opening | Token::Closing => mended += text,
        }
        done = range.end;
    }
    mended + &json[done..]
}

/// Replaces each escape that is half a surrogate pair with U+FFFD's, which is as long.
pub fn replace_lone_surrogates(json: &str) -> Cow<'_, str> {
    let mut replaced = Cow::from(json);
    for range in lone_surrogates(json) {
        replaced.to_mut().replace_range(range, REPLACEMENT);
    }
    replaced
}

/// Joins a surrogate pair that a stream has split between two events.
#[derive(Default)]
pub(crate) struct SplitSurrogate(String);

impl SplitSurrogate {
    pub fn join<'a>(&mut self, event: &'a str) -> Cow<'a, str> {
        let mut waiting = std::mem::take(&mut self.0);
        let mut joined = String::new();
        let mut done = 0;
        for range in lone_surrogates(event) {
            let before = &event[done..range.start];
            let half = &event[range.clone()];
            let is_first_half = unit_at(half, 0).is_some_and(is_high);
            joined += before;
            if is_first_half && event[range.end..].starts_with('"') {
                self.0 = half.to_owned();
            } else if !is_first_half && before.ends_with('"') && !waiting.is_empty() {
                joined.extend([&std::mem::take(&mut waiting), half]);
            } else {
                joined += REPLACEMENT;
            }
            done = range.end;
        }
        if done == 0 { event.into() } else { (joined + &event[done..]).into() }
    }
}

fn lone_surrogates(json: &str) -> impl Iterator<Item = Range<usize>> {
    let mut at = 0;
    std::iter::from_fn(move || {
        loop {
            let start = at + memchr::memchr(b'\\', json.as_bytes().get(at..)?)?;
            at = start + 2;
            let Some(unit @ 0xd800..=0xdfff) = unit_at(json, start) else { continue };
            at = start + REPLACEMENT.len();
            if !is_high(unit) || !matches!(unit_at(json, at), Some(0xdc00..=0xdfff)) {
                return Some(start..at);
            }
            at += REPLACEMENT.len();
        }
    })
}

fn unit_at(json: &str, at: usize) -> Option<u16> {
    u16::from_str_radix(json.get(at..at + REPLACEMENT.len())?.strip_prefix("\\u")?, 16).ok()
}

fn is_high(unit: u16) -> bool {
    unit < 0xdc00
}

#[derive(PartialEq)]
enum Token {
    /// Of an array or an object.
    Opening,
    Closing,
    String,
    /// A number, `true` and the like.
    Word,
}

/// The start of each value and key.
fn starts(json: &str) -> impl Iterator<Item = (Token, Range<usize>)> {
    tokens(json).filter(|(token, _)| *token != Token::Closing)
}

/// It takes any text.
fn tokens(json: &str) -> impl Iterator<Item = (Token, Range<usize>)> {
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
    let bytes = json.as_bytes();
    let mut at = 0;
    std::iter::from_fn(move || {
        let is_start = |byte: &u8| is_word(byte) || b"\"[]{}".contains(byte);
        let start = at + bytes[at..].iter().position(is_start)?;
        at = start + 1;
        let token = match bytes[start] {
            b'[' | b'{' => Token::Opening,
            b']' | b'}' => Token::Closing,
            b'"' => {
                at = end_of_string(bytes, at);
                Token::String
            }
            _ => {
                at += bytes[at..].iter().take_while(|byte| is_word(byte)).count();
                Token::Word
            }
        };
        Some((token, start..at))
    })
}

fn end_of_string(bytes: &[u8], mut at: usize) -> usize {
    while let Some(found) = bytes.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        if bytes[at + found] == b'"' {
            return at + found + 1;
        }
        at += found + 2;
    }
    bytes.len()
}

fn is_out_of_range(word: &str) -> bool {
    let is_integer = !word.contains(['.', 'e', 'E']);
    word.parse().is_ok_and(|number: f64| !number.is_finite()) || (is_integer && !is_exact(word))
}

/// A word that is no number is left for the parser to judge.
fn is_exact(word: &str) -> bool {
    let is_short = word.len() <= SAFE_DIGITS && !word.contains(['e', 'E']);
    if is_short || word.parse::<i64>().is_ok() || word.parse::<u64>().is_ok() {
        return true;
    }
    let Ok(number) = word.parse::<f64>() else { return true };
    word.contains(['.', 'e', 'E'])
        && significant_digits(word) == significant_digits(&format!("{number:e}"))
}

fn significant_digits(number: &str) -> String {
    let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
    mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
}
