//! Creating, finding, loading and deleting runs.

use std::{
    collections::HashMap,
    time::{Duration, SystemTime},
};

use futures_util::TryStreamExt;
use haft::{
    Caller, Run, Secrets, StopReason,
    journal::Durability,
    run::{Doubts, FORMAT_VERSION},
};
use serde_json::Value;
use sqlx::{AnyConnection, AnyPool, Connection, Executor, Row, any::AnyPoolOptions, query};

use crate::{
    Error, Filter, Location, Summary, Writer,
    codec::SecretCodec,
    lock::{Held, Lock},
    migrate::migrate,
    read::{Read, is_stored, read},
    summary::started_at,
    writer::{CLOSE_TIMEOUT, EntryRow, append, insert_into},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const DELETED_AT_ONCE: usize = 200;
const MAX_CONNECTIONS: u32 = 16_384;

/// A database of runs. Any number of processes may share one. Clones are cheap.
#[derive(Clone, Debug)]
pub struct Store {
    pool: AnyPool,
    location: Location,
}

impl Store {
    /// Opens a journal, creating it or bringing its tables up to date if need be.
    pub async fn open(location: Location) -> Result<Self, Error> {
        sqlx::any::install_default_drivers();
        let location = location.prepare()?;
        let settings = location.connection_settings();
        // Unlike the pool, a single connection reports why it failed, and at once.
        if let Location::Postgres(url) = &location {
            AnyConnection::connect(url).await.map_err(explain_pooler)?.close().await?;
        }
        let pool = AnyPoolOptions::new()
            .acquire_timeout(CONNECT_TIMEOUT)
            // Each run that is held takes one, so the database sets the limit.
            .max_connections(MAX_CONNECTIONS)
            .idle_timeout(IDLE_TIMEOUT)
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
        let mut held = Held::take(run.id(), &self.location, self.pool.acquire().await?).await?;
        let codec = SecretCodec::new(secrets)?;
        self.insert(held.connection()?, durability, std::slice::from_ref(run), setup, &codec)
            .await?;
        Ok(Writer::new(held, self.location.clone(), codec, run))
    }

    /// Stores runs that have ended, in one transaction.
    pub(crate) async fn archive(
        &self,
        runs: &[Run],
        setup: &Value,
        secrets: Secrets,
    ) -> Result<(), Error> {
        let mut connection = self.pool.acquire().await?;
        self.insert(&mut connection, Durability::Crash, runs, setup, &SecretCodec::new(secrets)?)
            .await
    }

    async fn insert(
        &self,
        connection: &mut AnyConnection,
        durability: Durability,
        runs: &[Run],
        setup: &Value,
        codec: &SecretCodec,
    ) -> Result<(), Error> {
        let mut insert = insert_into("haft_runs", runs.len(), 6);
        for run in runs {
            insert = insert
                .bind(run.id())
                .bind(started_at(run).cast_signed())
                .bind(i64::from(FORMAT_VERSION))
                .bind(&codec.nonce)
                .bind(setup.to_string())
                .bind(Summary::encode(run, &codec.secrets)?);
        }
        let rows = runs.iter().map(|run| EntryRow::new(run, 0, codec));
        let rows = rows.collect::<Result<Vec<_>, _>>()?;
        connection.execute(self.location.durability_setting(durability)).await?;
        let mut transaction = connection.begin().await?;
        transaction.execute(insert).await?;
        append(&mut transaction, &rows).await?;
        Ok(transaction.commit().await?)
    }

    /// Loads a run and holds it for this process. Fails if another process holds it.
    pub async fn resume(&self, id: &str, secrets: Secrets) -> Result<(Run, Writer), Error> {
        self.resume_from(id, None, secrets).await
    }

    /// The same, reading only what is new since a copy that was last held with these secrets.
    pub async fn resume_from(
        &self,
        id: &str,
        known: Option<Run>,
        secrets: Secrets,
    ) -> Result<(Run, Writer), Error> {
        let (run, writer, masked) = self.take_up(id, known, secrets).await?;
        if !masked.is_empty() {
            let open = run.calls().filter(|(.., result)| result.is_none()).map(|(_, call, _)| call);
            let needed = serde_json::to_string(&(run.caller(), open.collect::<Vec<_>>()))?;
            if let Some(label) =
                masked.into_iter().find(|label| needed.contains(&SecretCodec::mask_of(label)))
            {
                writer.close().await;
                return Err(Error::SecretChanged(label));
            }
        }
        Ok((run, writer))
    }

    /// Holds a run with its secrets masked. It can be cancelled so, but must not be driven.
    pub(crate) async fn hold_masked(&self, id: &str) -> Result<(Run, Writer), Error> {
        self.take_up(id, None, Secrets::default()).await.map(|(run, writer, _)| (run, writer))
    }

    async fn take_up(
        &self,
        id: &str,
        known: Option<Run>,
        secrets: Secrets,
    ) -> Result<(Run, Writer, Vec<String>), Error> {
        let mut held = Held::take(id, &self.location, self.pool.acquire().await?).await?;
        let known = match known {
            Some(run) if is_stored(held.connection()?, &run).await? => Some(run),
            _ => None,
        };
        let from = known.as_ref().map_or(0, |run| run.entries().len());
        let Read { entries, codec, masked } = read(held.connection()?, id, from, secrets).await?;
        let run = match known {
            Some(mut run) => run.extend(entries).map(|()| run)?,
            None => Run::from_entries(entries)?,
        };
        let writer = Writer::new(held, self.location.clone(), codec, &run);
        Ok((run, writer, masked))
    }

    /// Takes a run away from whichever process holds it in PostgreSQL, such as a frozen one.
    /// That process can then store nothing, and so starts no further write.
    pub async fn evict(&self, id: &str) -> Result<(), Error> {
        Lock::evict(id, &self.location, &mut *self.pool.acquire().await?).await
    }

    /// Loads a run to look at, with its secrets masked.
    pub async fn load(&self, id: &str) -> Result<Run, Error> {
        let found = read(&mut *self.pool.acquire().await?, id, 0, Secrets::default()).await?;
        Ok(Run::from_entries(found.entries)?)
    }

    /// Whether anything has been stored since this copy of a run was loaded.
    pub async fn has_more_than(&self, run: &Run) -> Result<bool, Error> {
        let select =
            query("select position from haft_entries where run = $1 and position >= $2 limit 1");
        Ok(self
            .pool
            .fetch_optional(select.bind(run.id()).bind(run.entries().len() as i64))
            .await?
            .is_some())
    }

    /// Adds to a run what has been stored since it was loaded, and says whether there was any.
    pub async fn catch_up(&self, run: &mut Run) -> Result<bool, Error> {
        let from = run.entries().len();
        let found =
            read(&mut *self.pool.acquire().await?, run.id(), from, Secrets::default()).await?;
        run.extend(found.entries)?;
        Ok(run.entries().len() > from)
    }

    /// What was given to [`create`](Self::create).
    pub async fn setup(&self, id: &str) -> Result<Value, Error> {
        let row = self
            .pool
            .fetch_optional(query("select setup from haft_runs where id = $1").bind(id))
            .await?;
        Ok(serde_json::from_str(row.ok_or_else(|| Error::NotFound(id.into()))?.try_get(0)?)?)
    }

    /// Replaces what was given to [`create`](Self::create). Hold the run first.
    pub async fn replace_setup(&self, id: &str, setup: &Value) -> Result<(), Error> {
        let update = query("update haft_runs set setup = $1 where id = $2");
        self.pool.execute(update.bind(setup.to_string()).bind(id)).await?;
        Ok(())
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
        let select = query("select summary, id from haft_runs order by started_at desc limit $1");
        let rows = self.pool.fetch_all(select.bind(i64::from(limit))).await?;
        rows.iter().map(Summary::decode).collect()
    }

    /// The latest runs that pass a filter, each with its caller.
    pub async fn list_where(&self, filter: &Filter, limit: u32) -> Result<Vec<Summary>, Error> {
        let fits = |summary: &Summary| {
            let callers = filter.caller.as_ref().zip(summary.caller.as_ref());
            filter.stop.is_none_or(|stop| stop == summary.stop)
                && callers.is_none_or(|(wanted, caller)| wanted == caller)
        };
        let clue = filter.stop.flatten().map(|stop| stop.to_string()).unwrap_or_default();
        // Any run of format 1 may turn out to be another caller's.
        let most = if filter.caller.is_some() { u32::MAX } else { limit };
        let candidates = match filter {
            Filter { caller: None, stop: None } => self.list(limit).await?,
            _ => self.latest_where(&clue, most, fits).await?,
        };
        let mut found = Vec::new();
        for mut summary in candidates {
            if found.len() == limit as usize {
                break;
            }
            if summary.caller.is_none() {
                let run = self.load(&summary.id).await.ok();
                summary.caller =
                    Some(run.and_then(|it| it.caller().id.clone()).unwrap_or_default());
            }
            found.extend(Some(summary).filter(fits));
        }
        Ok(found)
    }

    /// The latest runs whose id, prompt or stop holds this text, whatever its letter case.
    pub async fn search(&self, text: &str, limit: u32) -> Result<Vec<Summary>, Error> {
        let wanted = text.trim().to_lowercase();
        let holds_it = |summary: &Summary| {
            let stop = summary.stop.map(|stop| stop.to_string()).unwrap_or_default();
            [&summary.id, &summary.prompt, &stop]
                .iter()
                .any(|field| field.to_lowercase().contains(&wanted))
        };
        self.latest_where(&wanted, limit, holds_it).await
    }

    /// The latest runs that wait for a decision.
    pub async fn waiting(&self, limit: u32) -> Result<Vec<Summary>, Error> {
        let stop = StopReason::Waiting;
        self.latest_where(&stop.to_string(), limit, |summary| summary.stop == Some(stop)).await
    }

    /// Every summary that `fits` must hold `text`, in lower case.
    async fn latest_where(
        &self,
        text: &str,
        limit: u32,
        fits: impl Fn(&Summary) -> bool,
    ) -> Result<Vec<Summary>, Error> {
        // The database narrows them down by the longest word that JSON and it both leave alone.
        let clue = text.split(|c: char| !c.is_ascii_alphanumeric()).max_by_key(|word| word.len());
        let select = query(
            "select summary, id from haft_runs where lower(summary) like $1 order by started_at desc",
        );
        let mut rows = self.pool.fetch(select.bind(format!("%{}%", clue.unwrap_or_default())));
        let mut found = Vec::new();
        while found.len() < limit as usize
            && let Some(row) = rows.try_next().await?
        {
            found.extend(Some(Summary::decode(&row)?).filter(&fits));
        }
        Ok(found)
    }

    /// Each caller's unsettled doubts, from the calls that a server with these secrets stored.
    pub async fn doubts(&self, secrets: &Secrets) -> Result<HashMap<Caller, Doubts>, Error> {
        let select = query(
            r#"select id from haft_runs where setup = 'null'
            and summary like '%"changes_doubts":true%' order by started_at"#,
        );
        let mut connection = self.pool.acquire().await?;
        let mut by_caller = HashMap::<Caller, Doubts>::new();
        for row in connection.fetch_all(select).await? {
            let found = read(&mut connection, row.try_get(0)?, 0, secrets.clone()).await?;
            let mut run = Run::from_entries(found.entries)?;
            // A write that a crash left open counts too.
            run.cancel();
            by_caller.entry(run.caller().clone()).or_default().learn_from(&run);
        }
        Ok(by_caller)
    }

    /// A number that changes with each [`count_write`](Self::count_write), in any process.
    pub async fn write_count(&self) -> Result<u64, Error> {
        let row = self.pool.fetch_one("select count from haft_writes").await?;
        Ok(row.try_get::<i64, _>(0)?.cast_unsigned())
    }

    /// Tells the processes that share this journal that their cached results may be stale.
    pub async fn count_write(&self) -> Result<(), Error> {
        self.pool.execute("update haft_writes set count = count + 1").await?;
        Ok(())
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
        let before = now.saturating_sub(age).as_micros() as i64;
        let mut deleted = 0;
        // One commit for each run would be slow, and one for all would keep every writer waiting.
        for batch in connection.fetch_all(idle.bind(before)).await?.chunks(DELETED_AT_ONCE) {
            let mut transaction = connection.begin().await?;
            let mut locks = Vec::new();
            for row in batch {
                let id: &str = row.try_get(0)?;
                match Lock::on_run(id, &self.location, &mut transaction).await {
                    Ok(lock) => locks.push(lock),
                    Err(Error::Busy(_)) => continue,
                    Err(error) => return Err(error),
                }
                let delete = query(
                    "delete from haft_runs where id = $1 \
                     and not exists (select 1 from haft_entries where run = $1 and at >= $2)",
                );
                deleted += transaction.execute(delete.bind(id).bind(before)).await?.rows_affected();
            }
            transaction.commit().await?;
            // In PostgreSQL, releasing one releases all.
            if let Some(lock) = locks.pop() {
                lock.release(&mut connection).await;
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
        let _ = tokio::time::timeout(CLOSE_TIMEOUT, self.pool.close()).await;
    }
}

/// The driver always sends this parameter, and PgBouncer refuses it unless it is told otherwise.
fn explain_pooler(error: sqlx::Error) -> Error {
    if !error.to_string().contains("extra_float_digits") {
        return error.into();
    }
    let advice =
        "give PgBouncer `ignore_startup_parameters = extra_float_digits` and `pool_mode = session`";
    Error::Database(format!("{error}; {advice}").into())
}
