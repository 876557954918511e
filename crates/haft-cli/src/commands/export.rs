//! `haft export`.

use haft::{Session, provider::Api};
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
    let mut manifest = setup.manifest().await?;
    let (own_api, model) = setup.connection.model(&mut manifest.environment)?;
    let api = dialect.or(own_api).unwrap_or(Api::OpenAiChat);
    // The address decides whose thinking blocks are kept. Nothing is sent to it.
    let address = match Some(api) == own_api {
        true => setup.connection.base_url(api, &mut manifest.environment)?,
        false => api.default_base_url().to_owned(),
    };
    let provider = api.connect(&model, Some(&address), Some(""))?;
    let tools = manifest.toolbox(&[])?.offered(&Session::new(run.caller().clone()));
    let system = Some(manifest.system.as_str()).filter(|system| !system.trim().is_empty());
    provider.request_body(system, &tools, run.messages()).map_err(Failure::failed)
}
