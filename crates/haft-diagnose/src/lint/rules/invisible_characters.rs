use haft::text::is_hidden;

use super::*;

pub const RULE: Rule = Rule {
    name: "invisible-characters",
    severity: Severity::Warning,
    what: "A name or description has characters that do not show, or that reorder text.",
    why: "A model reads text that a reviewer cannot see.",
    fix: "Remove the characters.",
    example: Some(r#"{"name": "add", "description": "Adds\u200b numbers."}"#),
    check,
};

fn check(subject: &Subject, report: &mut Report) {
    for (pointer, text) in subject.texts() {
        // A joiner belongs in emoji and in some scripts, but not beside plain letters.
        let stray_joiner = |(at, c): (usize, char)| {
            matches!(c, '\u{200c}' | '\u{200d}')
                && text[..at].chars().next_back().is_none_or(|before| before.is_ascii())
        };
        if let Some((_, c)) =
            text.char_indices().find(|&(at, c)| is_hidden(c) && c != '\r' || stray_joiner((at, c)))
        {
            report.at(
                &pointer,
                format!("this text has the invisible character U+{:04X}", u32::from(c)),
            );
        }
    }
}
