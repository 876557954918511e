//! `haft inspect`.

mod host;

use haft::CancellationToken;
use haft_inspector::Inspector;
use haft_journal::Store;

use super::eval;
use crate::{
    arguments::Inspect,
    failure::{Exit, Failure, Result},
    project,
    signals::Signals,
    terminal,
};
use host::Manifests;

pub async fn inspect(store: &Store, Inspect { port, file, identity, allow }: Inspect) -> Result {
    let mut inspector = Inspector::new(store.clone()).evals(eval::folder()?);
    let host = Manifests { store: store.clone() };
    if project::exists(file.file.as_deref()) {
        let project = project::load(file.file.as_deref()).await?;
        let caller = identity.into_caller();
        project.check_names(&caller, &allow.globs)?;
        inspector = inspector.tools(project.toolbox(&allow.globs)?, caller);
    }
    let listening = inspector.host(host).listen(port).await;
    let listening = listening.map_err(|error| {
        Failure::usage(format!(
            "cannot listen on port {port}: {error}; `--port 0` picks a free one"
        ))
    })?;
    let mut signals = Signals::listen()?;
    let shutdown = CancellationToken::new();
    terminal::print(&format!("{}\n", listening.url()))?;
    signals.cancelling(&shutdown, listening.serve(shutdown.clone())).await.0?;
    Ok(Exit::Done)
}
