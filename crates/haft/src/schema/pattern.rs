//! Rewrites what JavaScript takes in a pattern, and the validator reads otherwise or not at all.

use std::{iter::Peekable, str::Chars};

use serde_json::Value;

use super::walk::Object;

const WORD: &str = "[A-Za-z0-9_]";
/// Letters that mean something after a backslash. `A`, `z` and `Z` do not in JavaScript, but
/// whoever writes them means an anchor.
const ESCAPES: &str = "bBcdDfknpPrsStuvwWxAzZ";

/// Rewrites the patterns of one schema, but not of those inside it.
pub fn rewrite_all(schema: &mut Object) {
    if let Some(Value::String(pattern)) = schema.get_mut("pattern") {
        *pattern = rewrite(pattern);
    }
    if let Some(Value::Object(fields)) = schema.get_mut("patternProperties") {
        let rewrite_key = |(pattern, field): (String, Value)| (rewrite(&pattern), field);
        *fields = std::mem::take(fields).into_iter().map(rewrite_key).collect();
    }
}

fn rewrite(pattern: &str) -> String {
    let mut out = String::new();
    let mut rest = pattern.char_indices();
    while let Some((at, c)) = rest.next() {
        match c {
            '\\' => match rest.next().map(|(_, escaped)| escaped) {
                Some('b') => out += &format!("(?:(?<={WORD})(?!{WORD})|(?<!{WORD})(?={WORD}))"),
                Some('B') => out += &format!("(?:(?<={WORD})(?={WORD})|(?<!{WORD})(?!{WORD}))"),
                Some('Z') => out.push('$'),
                Some(letter @ ('p' | 'P' | 'u' | 'x')) if rest.as_str().starts_with('{') => {
                    out.extend(['\\', letter]);
                    out.extend(rest.by_ref().map(|(_, c)| c).take_while(|c| *c != '}'));
                    out.push('}');
                }
                escaped => push_escape(escaped, &mut out),
            },
            '[' => {
                let length = class_length(rest.as_str());
                let inside = &rest.as_str()[..length];
                push_class(inside.chars().peekable(), &mut out);
                rest.by_ref().take(inside.chars().count()).count();
            }
            '{' if !begins_count(&pattern[at + 1..]) => out += r"\{",
            c => out.push(c),
        }
    }
    out
}

/// Any character that has no meaning after a backslash stands for itself.
fn push_escape(escaped: Option<char>, out: &mut String) {
    match escaped {
        Some(c) if ESCAPES.contains(c) || c.is_ascii_digit() || r"\^$.|?*+()[]{}-".contains(c) => {
            out.extend(['\\', c]);
        }
        Some(c @ ('&' | '~')) => out.extend(['\\', c]),
        Some(c) => out.push(c),
        None => out.push('\\'),
    }
}

/// Up to the bracket that ends it.
fn class_length(rest: &str) -> usize {
    let mut is_escaped = false;
    let is_end = |c| {
        let ends = c == ']' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        ends
    };
    rest.find(is_end).unwrap_or(rest.len())
}

/// A hyphen beside a class such as `\w` is no range.
fn push_class(mut inside: Peekable<Chars>, out: &mut String) {
    let is_class = |c: char| "dDsSwW".contains(c);
    let mut follows_class = false;
    out.push('[');
    while let Some(c) = inside.next() {
        let mut ahead = inside.clone();
        let precedes_class = ahead.next() == Some('\\') && ahead.next().is_some_and(is_class);
        let escaped = if c == '\\' { inside.next() } else { None };
        match c {
            '\\' => push_escape(escaped, out),
            '-' if follows_class || precedes_class => *out += r"\-",
            '[' => *out += r"\[",
            c => out.push(c),
        }
        follows_class = escaped.is_some_and(is_class);
    }
}

/// As in `2}`, `2,}` or `2,5}`.
fn begins_count(rest: &str) -> bool {
    let end = rest.trim_start_matches(|c: char| c.is_ascii_digit() || c == ',');
    let count = &rest[..rest.len() - end.len()];
    end.starts_with('}') && count.starts_with(char::is_numeric) && count.matches(',').count() < 2
}
