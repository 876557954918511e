//! Locks that the system releases when their holder dies, so that none is ever stale.

use std::{
    fs::{self, File, TryLockError},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use sqlx::{Any, AnyConnection, Row, pool::PoolConnection};
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    Error, Location,
    location::{create_private_folder, private_file},
};

/// A named lock. In PostgreSQL it lasts as long as the connection that took it.
#[derive(Debug)]
pub struct Lock(Option<(PathBuf, File)>);

impl Lock {
    pub async fn on_run(
        id: &str,
        location: &Location,
        connection: &mut AnyConnection,
    ) -> Result<Self, Error> {
        Self::take(&format!("run {id}"), location, connection)
            .await?
            .ok_or_else(|| Error::Busy(id.into()))
    }

    /// A file's lock cannot be taken away.
    pub async fn evict(
        id: &str,
        location: &Location,
        connection: &mut AnyConnection,
    ) -> Result<(), Error> {
        let end_holder = "select pg_terminate_backend(pid) from pg_locks \
            where locktype = 'advisory' and (classid::bigint << 32 | objid::bigint) = $1 \
            and database = (select oid from pg_database where datname = current_database())";
        if let Location::Postgres(_) = location {
            sqlx::query(end_holder)
                .bind(key_of(&format!("run {id}")).cast_signed())
                .execute(connection)
                .await?;
        }
        Ok(())
    }

    /// If this fails, the connection is broken, and that releases the lock too.
    pub async fn release(self, connection: &mut AnyConnection) {
        if self.0.is_none() {
            let _ = sqlx::raw_sql("do $$ begin perform pg_advisory_unlock_all(); end $$")
                .execute(connection)
                .await;
        }
    }

    /// Returns `None` if somebody else holds it.
    pub async fn take(
        name: &str,
        location: &Location,
        connection: &mut AnyConnection,
    ) -> Result<Option<Self>, Error> {
        let key = key_of(name);
        let Location::File(journal) = location else {
            let query = sqlx::query("select pg_try_advisory_lock($1)").bind(key.cast_signed());
            return Ok(query
                .fetch_one(connection)
                .await?
                .try_get::<bool, _>(0)?
                .then_some(Self(None)));
        };
        let folder = journal.with_added_extension("locks");
        create_private_folder(&folder)?;
        let path = folder.join(format!("{key:016x}"));
        let file = lock_file(&path).map_err(Error::file(&path))?;
        Ok(file.map(|file| Self(Some((path, file)))))
    }
}

fn key_of(name: &str) -> u64 {
    xxh3_64(format!("haft {name}").as_bytes())
}

fn lock_file(path: &Path) -> std::io::Result<Option<File>> {
    loop {
        let file = private_file().create(true).open(path)?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(error),
        }
        // Otherwise the last holder removed it between the opening and the locking.
        if file.metadata()?.nlink() > 0 {
            return Ok(Some(file));
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        if let Some((path, _)) = &self.0 {
            let _ = fs::remove_file(path);
        }
    }
}

/// A run's lock, and the connection that it is held through. That goes back to its pool only once
/// the lock is released, and is closed otherwise.
#[derive(Debug)]
pub struct Held {
    connection: Option<PoolConnection<Any>>,
    lock: Option<Lock>,
}

impl Held {
    pub async fn take(
        id: &str,
        location: &Location,
        connection: PoolConnection<Any>,
    ) -> Result<Self, Error> {
        let mut held = Self { connection: Some(connection), lock: None };
        held.lock = Some(Lock::on_run(id, location, held.connection()?).await?);
        Ok(held)
    }

    pub fn connection(&mut self) -> Result<&mut AnyConnection, Error> {
        Ok(self.connection.as_deref_mut().ok_or(sqlx::Error::PoolClosed)?)
    }

    pub async fn release(mut self) {
        if let Some((lock, connection)) = self.lock.take().zip(self.connection.as_mut()) {
            lock.release(connection).await;
            self.connection = None;
        }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        drop(self.connection.take().map(PoolConnection::detach));
    }
}
