//! The list of runs.

use askama::Template;
use axum::{
    Form,
    extract::{Query, State},
};
use haft_diagnose::check::Conversation;
use haft_journal::Summary;
use serde::Deserialize;

use super::{Page, Problem, Shared, go_to_run, render};
use crate::{flow::LESSON, show::one_line_preview};

const MAX_LISTED: u32 = 200;

#[derive(Template)]
#[template(path = "runs.html")]
struct Runs<'a> {
    token: &'a str,
    query: String,
    runs: Vec<Summary>,
}

#[derive(Deserialize)]
pub struct Search {
    #[serde(default)]
    q: String,
}

#[derive(Deserialize)]
pub struct Pasted {
    pub json: String,
}

impl Pasted {
    pub fn text(&self) -> &str {
        self.json.trim_start_matches('\u{feff}')
    }
}

pub async fn list(State(app): Shared, Query(Search { q }): Query<Search>) -> Page {
    let runs = app.inspector.store.search(&q, MAX_LISTED).await?;
    render(Runs { token: &app.token, query: q, runs })
}

pub async fn paste(State(app): Shared, Form(pasted): Form<Pasted>) -> Page {
    let conversation = Conversation::parse(pasted.text(), None);
    let conversation = conversation
        .map_err(|error| Problem::refused(format!("That cannot be opened: {error}")))?;
    go_to_run(&app, &app.flows.paste(conversation).await?, "")
}

fn started(run: &Summary) -> String {
    humantime::format_rfc3339_seconds(run.started_at).to_string().replace('T', " ").replace('Z', "")
}
