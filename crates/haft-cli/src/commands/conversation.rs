//! A stored run that this process drives: what `run`, `chat` and `resume` share.

use std::{path::PathBuf, pin::pin};

use haft::{CancellationToken, Run, Stop, StopReason};
use haft_journal::{Store, Writer};

use crate::{
    arguments::Format,
    failure::{Exit, Failure, Result},
    report,
    setup::{Prepared, Setup},
    signals::{Received, Signals},
    terminal::{self, DIM, ERROR, Progress, describe_pending, visible},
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
        file: Option<PathBuf>,
        allow: Vec<String>,
        format: Format,
    ) -> Result<Self> {
        let id = store.find(id).await?;
        let mut setup = Setup::from_stored(store.setup(&id).await?)?;
        setup.manifest = file.or(setup.manifest);
        let manifest = setup.manifest().await?;
        manifest.check_names(&Default::default(), &allow)?;
        setup.allow.extend(allow);
        let prepared = setup.prepare(manifest)?;
        let (run, journal) = store.resume(&id, prepared.secrets.clone()).await?;
        Ok(Self { run, signals: Signals::listen()?, terminated: false, prepared, journal, format })
    }

    /// Drives the run until it stops, and prints how it did.
    pub async fn take_turn(&mut self) -> Result {
        let Prepared { agent, output, secrets } = &self.prepared;
        let answered_before =
            self.run.stop().is_some_and(|stop| stop.reason == StopReason::Answered);
        let progress = Progress::new(
            !self.format.json && output.is_none() && !answered_before,
            secrets.clone(),
        );
        let cancellation = CancellationToken::new();
        let stop = {
            let mut driver = agent
                .drive(&mut self.run)
                .journal(&mut self.journal)
                .cancel_on(cancellation.clone());
            if let Some(schema) = output {
                driver = driver.output(schema.clone());
            }
            let mut driving = pin!(driver.on_event(|event| progress.show(event)).into_future());
            loop {
                tokio::select! {
                    stop = &mut driving => break stop,
                    signal = self.signals.next() => self.terminated |= signal == Received::Terminate,
                }
                cancellation.cancel();
            }
        };
        self.print_result(&stop, progress.has_shown_the_answer())?;
        self.explain(&stop);
        Ok(Exit::from(stop.reason))
    }

    pub async fn close(self) {
        self.journal.close().await;
    }

    fn print_result(&self, stop: &Stop, already_shown: bool) -> std::io::Result<()> {
        let text = self.run.text();
        let is_answer = matches!(stop.reason, StopReason::Answered | StopReason::MaxTokens)
            && self.prepared.output.is_none();
        match self.run.output() {
            _ if self.format.json => {
                let mut object = report::run(&self.run);
                object["stop"] = haft::json!(stop.reason);
                terminal::print_json(&object)
            }
            Some(output) => terminal::print_json(output),
            None if is_answer && !already_shown && !text.is_empty() => terminal::print_data(&text),
            None => Ok(()),
        }
    }

    fn explain(&self, stop: &Stop) {
        let (id, usage) = (self.run.id(), self.run.usage());
        let mut text: String = self.run.pending().map(describe_pending).collect();
        let pending = self.run.pending().next().filter(|_| stop.reason == StopReason::Waiting);
        if let Some(call) = pending.map(|pending| pending.call) {
            text +=
                &format!("Go on with `haft resume {id} --approve {call}` or `--deny {call}`.\n");
        } else if stop.reason != StopReason::Answered {
            let detail = self.prepared.secrets.mask(&stop.detail);
            text += &format!("{ERROR}stopped ({}):{ERROR:#} {}\n", stop.reason, visible(&detail));
            if stop.reason != StopReason::JournalError {
                text += &format!("`haft resume {id}` goes on from there.\n");
            }
        }
        let (rounds, input, output) = (self.run.rounds(), usage.input_tokens, usage.output_tokens);
        let plural = if rounds == 1 { "" } else { "s" };
        terminal::progress(format_args!(
            "{text}{DIM}run {id}: {rounds} round{plural}, {input} tokens in, {output} out{DIM:#}\n"
        ));
    }
}
