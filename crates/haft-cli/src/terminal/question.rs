//! A question about a call, as a person reads it.

use anstyle::{AnsiColor, Style};
use haft::{Caller, Pending, Preview};

use super::{BOLD, DIM, SUCCESS, WARNING, one_line_preview, visible};

const REMOVED: Style = AnsiColor::Red.on_default();

/// The whole call, with nothing cut and nothing hidden.
pub fn describe_pending(pending: &Pending, caller: &Caller) -> String {
    let line = |text: &str| one_line_preview(text, usize::MAX);
    let mut text = format!(
        "{WARNING}?{WARNING:#} {} {BOLD}{}{BOLD:#} needs approval: {}\n",
        pending.call,
        line(&pending.name),
        line(&pending.reason),
    );
    let facts = [
        ("caller", describe_caller(caller).unwrap_or_default()),
        ("prompt", pending.prompt.clone().unwrap_or_default()),
        ("purpose", haft::text::shorten(pending.purpose(), 200)),
    ];
    for (label, fact) in facts.iter().filter(|(_, fact)| !fact.is_empty()) {
        text += &format!("  {DIM}{label:8}{DIM:#} {}\n", line(fact));
    }
    for (name, value) in pending.readable_arguments() {
        text += &format!("  {BOLD}{}{BOLD:#} =", line(name));
        // With the bar, no line of a value can pose as another argument.
        text += &match visible(&value) {
            value if value.contains('\n') => format!("\n{}", barred(&value, |_| Style::new())),
            value => format!(" {value}\n"),
        };
    }
    text.extend(pending.preview.as_ref().map(describe_preview));
    text
}

/// Their id and roles, unless they have neither.
pub fn describe_caller(caller: &Caller) -> Option<String> {
    match (&caller.id, caller.roles.join(", ")) {
        (id, roles) if roles.is_empty() => id.clone(),
        (id, roles) => Some(format!("{} ({roles})", id.as_deref().unwrap_or("anonymous"))),
    }
}

fn describe_preview(preview: &Preview) -> String {
    barred(&visible(&preview.text), |line| match line.chars().next() {
        Some('+') if preview.is_diff => SUCCESS,
        Some('-') if preview.is_diff => REMOVED,
        Some('@') if preview.is_diff => DIM,
        _ => Style::new(),
    })
}

fn barred(text: &str, style_of: impl Fn(&str) -> Style) -> String {
    let barred = |line| {
        let style = style_of(line);
        format!("  {DIM}│{DIM:#} {style}{line}{style:#}\n")
    };
    text.lines().map(barred).collect()
}
