//! `haft inspect`.

use std::{collections::HashMap, path::PathBuf, time::SystemTime};

use haft::{
    CallId, CancellationToken, Decision, Value, async_trait,
    journal::{Durability, Journal},
};
use haft_inspector::{Described, Host, Inspector, Work};
use haft_journal::Store;
use tokio::sync::Mutex;

use super::{eval, temporal};
use crate::{
    arguments::Inspect,
    failure::{Exit, Failure, Result},
    manifest::Manifest,
    setup::Setup,
    signals::Signals,
    terminal,
};

struct Manifests {
    store: Store,
    /// By their path and time of change, because loading one starts its MCP servers.
    loaded: Mutex<HashMap<Option<PathBuf>, (Option<SystemTime>, Manifest)>>,
}

pub async fn inspect(store: &Store, Inspect { port, file, identity, allow }: Inspect) -> Result {
    let mut inspector = Inspector::new(store.clone()).evals(eval::folder()?);
    let mut loaded = HashMap::new();
    if Manifest::exists(file.file.as_deref()) {
        let (manifest, caller) =
            (Manifest::load(file.file.as_deref()).await?.unattended(), identity.into_caller());
        manifest.check_names(&caller, &allow.globs)?;
        inspector = inspector.tools(
            manifest.toolbox(&allow.globs)?,
            caller,
            manifest.environment.secrets()?,
        );
        loaded.insert(manifest.path.clone(), (changed_at(&manifest.path), manifest));
    }
    let listening = inspector
        .host(Manifests { store: store.clone(), loaded: loaded.into() })
        .listen(port)
        .await;
    let listening = listening.map_err(|error| {
        Failure::usage(format!(
            "cannot listen on port {port}: {error}; `--port 0` picks a free one"
        ))
    })?;
    let (mut signals, shutdown) = (Signals::listen()?, CancellationToken::new());
    terminal::print(&format!("{}\n", listening.url()))?;
    signals.cancelling(&shutdown, listening.serve(shutdown.clone())).await.0?;
    Ok(Exit::Done)
}

fn changed_at(path: &Option<PathBuf>) -> Option<SystemTime> {
    path.as_ref()?.metadata().ok()?.modified().ok()
}

#[async_trait]
impl Host for Manifests {
    async fn describe(&self, setup: Value) -> std::result::Result<Described, String> {
        let (setup, mut loaded) = (Setup::from_stored(setup)?, self.loaded.lock().await);
        let changed_at = changed_at(&setup.manifest);
        let manifest = match loaded.get(&setup.manifest).filter(|(then, _)| *then == changed_at) {
            Some((_, manifest)) => manifest.clone(),
            None => setup.manifest().await?,
        };
        loaded.insert(setup.manifest.clone(), (changed_at, manifest.clone()));
        Ok(setup.describe(manifest, None)?)
    }

    async fn decide(
        &self,
        id: &str,
        call: CallId,
        decision: Decision,
        cancellation: CancellationToken,
    ) -> std::result::Result<Work, String> {
        let setup = Setup::load(&self.store, id).await?;
        let manifest = setup.manifest().await?.unattended();
        if setup.is_on_temporal() {
            temporal::decide(&self.store, id, &setup, manifest, vec![(call, decision)]).await?;
            return Ok(Box::pin(async {}));
        }
        let prepared = setup.prepare(manifest)?;
        let (mut run, mut journal) =
            self.store.resume(id, prepared.secrets.clone()).await.map_err(Failure::from)?;
        run.decide(call, decision).map_err(Failure::usage)?;
        run.resume();
        journal.save(&run, Durability::Crash).await.map_err(Failure::failed)?;
        Ok(Box::pin(async move {
            prepared.drive(&mut run, &mut journal).cancel_on(cancellation).await;
            journal.close().await;
        }))
    }
}
