//! Saved eval reports.

use std::{collections::BTreeSet, fs, path::PathBuf};

use askama::Template;
use axum::{
    Form,
    extract::{Query, State},
};
use haft_diagnose::eval::{Report, Side, Trial, Verdict};
use serde::Deserialize;

use super::{Page, Problem, Shared, render, runs::Pasted};
use crate::{App, show::one_line_preview};

const MAX_LISTED: usize = 50;
/// The table has a row and a column for the tools of this many of the commonest confusions.
const MAX_CONFUSIONS: usize = 12;

#[derive(Template)]
#[template(path = "evals.html")]
struct Evals<'a> {
    token: &'a str,
    saved: Vec<String>,
    chosen: String,
    report: Option<Report>,
}

#[derive(Deserialize)]
pub struct Chosen {
    name: Option<String>,
}

/// The names and paths of the reports, newest first.
fn saved(app: &App) -> Vec<(String, PathBuf)> {
    let files = app
        .inspector
        .evals
        .iter()
        .flat_map(fs::read_dir)
        .flatten()
        .flatten()
        .map(|file| file.path());
    let reports = files.filter(|path| path.extension().is_some_and(|ending| ending == "json"));
    let mut saved: Vec<_> =
        reports.filter_map(|path| Some((path.file_stem()?.to_str()?.to_owned(), path))).collect();
    saved.sort_by(|a, b| b.cmp(a));
    saved
}

fn read(json: &str) -> Result<Report, Problem> {
    serde_json::from_str(json).map_err(|error| {
        Problem::refused(format!("That is not what `haft eval --json` prints: {error}"))
    })
}

fn page(app: &App, chosen: String, report: Option<Report>) -> Page {
    render(Evals {
        token: &app.token,
        saved: saved(app).into_iter().take(MAX_LISTED).map(|(name, _)| name).collect(),
        chosen,
        report,
    })
}

pub async fn show(State(app): Shared, Query(Chosen { name }): Query<Chosen>) -> Page {
    match saved(&app).into_iter().find(|(own, _)| name.as_ref().is_none_or(|name| name == own)) {
        Some((name, path)) => {
            page(&app, name, Some(read(&fs::read_to_string(path).map_err(Problem::failed)?)?))
        }
        None => page(&app, String::new(), None),
    }
}

pub async fn open(State(app): Shared, Form(pasted): Form<Pasted>) -> Page {
    page(&app, String::new(), Some(read(pasted.text())?))
}

/// A file's name as a time: `2027-01-02T12-30-05.120Z` is `2027-01-02 12:30:05`.
fn when(name: &str) -> String {
    name.split_once('T').map_or(name.into(), |(day, time)| {
        format!("{day} {}", time.split('.').next().unwrap_or(time).replace('-', ":"))
    })
}

fn percent(side: &Side, verdict: &Verdict) -> f64 {
    side.count(*verdict) as f64 * 100.0 / side.trials.len().max(1) as f64
}

/// The expected tools, and the called ones.
fn axes(side: &Side) -> [BTreeSet<&str>; 2] {
    let commonest = || side.confusions.iter().take(MAX_CONFUSIONS);
    [
        commonest().map(|pair| &*pair.expected).collect(),
        commonest().map(|pair| &*pair.called).collect(),
    ]
}

fn times(side: &Side, expected: &str, called: &str) -> usize {
    side.confusions
        .iter()
        .find(|pair| pair.expected == expected && pair.called == called)
        .map_or(0, |pair| pair.times)
}

fn did(trial: &Trial) -> String {
    let calls: Vec<_> =
        trial.calls.iter().map(|call| format!("{} {}", call.name, call.arguments)).collect();
    one_line_preview(&if calls.is_empty() { trial.text.clone() } else { calls.join(", ") })
}
