//! Appends one run's records as it goes.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use haft::{
    Run, StopReason, async_trait,
    journal::{Durability, Journal, JournalError},
    run::FORMAT_VERSION,
};
use parking_lot::Mutex;
use sqlx::{Any, AnyConnection, AssertSqlSafe, Executor, any::AnyArguments, query, query::Query};
use tokio::{runtime::Handle, task::JoinHandle};

use crate::{Error, Location, Summary, codec::SecretCodec, lock::Held};

/// How long closing waits for a database that has stopped answering.
pub(crate) const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

/// The journal of one run, for [`Driver::journal`](haft::Driver::journal). While it exists, no
/// other process can drive that run.
#[derive(Debug)]
pub struct Writer {
    outbox: Arc<Outbox>,
    codec: SecretCodec,
    id: String,
    /// How many entries are stored or in the outbox, and the stop that the summary shows.
    taken: usize,
    stop: Option<StopReason>,
}

/// Rows on their way to the database. A task stores them, so a save that is dropped midway
/// still ends, and leaves no doubt about what was stored.
#[derive(Debug)]
struct Outbox {
    waiting: Mutex<VecDeque<Arc<Batch>>>,
    sink: tokio::sync::Mutex<Option<Sink>>,
}

#[derive(Debug)]
struct Batch {
    row: EntryRow,
    summary: Option<String>,
    durability: Durability,
}

#[derive(Debug)]
struct Sink {
    held: Held,
    location: Location,
    /// The connection's setting, once it has been made.
    durability: Option<Durability>,
}

impl Writer {
    pub(crate) fn new(held: Held, location: Location, codec: SecretCodec, run: &Run) -> Self {
        let sink = Sink { held, location, durability: None };
        Self {
            outbox: Arc::new(Outbox { waiting: Mutex::default(), sink: Some(sink).into() }),
            codec,
            id: run.id().to_owned(),
            taken: run.entries().len(),
            stop: run.stop().map(|stop| stop.reason),
        }
    }

    /// Lets go of the run, once all is stored. Dropping does too, but may take a moment longer.
    pub async fn close(self) {
        let closing = async move {
            let _ = self.outbox.flush().await;
            if let Some(sink) = self.outbox.sink.lock().await.take() {
                sink.held.release().await;
            }
        };
        // In a task, so that the time limit cuts no statement short.
        let _ = tokio::time::timeout(CLOSE_TIMEOUT, tokio::spawn(closing)).await;
    }

    /// Starts to store what is new.
    fn send(
        &mut self,
        run: &Run,
        durability: Durability,
    ) -> Result<Option<JoinHandle<Result<(), Error>>>, JournalError> {
        if run.id() != self.id || run.entries().len() < self.taken {
            let Self { id, taken, .. } = self;
            return Err(format!("this journal holds run {id} up to record {taken}").into());
        }
        if run.entries().len() > self.taken {
            let stop = run.stop().map(|stop| stop.reason);
            let mut summary = None;
            if stop.is_some() || self.stop.is_some() {
                summary = Some(Summary::encode(run, &self.codec.secrets)?);
            }
            let row = EntryRow::new(run, self.taken, &self.codec)?;
            self.outbox.waiting.lock().push_back(Arc::new(Batch { row, summary, durability }));
            self.taken = run.entries().len();
            self.stop = stop;
        }
        if self.outbox.waiting.lock().is_empty() {
            return Ok(None);
        }
        let outbox = self.outbox.clone();
        Ok(Some(Handle::try_current()?.spawn(async move { outbox.flush().await })))
    }
}

impl Outbox {
    /// A batch that fails stays first in line.
    async fn flush(&self) -> Result<(), Error> {
        let mut sink = self.sink.lock().await;
        let sink = sink.as_mut().ok_or(sqlx::Error::PoolClosed)?;
        while let Some(batch) = self.first() {
            sink.append(&batch).await?;
            self.waiting.lock().pop_front();
            if let Some(summary) = &batch.summary {
                let update = query("update haft_runs set summary = $1 where id = $2");
                sink.held.connection()?.execute(update.bind(summary).bind(&batch.row.run)).await?;
            }
        }
        Ok(())
    }

    fn first(&self) -> Option<Arc<Batch>> {
        self.waiting.lock().front().cloned()
    }
}

impl Sink {
    async fn append(&mut self, batch: &Batch) -> Result<(), Error> {
        let connection = self.held.connection()?;
        if self.durability != Some(batch.durability) {
            self.durability = None;
            connection.execute(self.location.durability_setting(batch.durability)).await?;
            self.durability = Some(batch.durability);
        }
        append(connection, std::slice::from_ref(&batch.row)).await
    }
}

/// A run's entries from one position on, which land together.
#[derive(Debug)]
pub(crate) struct EntryRow {
    run: String,
    position: usize,
    at: u64,
    entries: String,
}

impl EntryRow {
    pub fn new(run: &Run, position: usize, codec: &SecretCodec) -> serde_json::Result<Self> {
        let entries = &run.entries()[position..];
        let at = entries.last().map_or(0, |entry| entry.at);
        Ok(Self { run: run.id().to_owned(), position, at, entries: codec.encode(entries)? })
    }
}

/// Should two processes ever hold one run, the primary key stops the slower before it can write.
pub(crate) async fn append(connection: &mut AnyConnection, rows: &[EntryRow]) -> Result<(), Error> {
    let mut insert = insert_into("haft_entries", rows.len(), 5);
    for EntryRow { run, position, at, entries } in rows {
        insert = insert.bind(run).bind(*position as i64).bind(at.cast_signed()).bind(entries);
        insert = insert.bind(i64::from(FORMAT_VERSION));
    }
    connection.execute(insert).await?;
    Ok(())
}

/// A statement with a parameter for each value.
pub(crate) fn insert_into(
    table: &'static str,
    rows: usize,
    columns: usize,
) -> Query<'static, Any, AnyArguments> {
    let row = |row| {
        (1..=columns).map(|at| format!("${}", row * columns + at)).collect::<Vec<_>>().join(", ")
    };
    let rows: Vec<_> = (0..rows).map(row).collect();
    query(AssertSqlSafe(format!("insert into {table} values ({})", rows.join("), ("))))
}

#[async_trait]
impl Journal for Writer {
    async fn save(&mut self, run: &Run, durability: Durability) -> Result<(), JournalError> {
        if let Some(storing) = self.send(run, durability)? {
            storing.await??;
        }
        Ok(())
    }

    fn save_in_background(&mut self, run: &Run) {
        let _ = self.send(run, Durability::PowerLoss);
    }
}
