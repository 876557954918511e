//! Locks that the system releases when their holder dies, so that none is ever stale.

use std::{
    fs::{self, File, TryLockError},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use sqlx::{AnyConnection, Row};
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
        let key = xxh3_64(format!("haft {name}").as_bytes());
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
