//! Tells the inspector about runs that were started from a manifest.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
    time::SystemTime,
};

use haft::{
    CancellationToken, Value, async_trait,
    journal::{Durability, Journal},
};
use haft_inspector::{Described, Host, Verdict, Work};
use haft_journal::Store;
use indexmap::IndexMap;
use tokio::sync::OnceCell;

use crate::{commands::temporal, failure::Failure, manifest::Manifest, setup::Setup};

/// Loading a manifest starts its MCP servers, and keeping it keeps them running.
const MAX_LOADED: usize = 4;

/// A manifest's path and time of change.
type Version = (Option<PathBuf>, Option<SystemTime>);

pub struct Manifests {
    store: Store,
    loaded: Mutex<IndexMap<Version, Arc<OnceCell<Manifest>>>>,
}

impl Manifests {
    pub fn new(store: Store) -> Self {
        Self { store, loaded: Mutex::default() }
    }

    pub fn remember(&self, manifest: Manifest) {
        let _ = self.place_of(manifest.path.clone()).set(manifest);
    }

    /// Each has its own, so that one slow server holds up no other project's runs.
    fn place_of(&self, path: Option<PathBuf>) -> Arc<OnceCell<Manifest>> {
        let changed_at = path.as_ref().and_then(|path| path.metadata().ok()?.modified().ok());
        let mut loaded = self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        let place = loaded.entry((path, changed_at)).or_default().clone();
        if loaded.len() > MAX_LOADED {
            loaded.shift_remove_index(0);
        }
        place
    }
}

#[async_trait]
impl Host for Manifests {
    async fn describe(&self, setup: Value) -> Result<Described, String> {
        let setup = Setup::from_stored(setup)?;
        let place = self.place_of(setup.manifest.clone());
        let manifest = place.get_or_try_init(|| setup.manifest()).await?;
        Ok(setup.describe(manifest.clone(), None)?)
    }

    async fn decide(
        &self,
        id: &str,
        verdict: Verdict,
        cancellation: CancellationToken,
    ) -> Result<Work, String> {
        let setup = Setup::load(&self.store, id).await?;
        let manifest = setup.manifest().await?.unattended();
        if setup.is_on_temporal() {
            let decided = verdict.about(&self.store.load(id).await.map_err(Failure::from)?)?;
            temporal::decide(&self.store, id, &setup, manifest, vec![decided]).await?;
            return Ok(Box::pin(async {}));
        }
        let prepared = setup.prepare(manifest)?;
        let (mut run, mut journal) =
            self.store.resume(id, prepared.secrets.clone()).await.map_err(Failure::from)?;
        let (call, decision) = verdict.about(&run)?;
        run.decide(call, decision).map_err(Failure::usage)?;
        run.resume();
        journal.save(&run, Durability::Crash).await.map_err(Failure::failed)?;
        Ok(Box::pin(async move {
            prepared.drive(&mut run, &mut journal).cancel_on(cancellation).await;
            journal.close().await;
        }))
    }
}
