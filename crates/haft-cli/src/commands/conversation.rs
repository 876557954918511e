//! A stored run at the terminal: what `run`, `chat` and `resume` share.

use haft::{CancellationToken, StopReason};
use haft_manifest::{Setup, StoredRun};

use super::outcome::Ending;
use crate::{
    arguments::Format,
    failure::Result,
    signals::{Received, Signals},
    terminal::Progress,
};

pub struct Conversation {
    pub stored: StoredRun,
    pub signals: Signals,
    /// Whether a signal asked the process to exit, and not just to stop the turn.
    pub terminated: bool,
    answers_in_text: bool,
    format: Format,
}

impl Conversation {
    pub fn new(stored: StoredRun, setup: &Setup, format: Format) -> Result<Self> {
        let answers_in_text = setup.output_schema.is_none();
        Ok(Self { stored, signals: Signals::listen()?, terminated: false, answers_in_text, format })
    }

    /// Drives the run until it stops, and prints how it did.
    pub async fn take_turn(&mut self) -> Result {
        let answered_before =
            self.stored.run.stop().is_some_and(|stop| stop.reason == StopReason::Answered);
        let progress = Progress::new(!self.format.json && self.answers_in_text && !answered_before);
        let cancellation = CancellationToken::new();
        let driver = self.stored.drive().cancel_on(cancellation.clone());
        let driving = driver.on_event(|event| progress.show(event)).into_future();
        let (stop, signal) = self.signals.cancelling(&cancellation, driving).await;
        self.terminated |= signal == Some(Received::Terminate);
        let prints_text = self.answers_in_text && !progress.has_shown_the_answer();
        Ending { run: &self.stored.run, stop, format: self.format, prints_text }.print()
    }

    pub async fn take_last_turn(mut self) -> Result {
        let exit = self.take_turn().await;
        self.stored.close().await;
        exit
    }
}
