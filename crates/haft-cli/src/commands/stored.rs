//! `haft runs`, `haft show` and `haft delete`.

use std::time::Duration;

use haft::{Content, Run, run::Record};
use haft_journal::{Store, Summary};

use crate::{
    arguments::Format,
    failure::{Exit, Result},
    report,
    terminal::{self, BOLD, DIM, ERROR, SUCCESS, describe_pending, one_line_preview, visible},
};

/// A run that is going on, or whose process died.
const UNFINISHED: &str = "unfinished";

pub async fn list(store: &Store, limit: u32, format: Format) -> Result {
    let mut summaries = store.list(limit.saturating_add(1)).await?;
    let more = summaries.drain(summaries.len().min(limit as usize)..).count() > 0;
    if format.json {
        let mut runs = Vec::new();
        for summary in &summaries {
            match store.load(&summary.id).await {
                Ok(run) => runs.push(report::run(&run)),
                Err(error) => {
                    terminal::note(format_args!("run {} is left out: {error}", summary.id))
                }
            }
        }
        terminal::print_json(runs.into())?;
    } else if summaries.is_empty() {
        terminal::note(format_args!("no runs are stored yet"));
    } else {
        let header = format!(
            "{BOLD}{:18}{:22}{:16}{:>6}  PROMPT{BOLD:#}\n",
            "RUN", "STARTED", "STOP", "ROUNDS"
        );
        terminal::print(&(header + &summaries.iter().map(row).collect::<String>()))?;
    }
    if more {
        terminal::note(format_args!("these are the latest {limit}; --limit shows more"));
    }
    Ok(Exit::Done)
}

fn row(Summary { id, started_at, prompt, stop, rounds, .. }: &Summary) -> String {
    let stop = stop.map_or(UNFINISHED.into(), |stop| stop.to_string());
    format!(
        "{id}  {}  {stop:16}{rounds:>6}  {}\n",
        humantime::format_rfc3339_seconds(*started_at),
        one_line_preview(prompt, 60)
    )
}

pub async fn show(store: &Store, id: &str, format: Format) -> Result {
    let run = store.load(&store.find(id).await?).await?;
    if format.json {
        terminal::print_json(report::run(&run))?
    } else {
        terminal::print(&transcript(&run))?
    }
    Ok(Exit::Done)
}

fn transcript(run: &Run) -> String {
    let indented = |text: &str| visible(text.trim()).replace('\n', "\n    ");
    let said = |who: &str, text: &str| match text.trim() {
        "" => String::new(),
        text => format!("{BOLD}{who}:{BOLD:#} {}\n", indented(text)),
    };
    let mut calls = run.calls();
    let mut text = String::new();
    for entry in run.entries() {
        match &entry.record {
            Record::Prompted(content) => text += &said("user", &Content::join_text(content)),
            Record::Noted(note) => text += &said("haft", note),
            Record::Discarded { reason, .. } => text += &said("discarded", reason),
            Record::Proposed { verdict: Ok(output), .. } => {
                text += &said("output", &output.to_string())
            }
            Record::Proposed { verdict: Err(fault), .. } => {
                text += &said("sent back", &fault.to_string())
            }
            Record::Replied { reply, .. } => {
                text += &said("model", &reply.text);
                for (id, call, result) in calls.by_ref().take(reply.calls.len()) {
                    text += &format!(
                        "{DIM}→ {id}{DIM:#} {} {}\n",
                        one_line_preview(&call.name, 100),
                        visible(&call.arguments.to_string())
                    );
                    if let Some(result) = result {
                        let (style, mark) =
                            if result.is_error() { (ERROR, '✗') } else { (SUCCESS, '✓') };
                        text += &format!("  {style}{mark}{style:#} {}\n", indented(&result.text()));
                    }
                }
            }
            _ => {}
        }
    }
    text.extend(run.pending().map(describe_pending));
    let stop = run.stop().map_or(UNFINISHED.into(), ToString::to_string);
    text + &format!("{DIM}run {}: {}{DIM:#}\n", run.id(), visible(&stop))
}

pub async fn delete(store: &Store, runs: &[String], older_than: Option<Duration>) -> Result {
    let mut ids = indexmap::IndexSet::new();
    for run in runs {
        ids.insert(store.find(run).await?);
    }
    let mut deleted = 0;
    for id in ids {
        store.delete(&id).await?;
        deleted += 1;
    }
    if let Some(age) = older_than {
        deleted += store.delete_idle(age).await?;
    }
    terminal::progress(format_args!(
        "Deleted {deleted} run{}.\n",
        if deleted == 1 { "" } else { "s" }
    ));
    Ok(Exit::Done)
}
