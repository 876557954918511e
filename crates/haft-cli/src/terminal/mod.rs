//! Talking to a person. Results go to standard output, and all else to standard error.

mod approver;
mod findings;
mod input;
mod progress;

use std::{
    fmt::Arguments,
    io::{self, IsTerminal, Write},
};

use anstyle::{AnsiColor, Style};
pub use approver::{TerminalApprover, describe_pending};
pub use findings::Findings;
use haft::Value;
pub use haft::text::{glimpse, visible};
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
