//! `haft export`.

use haft::provider::Api;
use haft_diagnose::check::request_of;
use haft_journal::Store;

use crate::{
    failure::{Exit, Failure, Result},
    setup::Setup,
    terminal::{self, visible},
};

pub async fn export(store: &Store, id: &str, dialect: Option<Api>) -> Result {
    terminal::print_data(&visible(&request_body(store, id, dialect).await?))?;
    Ok(Exit::Done)
}

pub async fn request_body(store: &Store, id: &str, dialect: Option<Api>) -> Result<String> {
    let id = store.find(id).await?;
    let run = store.load(&id).await?;
    let Ok(setup) = Setup::from_stored(store.setup(&id).await?) else {
        return request_of(&run, &[], dialect.unwrap_or(Api::OpenAiChat)).map_err(Failure::failed);
    };
    setup.describe(setup.manifest().await?, dialect)?.request_body(&run).map_err(Failure::failed)
}
