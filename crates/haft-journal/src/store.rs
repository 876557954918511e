//! Creating, finding, loading and deleting runs.

use std::time::{Duration, SystemTime};

use haft::{
    Content, Message, Run, Secrets, StopReason, Usage,
    journal::Durability,
    run::{FORMAT_VERSION, InvalidRun},
    text::shorten,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sqlx::{AnyConnection, AnyPool, Connection, Executor, Row, any::AnyPoolOptions, query};

use crate::{
    Error, Location, Writer,
    lock::Lock,
    migrate::migrate,
    veil::Veil,
    writer::{append, insert_into},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const SUMMARY_PROMPT: usize = 200;

/// A database of runs. Any number of processes may share one. Clones are cheap.
#[derive(Clone, Debug)]
pub struct Store {
    pool: AnyPool,
    location: Location,
}

/// What a list shows of a run, as it stood when it last stopped or resumed.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Summary {
    /// The run's id.
    pub id: String,
    /// When it began.
    pub started_at: SystemTime,
    /// The start of its first prompt or, without one, of its first call.
    pub prompt: String,
    /// Why it stopped, or `None` if it is running or has crashed.
    pub stop: Option<StopReason>,
    /// Its replies with calls.
    pub rounds: u32,
    /// Its tokens.
    pub usage: Usage,
}

impl Summary {
    pub(crate) fn encode(run: &Run, secrets: &Secrets) -> serde_json::Result<String> {
        let prompt = match run.messages().first() {
            Some(Message::User(content)) => Content::join_text(content),
            // Calls that were submitted without a model.
            _ => run
                .calls()
                .next()
                .map(|(_, call, _)| format!("{} {}", call.name, call.arguments))
                .unwrap_or_default()
                .into(),
        };
        serde_json::to_string(&Self {
            id: run.id().to_owned(),
            started_at: SystemTime::UNIX_EPOCH + Duration::from_micros(started_at(run)),
            prompt: shorten(&secrets.mask(&prompt), SUMMARY_PROMPT),
            stop: run.stop().map(|stop| stop.reason),
            rounds: run.rounds(),
            usage: run.usage(),
        })
    }
}

fn started_at(run: &Run) -> u64 {
    run.entries().first().map_or(0, |entry| entry.at)
}

impl Store {
    /// Opens a journal, creating it or bringing its tables up to date if need be.
    pub async fn open(location: Location) -> Result<Self, Error> {
        sqlx::any::install_default_drivers();
        let location = location.prepare()?;
        let settings = location.connection_settings();
        // Unlike the pool, a single connection reports why it failed, and at once.
        if let Location::Postgres(url) = &location {
            AnyConnection::connect(url).await?.close().await?;
        }
        let pool = AnyPoolOptions::new()
            .acquire_timeout(CONNECT_TIMEOUT)
            .after_connect(move |connection, _| {
                Box::pin(async move { connection.execute(settings).await.map(drop) })
            })
            .connect_lazy(&location.url())?;
        migrate(&pool, &location).await?;
        Ok(Self { pool, location })
    }

    /// Stores a new run, and holds it for this process. `setup` is whatever the application
    /// needs in order to resume it, and is stored as it is. `secrets` are never stored.
    pub async fn create(
        &self,
        run: &Run,
        setup: &Value,
        secrets: Secrets,
    ) -> Result<Writer, Error> {
        self.create_to_survive(Durability::Crash, run, setup, secrets).await
    }

    pub(crate) async fn create_to_survive(
        &self,
        durability: Durability,
        run: &Run,
        setup: &Value,
        secrets: Secrets,
    ) -> Result<Writer, Error> {
        let (mut connection, lock) = self.hold(run.id()).await?;
        let veil = Veil::new(secrets)?;
        self.insert(&mut connection, durability, std::slice::from_ref(run), setup, &veil).await?;
        Ok(Writer::new(connection, lock, self.location.clone(), veil, run))
    }

    /// Stores runs that have ended, in one transaction.
    pub(crate) async fn archive(
        &self,
        runs: &[Run],
        setup: &Value,
        secrets: Secrets,
    ) -> Result<(), Error> {
        let mut connection = self.pool.acquire().await?;
        self.insert(&mut connection, Durability::Crash, runs, setup, &Veil::new(secrets)?).await
    }

    async fn insert(
        &self,
        connection: &mut AnyConnection,
        durability: Durability,
        runs: &[Run],
        setup: &Value,
        veil: &Veil,
    ) -> Result<(), Error> {
        let mut insert = insert_into("haft_runs", runs.len(), 6);
        for run in runs {
            insert = insert
                .bind(run.id())
                .bind(started_at(run).cast_signed())
                .bind(i64::from(FORMAT_VERSION))
                .bind(&veil.nonce)
                .bind(setup.to_string())
                .bind(Summary::encode(run, &veil.secrets)?);
        }
        connection.execute(self.location.durability_setting(durability)).await?;
        let mut transaction = connection.begin().await?;
        transaction.execute(insert).await?;
        append(&mut transaction, runs, 0, veil).await?;
        Ok(transaction.commit().await?)
    }

    /// Loads a run and holds it for this process. Fails if another process holds it.
    pub async fn resume(&self, id: &str, secrets: Secrets) -> Result<(Run, Writer), Error> {
        let (mut connection, lock) = self.hold(id).await?;
        let (run, veil, masked) = read(&mut connection, id, secrets).await?;
        let open = run.calls().filter(|(.., result)| result.is_none()).map(|(_, call, _)| call);
        let needed = serde_json::to_string(&(run.caller(), open.collect::<Vec<_>>()))?;
        if let Some(label) = masked.into_iter().find(|label| needed.contains(&Veil::mask_of(label)))
        {
            return Err(Error::SecretChanged(label));
        }
        let writer = Writer::new(connection, lock, self.location.clone(), veil, &run);
        Ok((run, writer))
    }

    /// Loads a run to look at, with its secrets masked.
    pub async fn load(&self, id: &str) -> Result<Run, Error> {
        let (run, ..) = read(&mut *self.pool.acquire().await?, id, Secrets::default()).await?;
        Ok(run)
    }

    /// What was given to [`create`](Self::create).
    pub async fn setup(&self, id: &str) -> Result<Value, Error> {
        let row = self
            .pool
            .fetch_optional(query("select setup from haft_runs where id = $1").bind(id))
            .await?;
        Ok(serde_json::from_str(row.ok_or_else(|| Error::NotFound(id.into()))?.try_get(0)?)?)
    }

    /// The id of the one run whose id begins with `prefix`.
    pub async fn find(&self, prefix: &str) -> Result<String, Error> {
        let start = prefix.trim().to_ascii_lowercase();
        let select =
            query("select id from haft_runs where id >= $1 and id < $2 order by id limit 2");
        let rows = self.pool.fetch_all(select.bind(&start).bind(format!("{start}g"))).await?;
        let ids: Vec<String> = rows.iter().map(|row| row.try_get(0)).collect::<Result<_, _>>()?;
        let mut ids = ids.into_iter().filter(|id| !start.is_empty() && id.starts_with(&start));
        match (ids.next(), ids.next()) {
            (Some(id), None) => Ok(id),
            (Some(_), Some(_)) => Err(Error::Ambiguous(prefix.into())),
            (None, _) => Err(Error::NotFound(prefix.into())),
        }
    }

    /// The latest runs, newest first.
    pub async fn list(&self, limit: u32) -> Result<Vec<Summary>, Error> {
        let select = query("select summary from haft_runs order by started_at desc limit $1");
        let rows = self.pool.fetch_all(select.bind(i64::from(limit))).await?;
        rows.iter().map(|row| Ok(serde_json::from_str(row.try_get(0)?)?)).collect()
    }

    /// Deletes a run, unless a process holds it.
    pub async fn delete(&self, id: &str) -> Result<(), Error> {
        self.delete_through(&mut *self.pool.acquire().await?, id).await
    }

    /// Deletes the runs in which nothing has happened for `age` and that no process holds, and
    /// says how many there were.
    pub async fn delete_idle(&self, age: Duration) -> Result<u64, Error> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let idle = query("select run from haft_entries group by run having max(at) < $1");
        let mut connection = self.pool.acquire().await?;
        let mut deleted = 0;
        for row in
            connection.fetch_all(idle.bind(now.saturating_sub(age).as_micros() as i64)).await?
        {
            match self.delete_through(&mut connection, row.try_get(0)?).await {
                Ok(()) => deleted += 1,
                Err(Error::Busy(_) | Error::NotFound(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(deleted)
    }

    async fn delete_through(&self, connection: &mut AnyConnection, id: &str) -> Result<(), Error> {
        let lock = Lock::on_run(id, &self.location, connection).await?;
        let deleted =
            connection.execute(query("delete from haft_runs where id = $1").bind(id)).await;
        lock.release(connection).await;
        if deleted?.rows_affected() == 0 { Err(Error::NotFound(id.into())) } else { Ok(()) }
    }

    /// Waits for the connections to close, which lets SQLite tidy up its files.
    pub async fn close(self) {
        self.pool.close().await;
    }

    async fn hold(&self, id: &str) -> Result<(AnyConnection, Lock), Error> {
        let mut connection = self.pool.acquire().await?.detach();
        let lock = Lock::on_run(id, &self.location, &mut connection).await?;
        Ok((connection, lock))
    }
}

/// Also returns the labels of the secrets that stay masked.
async fn read(
    connection: &mut AnyConnection,
    id: &str,
    secrets: Secrets,
) -> Result<(Run, Veil, Vec<String>), Error> {
    let header = connection
        .fetch_optional(query("select format, nonce from haft_runs where id = $1").bind(id))
        .await?;
    let header = header.ok_or_else(|| Error::NotFound(id.into()))?;
    let format = u32::try_from(header.try_get::<i64, _>(0)?).unwrap_or(u32::MAX);
    if format > FORMAT_VERSION {
        return Err(InvalidRun::TooNew(format).into());
    }
    let veil = Veil { secrets, nonce: header.try_get(1)? };

    let select =
        query("select position, entries from haft_entries where run = $1 order by position");
    let (mut entries, mut masked) = (Vec::new(), Vec::new());
    for row in connection.fetch_all(select.bind(id)).await? {
        if row.try_get::<i64, _>(0)? != entries.len() as i64 {
            return Err(
                InvalidRun::Damaged { index: entries.len(), reason: "it is missing" }.into()
            );
        }
        entries.extend(veil.decode(row.try_get(1)?, &mut masked)?);
    }
    Ok((Run::from_entries(entries)?, veil, masked))
}
