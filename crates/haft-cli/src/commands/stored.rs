//! `haft runs` and `haft delete`.

use std::time::Duration;

use haft::StopReason;
use haft_journal::{Filter, Store, Summary};

use crate::{
    arguments::{Format, RunFilter},
    failure::{Exit, Failure, Result},
    report,
    terminal::{self, BOLD, one_line_preview},
};

/// A run that is going on, or whose process died.
pub const UNFINISHED: &str = "unfinished";

pub async fn list(store: &Store, limit: u32, filter: RunFilter, format: Format) -> Result {
    let filter = read_filter(filter)?;
    let mut summaries = store.list_where(&filter, limit.saturating_add(1)).await?;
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
    } else if summaries.is_empty() && (filter.caller.is_some() || filter.stop.is_some()) {
        terminal::note(format_args!("no stored run matches"));
    } else if summaries.is_empty() {
        terminal::note(format_args!("no runs are stored yet"));
    } else {
        terminal::print(&table(&summaries))?;
    }
    if more {
        terminal::note(format_args!("these are the latest {limit}; --limit shows more"));
    }
    Ok(Exit::Done)
}

fn read_filter(RunFilter { waiting, caller, stop }: RunFilter) -> Result<Filter> {
    let mut filter = Filter::default();
    filter.caller = caller;
    filter.stop = match stop.map(|stop| stop.to_lowercase().replace('-', "_")) {
        None => waiting.then_some(Some(StopReason::Waiting)),
        Some(stop) if stop == UNFINISHED => Some(None),
        Some(stop) => {
            let unknown = |error| Failure::usage(format!("--stop: {error}, or `{UNFINISHED}`"));
            Some(Some(serde_json::from_value(stop.into()).map_err(unknown)?))
        }
    };
    Ok(filter)
}

fn table(summaries: &[Summary]) -> String {
    let caller_of = |summary: &Summary| match summary.caller.as_deref() {
        None | Some("") => "-".into(),
        Some(id) => one_line_preview(id, 32),
    };
    let lengths = summaries.iter().map(|summary| caller_of(summary).chars().count());
    let width = lengths.max().unwrap_or_default().max("CALLER".len());
    let mut table = format!(
        "{BOLD}{:18}{:22}{:width$}  {:16}{:>6}  PROMPT{BOLD:#}\n",
        "RUN", "STARTED", "CALLER", "STOP", "ROUNDS"
    );
    for summary @ Summary { id, started_at, prompt, stop, rounds, .. } in summaries {
        let stop = stop.map_or(UNFINISHED.into(), |stop| stop.to_string());
        table += &format!(
            "{id}  {}  {:width$}  {stop:16}{rounds:>6}  {}\n",
            humantime::format_rfc3339_seconds(*started_at),
            caller_of(summary),
            one_line_preview(prompt, 60)
        );
    }
    table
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
