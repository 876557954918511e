//! Read-only SQLite connections between calls. Opening one costs more than most queries.

use std::{os::unix::fs::MetadataExt, path::Path};

use parking_lot::{Mutex, MutexGuard};
use rusqlite::Connection;

const MAX_IDLE: usize = 16;

/// Changes when a file is replaced or overwritten, which an open connection may not notice.
pub type Version = Option<(u64, u64, i64, i64)>;

#[derive(Debug, Default)]
pub struct Idle(Mutex<Vec<(Version, Connection)>>);

pub fn version_of(path: &Path) -> Version {
    let file = path.metadata().ok()?;
    Some((file.dev(), file.ino(), file.ctime(), file.ctime_nsec()))
}

impl Idle {
    pub fn take(&self, version: Version) -> Option<Connection> {
        let mut idle = self.lock();
        idle.retain(|(opened, _)| *opened == version);
        idle.pop().map(|(_, connection)| connection)
    }

    pub fn keep(&self, version: Version, connection: Connection) {
        let mut idle = self.lock();
        if version.is_some() && idle.len() < MAX_IDLE {
            idle.push((version, connection));
        }
    }

    fn lock(&self) -> MutexGuard<'_, Vec<(Version, Connection)>> {
        self.0.lock()
    }
}
