//! Lets the inspector decide about runs that were started from a manifest.

use haft::{CancellationToken, async_trait};
use haft_inspector::{Host, Work};
use haft_journal::{Decisions, Store};
use haft_manifest::{Setup, StoredRun};

use crate::{commands::temporal, failure::Result, project};

pub struct Manifests {
    pub store: Store,
}

impl Manifests {
    async fn resume(
        &self,
        id: &str,
        decisions: Decisions,
        cancellation: CancellationToken,
    ) -> Result<Work> {
        let setup = Setup::load(&self.store, id).await?;
        let project = project::connect(setup.manifest()?).await?;
        if setup.is_on_temporal() {
            temporal::decide(&self.store, id, &setup, project, decisions).await?;
            return Ok(Box::pin(async {}));
        }
        let mut stored =
            StoredRun::resume(&self.store, id, setup.prepare(project)?, decisions).await?;
        Ok(Box::pin(async move {
            stored.drive().cancel_on(cancellation).await;
            stored.close().await;
        }))
    }
}

#[async_trait]
impl Host for Manifests {
    async fn decide(
        &self,
        id: &str,
        decisions: Decisions,
        cancellation: CancellationToken,
    ) -> std::result::Result<Work, String> {
        Ok(self.resume(id, decisions, cancellation).await?)
    }
}
