//! `haft export`.

use std::num::NonZeroUsize;

use haft::{Run, provider::Api};
use haft_diagnose::{
    check::{dialect_of, request_of},
    eval::case_of,
};
use haft_journal::Store;
use haft_manifest::Setup;

use crate::{
    failure::{Exit, Failure, Result},
    terminal::{self, visible},
};

pub async fn export(
    store: &Store,
    id: &str,
    dialect: Option<Api>,
    request: Option<NonZeroUsize>,
) -> Result {
    let run = store.load(&store.find(id).await?).await?;
    match request {
        Some(number) => terminal::print_data(&sent_body(&run, number.get())?)?,
        None => terminal::print_data(&visible(&next_body(store, &run, dialect).await?))?,
    }
    Ok(Exit::Done)
}

pub async fn export_case(store: &Store, id: &str) -> Result {
    let run = store.load(&store.find(id).await?).await?;
    terminal::print_json(case_of(&run).map_err(Failure::failed)?)?;
    Ok(Exit::Done)
}

fn sent_body(run: &Run, number: usize) -> Result<String> {
    let attempt = run.attempts().nth(number - 1).ok_or_else(|| {
        let count = run.attempts().count();
        Failure::usage(format!("there is no request {number}; the run has recorded {count}"))
    })?;
    let body = attempt.sent().and_then(|sent| sent.body());
    body.ok_or_else(|| Failure::failed("this request did not go to an HTTP API, and has no body"))
}

/// The body of the request that would continue a run.
pub async fn next_body(store: &Store, run: &Run, dialect: Option<Api>) -> Result<String> {
    let setup = Setup::from_stored(store.setup(run.id()).await?).ok();
    let model = setup.and_then(|setup| setup.model_name().ok());
    if model.is_some() && run.attempts().next().is_none() {
        terminal::note(format_args!("this run has not recorded its system prompt or its tools"));
    }
    let (api, name) = model.unwrap_or((None, "model".into()));
    let dialect = dialect.or_else(|| dialect_of(run)).or(api).unwrap_or(Api::OpenAiChat);
    request_of(run, dialect, &name, &[]).map_err(Failure::failed)
}
