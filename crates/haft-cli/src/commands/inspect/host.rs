//! Lets the inspector decide about runs that were started from a manifest.

use haft::{
    CancellationToken, async_trait,
    journal::{Durability, Journal},
};
use haft_inspector::{Host, Verdict, Work};
use haft_journal::Store;

use crate::{commands::temporal, failure::Failure, setup::Setup};

pub struct Manifests {
    store: Store,
}

impl Manifests {
    pub fn new(store: Store) -> Self {
        Self { store }
    }
}

#[async_trait]
impl Host for Manifests {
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
