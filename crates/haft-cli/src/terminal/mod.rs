//! Talking to a person. Results go to standard output, and all else to standard error.

mod approver;
mod input;
mod progress;

use std::{
    borrow::Cow,
    fmt::{Arguments, Write as _},
    io::{self, IsTerminal, Write},
};

use anstyle::{AnsiColor, Style};
pub use approver::{TerminalApprover, describe_pending};
use haft::Value;
pub use input::read_line;
pub use progress::Progress;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const ERROR: Style = AnsiColor::Red.on_default().bold();
pub const SUCCESS: Style = AnsiColor::Green.on_default();
pub const WARNING: Style = AnsiColor::Yellow.on_default().bold();

/// Writes to standard error. Whatever came from outside must have gone through [`visible`].
pub fn progress(text: Arguments) {
    let _ = anstream::stderr().write_all(text.to_string().as_bytes());
}

pub fn note(text: Arguments) {
    progress(format_args!("{WARNING}note:{WARNING:#} {}\n", visible(&text.to_string())));
}

/// Writes styled text to standard output.
pub fn print(text: &str) -> io::Result<()> {
    write_out(anstream::stdout(), text)
}

/// Prints what a model or tool wrote: exactly into a pipe, and harmlessly onto a terminal.
pub fn print_data(text: &str) -> io::Result<()> {
    let text = if io::stdout().is_terminal() { visible(text) } else { text.into() };
    write_out(io::stdout(), &format!("{text}\n"))
}

/// Prints JSON: on one line into a pipe, and indented onto a terminal.
pub fn print_json(value: &Value) -> io::Result<()> {
    let json = if io::stdout().is_terminal() { format!("{value:#}") } else { value.to_string() };
    write_out(io::stdout(), &format!("{}\n", visible(&json)))
}

/// A reader that has seen enough, such as `head`, is no error.
fn write_out(mut out: impl Write, text: &str) -> io::Result<()> {
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}

/// Spells out the characters that could command a terminal, reorder text or hide in it. They
/// are written as JSON writes them, so JSON stays the same JSON.
pub fn visible(text: &str) -> Cow<'_, str> {
    let hides = |c: char| {
        c.is_control() && !matches!(c, '\n' | '\t')
            || matches!(
                c,
                '\u{ad}' | '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'
                    ..='\u{202e}'
            )
            || matches!(c, '\u{2060}'..='\u{2069}' | '\u{feff}' | '\u{e0000}'..='\u{e01ef}')
    };
    if !text.contains(hides) {
        return text.into();
    }
    let mut shown = String::new();
    for c in text.replace("\r\n", "\n").chars() {
        if hides(c) {
            c.encode_utf16(&mut [0; 2]).iter().for_each(|unit| _ = write!(shown, "\\u{unit:04x}"));
        } else {
            shown.push(c);
        }
    }
    shown.into()
}

/// The start of a text, on one line.
pub fn glimpse(text: &str, characters: usize) -> String {
    let start = haft::text::shorten(text.trim(), characters);
    visible(&start.split_whitespace().collect::<Vec<_>>().join(" ")).into_owned()
}
