//! Deciding about calls that wait.

use axum::{
    Form,
    extract::{Path, State},
};
use haft::{CallId, Decision, Run};
use haft_journal::Decisions;
use serde::Deserialize;

use super::{FROM_A_FORM, Page, Problem, Shared, go_to_run};
use crate::App;

const MAX_WAITING: u32 = 20;

#[derive(Deserialize)]
pub struct Answer {
    call: CallId,
    seen: usize,
    approve: bool,
    #[serde(default)]
    reason: String,
}

pub async fn waiting(app: &App) -> Result<Vec<Run>, Problem> {
    let store = &app.inspector.store;
    let mut runs = Vec::new();
    for summary in store.waiting(MAX_WAITING).await? {
        runs.push(store.load(&summary.id).await?);
    }
    Ok(runs)
}

pub async fn decide(
    State(app): Shared,
    Path(id): Path<String>,
    Form(Answer { call, seen, approve, reason }): Form<Answer>,
) -> Page {
    let decision = if approve { Decision::Approve } else { Decision::Deny(reason) };
    let decisions =
        Decisions::new([(call, decision.by(haft_journal::local_user()))]).if_unchanged(seen);
    let store = &app.inspector.store;
    let work = if store.setup(&id).await? == FROM_A_FORM {
        let secrets = app.tools()?.toolbox.secrets().clone();
        let (run, journal) =
            store.decide(&id, secrets, decisions).await.map_err(Problem::refused)?;
        app.execute(run, journal)?
    } else {
        let host = app.inspector.host.as_ref();
        let host = host.ok_or(Problem::refused("This inspector cannot resume runs."))?;
        host.decide(&id, decisions, app.shutdown.clone()).await.map_err(Problem::refused)?
    };
    app.work.spawn(work);
    go_to_run(&app, &id, "&step=last")
}
