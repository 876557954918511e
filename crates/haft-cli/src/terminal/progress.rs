//! Shows a run while it goes on.

use std::{
    io::{self, IsTerminal},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use haft::{Event, text::duration};
use parking_lot::Mutex;

use super::{BOLD, DIM, ERROR, SUCCESS, WARNING, one_line_preview, print, progress, visible};

const PREVIEW_LENGTH: usize = 100;

pub struct Progress {
    /// A pipe gets only the final answer, so the stream goes to standard error.
    streams_to_stdout: bool,
    /// The last word so far, which may be half a secret.
    held: Mutex<String>,
    mid_line: AtomicBool,
}

impl Progress {
    /// `answer_is_text` says that nothing else will be printed in place of the model's text.
    pub fn new(answer_is_text: bool) -> Self {
        Self {
            streams_to_stdout: answer_is_text && io::stdout().is_terminal(),
            held: Mutex::default(),
            mid_line: false.into(),
        }
    }

    pub fn has_shown_the_answer(&self) -> bool {
        self.streams_to_stdout
    }

    pub fn show(&self, event: Event) {
        let brief = |text: &str| one_line_preview(&super::secrets().mask(text), PREVIEW_LENGTH);
        let line = match event {
            Event::Text(text) => {
                self.mid_line.store(!text.ends_with('\n'), Relaxed);
                return self.stream(&visible(&text));
            }
            Event::CallStarted { id, call } => {
                format!(
                    "{DIM}→ {id}{DIM:#} {BOLD}{}{BOLD:#} {}",
                    brief(&call.name),
                    brief(&call.arguments.to_string())
                )
            }
            Event::Progress { id, progress } => {
                let total = progress.total.map(|total| format!("/{total}")).unwrap_or_default();
                let message = brief(&progress.message.unwrap_or_default());
                format!("{DIM}… {id} {}{total} {message}{DIM:#}", progress.done)
            }
            Event::CallFinished { id, call, result, took, cached } => {
                let (style, mark) =
                    if result.is_error() { (ERROR, '✗') } else { (SUCCESS, '✓') };
                let took = if cached { "cached".into() } else { duration(took) };
                format!(
                    "{style}{mark}{style:#} {DIM}{id} {} {took}{DIM:#} {}",
                    brief(&call.name),
                    brief(&result.text())
                )
            }
            Event::Retrying { error, wait } if wait.is_zero() => {
                format!("{WARNING}↻{WARNING:#} trying again: {}", brief(&error.to_string()))
            }
            Event::Retrying { error, wait } => format!(
                "{WARNING}↻{WARNING:#} trying again in {}: {}",
                duration(wait),
                brief(&error.to_string())
            ),
            Event::Discarded { reason, .. } => {
                format!("{DIM}· no usable reply: {}{DIM:#}", brief(&reason))
            }
            Event::Compacted { results, summarised, dropped } => {
                format!(
                    "{DIM}· to make room, {}{DIM:#}",
                    describe_compaction(results, summarised || dropped, dropped)
                )
            }
            Event::Stopped(_) => return self.end_line(),
            _ => return,
        };
        self.end_line();
        progress(format_args!("{line}\n"));
    }

    fn stream(&self, text: &str) {
        let mut held = self.held.lock();
        *held += text;
        let Some(last) = text.rfind(|c: char| !c.is_ascii_graphic()) else { return };
        let end = held.len() - text.len() + text.ceil_char_boundary(last + 1);
        let text: String = held.drain(..end).collect();
        if self.streams_to_stdout {
            let _ = print(&text);
        } else {
            progress(format_args!("{DIM}{text}{DIM:#}"));
        }
    }

    fn end_line(&self) {
        if self.mid_line.swap(false, Relaxed) {
            self.stream("\n");
        }
    }
}

pub fn describe_compaction(results: usize, replaced_start: bool, dropped: bool) -> String {
    match results {
        _ if dropped => "the start of the conversation was dropped, with no summary".into(),
        _ if replaced_start => "the start of the conversation was summarised".into(),
        1 => "one result was shortened".into(),
        _ => format!("{results} results were shortened"),
    }
}
