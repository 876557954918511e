//! A stored run that this process drives: what `run`, `chat` and `resume` share.

use haft::{CancellationToken, Run, StopReason};
use haft_journal::{Prepared, Store, Writer};

use super::outcome::Outcome;
use crate::{
    arguments::Format,
    failure::{Failure, Result},
    manifest::Manifest,
    setup::Setup,
    signals::{Received, Signals},
    terminal::Progress,
};

pub struct Conversation {
    pub run: Run,
    pub signals: Signals,
    /// Whether a signal asked the process to exit, and not just to stop the turn.
    pub terminated: bool,
    prepared: Prepared,
    journal: Writer,
    format: Format,
}

impl Conversation {
    pub async fn create(
        store: &Store,
        setup: &Setup,
        prepared: Prepared,
        run: Run,
        format: Format,
    ) -> Result<Self> {
        let setup = serde_json::to_value(setup).map_err(Failure::failed)?;
        let journal = store.create(&run, &setup, prepared.secrets.clone()).await?;
        Ok(Self { run, signals: Signals::listen()?, terminated: false, prepared, journal, format })
    }

    pub async fn resume(
        store: &Store,
        id: &str,
        setup: &Setup,
        manifest: Manifest,
        format: Format,
    ) -> Result<Self> {
        let prepared = setup.prepare(manifest)?;
        let (mut run, journal) = store.resume(id, prepared.secrets.clone()).await?;
        run.resume();
        Ok(Self { run, signals: Signals::listen()?, terminated: false, prepared, journal, format })
    }

    /// Drives the run until it stops, and prints how it did.
    pub async fn take_turn(&mut self) -> Result {
        let Prepared { output, .. } = &self.prepared;
        let answered_before =
            self.run.stop().is_some_and(|stop| stop.reason == StopReason::Answered);
        let progress = Progress::new(!self.format.json && output.is_none() && !answered_before);
        let cancellation = CancellationToken::new();
        let driver =
            self.prepared.drive(&mut self.run, &mut self.journal).cancel_on(cancellation.clone());
        let driving = driver.on_event(|event| progress.show(event)).into_future();
        let (stop, signal) = self.signals.cancelling(&cancellation, driving).await;
        self.terminated |= signal == Some(Received::Terminate);
        let prints_text = output.is_none() && !progress.has_shown_the_answer();
        Outcome { run: &self.run, stop, format: self.format, prints_text }.print()
    }

    pub async fn close(self) {
        self.journal.close().await;
    }
}
