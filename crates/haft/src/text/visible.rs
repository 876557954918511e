//! Showing a person all that a text holds.

use std::{borrow::Cow, fmt::Write};

/// Whether a character could command a terminal, reorder text or hide in it.
pub fn is_hidden(c: char) -> bool {
    c.is_control() && !matches!(c, '\n' | '\t')
        || matches!(c, '\u{ad}' | '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{feff}')
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{e0000}'..='\u{e01ef}')
}

/// Spells out the characters that [hide](is_hidden). They are written as JSON writes them, so
/// JSON stays the same JSON.
pub fn visible(text: &str) -> Cow<'_, str> {
    // Without an early exit, the compiler checks many bytes at once.
    let is_plain =
        text.bytes().fold(true, |plain, byte| plain & matches!(byte, b' '..=b'~' | b'\n'));
    if is_plain || !text.contains(is_hidden) {
        return text.into();
    }
    let mut shown = String::new();
    for c in text.replace("\r\n", "\n").chars() {
        if is_hidden(c) {
            for unit in c.encode_utf16(&mut [0; 2]) {
                let _ = write!(shown, "\\u{unit:04x}");
            }
        } else {
            shown.push(c);
        }
    }
    shown.into()
}
