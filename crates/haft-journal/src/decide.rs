//! The one way to decide about a stored run, resume it or cancel it.

use haft::{
    CallId, Run, Secrets, SignedDecision, StopReason,
    journal::{Durability, Journal},
};

use crate::{Error, Store, Writer};

/// A person's answers about a run's waiting calls. The default has none.
#[derive(Clone, Debug, Default)]
pub struct Decisions {
    answers: Vec<(CallId, SignedDecision)>,
    records_seen: Option<usize>,
}

impl Decisions {
    /// These answers, of which all must fit or none is stored.
    pub fn new<D: Into<SignedDecision>>(answers: impl IntoIterator<Item = (CallId, D)>) -> Self {
        let answers = answers.into_iter().map(|(call, answer)| (call, answer.into()));
        Self { answers: answers.collect(), records_seen: None }
    }

    /// Makes them hold only while the run has this many records, as it had when they were asked for.
    #[must_use]
    pub fn if_unchanged(self, records: usize) -> Self {
        Self { records_seen: Some(records), ..self }
    }

    /// Whether there is no answer.
    pub fn is_empty(&self) -> bool {
        self.answers.is_empty()
    }

    fn apply(self, run: &mut Run) -> Result<(), Error> {
        if self.records_seen.is_some_and(|seen| seen != run.entries().len()) {
            return Err(Error::MovedOn);
        }
        let waiting: Vec<_> = run.pending().map(|pending| pending.call).collect();
        for (call, decision) in self.answers {
            if run.decide(call, decision).is_err() {
                return Err(Error::NotPending { call, waiting });
            }
        }
        run.resume();
        Ok(())
    }
}

/// The name to record for a decision that this process's user makes.
pub fn local_user() -> String {
    let name = ["USER", "LOGNAME"].iter().find_map(|variable| std::env::var(variable).ok());
    name.filter(|name| !name.is_empty()).unwrap_or_else(|| "the local user".into())
}

impl Store {
    /// Holds a run, stores the decisions, and lets it go on, with a new allowance after a limit.
    pub async fn decide(
        &self,
        id: &str,
        secrets: Secrets,
        decisions: Decisions,
    ) -> Result<(Run, Writer), Error> {
        let (mut run, mut journal) = self.resume(id, secrets).await?;
        let saved = match decisions.apply(&mut run) {
            Ok(()) => save(&mut journal, &run).await,
            refused => refused,
        };
        if let Err(error) = saved {
            journal.close().await;
            return Err(error);
        }
        Ok((run, journal))
    }

    /// Cancels a run that waits or has crashed. That needs neither its tools nor its secrets.
    pub async fn cancel(&self, id: &str) -> Result<(), Error> {
        self.stop_with(id, Run::cancel).await
    }

    /// The same, with another way to stop it. Fails if it has ended, or a process holds it.
    pub async fn stop_with(&self, id: &str, stop: impl FnOnce(&mut Run)) -> Result<(), Error> {
        let (mut run, mut journal) = self.hold_masked(id).await?;
        let stopping = async {
            if let Some(ended) = run.stop().filter(|stop| stop.reason != StopReason::Waiting) {
                return Err(Error::Ended { id: id.into(), reason: ended.reason });
            }
            // One may have been cut short.
            self.count_write().await?;
            stop(&mut run);
            save(&mut journal, &run).await
        };
        let outcome = stopping.await;
        journal.close().await;
        outcome
    }
}

async fn save(journal: &mut Writer, run: &Run) -> Result<(), Error> {
    journal.save(run, Durability::PowerLoss).await.map_err(Error::Database)
}
