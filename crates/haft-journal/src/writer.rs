//! Appends one run's records as it goes.

use haft::{
    Run, StopReason, async_trait,
    journal::{Durability, Journal, JournalError},
};
use sqlx::{Any, AnyConnection, AssertSqlSafe, Executor, any::AnyArguments, query, query::Query};

use crate::{Error, Location, Summary, lock::Held, veil::Veil};

/// The journal of one run, for [`Driver::journal`](haft::Driver::journal). While it exists, no
/// other process can drive that run.
#[derive(Debug)]
pub struct Writer {
    held: Held,
    location: Location,
    veil: Veil,
    id: String,
    /// How many entries are stored, and the stop that the summary shows.
    saved: usize,
    stop: Option<StopReason>,
    /// The connection's setting, once it has been made.
    durability: Option<Durability>,
}

impl Writer {
    pub(crate) fn new(held: Held, location: Location, veil: Veil, run: &Run) -> Self {
        let (id, saved, stop) =
            (run.id().to_owned(), run.entries().len(), run.stop().map(|stop| stop.reason));
        Self { held, location, veil, id, saved, stop, durability: None }
    }

    /// Lets go of the run. Dropping does too, but in PostgreSQL takes a moment longer.
    pub async fn close(self) {
        self.held.release().await;
    }

    async fn store(&mut self, run: &Run, durability: Durability) -> Result<(), Error> {
        let connection = self.held.connection()?;
        if self.durability != Some(durability) {
            self.durability = None;
            connection.execute(self.location.durability_setting(durability)).await?;
            self.durability = Some(durability);
        }
        append(connection, std::slice::from_ref(run), self.saved, &self.veil).await?;
        self.saved = run.entries().len();

        let stop = run.stop().map(|stop| stop.reason);
        if stop.is_some() || self.stop.is_some() {
            let update = query("update haft_runs set summary = $1 where id = $2");
            connection
                .execute(update.bind(Summary::encode(run, &self.veil.secrets)?).bind(&self.id))
                .await?;
            self.stop = stop;
        }
        Ok(())
    }
}

/// Stores each run's entries from `position` on as one row, so that they land together. Should two
/// processes ever hold one run, the primary key stops the slower before it can write.
pub(crate) async fn append(
    connection: &mut AnyConnection,
    runs: &[Run],
    position: usize,
    veil: &Veil,
) -> Result<(), Error> {
    let mut insert = insert_into("haft_entries", runs.len(), 4);
    for run in runs {
        let entries = &run.entries()[position..];
        insert = insert
            .bind(run.id())
            .bind(position as i64)
            .bind(entries.last().map_or(0, |entry| entry.at.cast_signed()))
            .bind(veil.encode(entries)?);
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
        if run.id() != self.id || run.entries().len() < self.saved {
            return Err(
                format!("this journal holds run {} up to record {}", self.id, self.saved).into()
            );
        }
        if run.entries().len() > self.saved {
            self.store(run, durability).await?;
        }
        Ok(())
    }
}
