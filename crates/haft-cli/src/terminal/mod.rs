//! Talking to a person. Results go to standard output, and all else to standard error.

mod approver;
mod findings;
mod input;
mod progress;
mod question;

use std::{
    borrow::Cow,
    fmt::Arguments,
    io::{self, IsTerminal, Write},
};

use anstyle::{AnsiColor, Style};
pub use approver::TerminalApprover;
pub use findings::Findings;
pub use haft::text::{one_line_preview, visible};
use haft::{Secrets, Value};
pub use input::read_line;
use parking_lot::RwLock;
pub use progress::{Progress, describe_compaction};
pub use question::{describe_caller, describe_pending};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const ERROR: Style = AnsiColor::Red.on_default().bold();
pub const SUCCESS: Style = AnsiColor::Green.on_default();
pub const WARNING: Style = AnsiColor::Yellow.on_default().bold();

static SECRETS: RwLock<Option<Secrets>> = RwLock::new(None);

/// Masks these in all that is printed from now on.
pub fn mask_output(secrets: Secrets) {
    *SECRETS.write() = Some(secrets);
}

fn secrets() -> Secrets {
    SECRETS.read().clone().unwrap_or_default()
}

/// Writes to standard error. Whatever came from outside must have gone through [`visible`].
pub fn progress(text: Arguments) {
    let _ = anstream::stderr().write_all(secrets().mask(&text.to_string()).as_bytes());
}

pub fn note(text: Arguments) {
    progress(format_args!("{WARNING}note:{WARNING:#} {}\n", visible(&text.to_string())));
}

/// Writes styled text to standard output.
pub fn print(text: &str) -> io::Result<()> {
    write_out(anstream::stdout(), &secrets().mask(text))
}

/// Prints what a model or tool wrote: exactly into a pipe, and harmlessly onto a terminal.
pub fn print_data(text: &str) -> io::Result<()> {
    let text = secrets().mask(text);
    let text = if io::stdout().is_terminal() { visible(&text) } else { Cow::from(&*text) };
    write_out(io::stdout(), &format!("{text}\n"))
}

/// Prints JSON: on one line into a pipe, and indented onto a terminal.
pub fn print_json(mut value: Value) -> io::Result<()> {
    secrets().mask_json(&mut value);
    let json = if io::stdout().is_terminal() { format!("{value:#}") } else { value.to_string() };
    write_out(io::stdout(), &visible(&json))?;
    write_out(io::stdout(), "\n")
}

/// A reader that has seen enough, such as `head`, is no error.
fn write_out(mut out: impl Write, text: &str) -> io::Result<()> {
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}
