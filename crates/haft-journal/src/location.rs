//! Where a journal is, and all that differs between the two databases apart from locks.

use std::{
    ffi::OsString,
    fmt,
    fs::{DirBuilder, OpenOptions},
    io::ErrorKind,
    path::{Path, PathBuf},
};

use haft::journal::Durability;
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};

use crate::Error;

/// Where runs are stored.
#[derive(Clone)]
pub enum Location {
    /// A SQLite file on a local disk. It is created on first use, readable only by its owner.
    File(PathBuf),
    /// A `postgres://` URL.
    Postgres(String),
}

impl Location {
    /// A PostgreSQL URL, or else a file's path.
    pub fn parse(text: impl Into<OsString>) -> Self {
        let text = text.into();
        let is_url =
            |url: &&str| ["postgres://", "postgresql://"].iter().any(|s| url.starts_with(s));
        text.to_str()
            .filter(is_url)
            .map_or_else(|| Self::File(text.clone().into()), |url| Self::Postgres(url.into()))
    }

    /// The database's file and those that are kept beside it, whether they exist or not.
    pub fn files(&self) -> Vec<PathBuf> {
        let Self::File(path) = self else { return Vec::new() };
        let with =
            |suffix: &str| PathBuf::from(OsString::from_iter([path.as_os_str(), suffix.as_ref()]));
        ["", "-wal", "-shm", "-journal", ".locks"].map(with).into()
    }

    /// Creates the file if need be. Its path is resolved, so that all names for it share locks.
    pub(crate) fn prepare(self) -> Result<Self, Error> {
        let Self::File(path) = self else { return Ok(self) };
        create_private_folder(path.parent().unwrap_or(&path))?;
        // Only a new file is opened: closing one would drop this process's SQLite locks on it.
        if let Err(error) = private_file().create_new(true).open(&path)
            && error.kind() != ErrorKind::AlreadyExists
        {
            return Err(Error::file(path)(error));
        }
        let path = path.canonicalize().map_err(Error::file(path))?;
        // The ready tools know a journal by this folder, and keep it from the model.
        create_private_folder(&path.with_added_extension("locks"))?;
        Ok(Self::File(path))
    }

    pub(crate) fn url(&self) -> String {
        match self {
            Self::File(path) => format!(
                "sqlite:{}",
                percent_encode(path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC)
            ),
            Self::Postgres(url) => url.clone(),
        }
    }

    pub(crate) fn connection_settings(&self) -> &'static str {
        match self {
            Self::File(_) => {
                "pragma busy_timeout = 60000; pragma secure_delete = on; pragma fullfsync = on"
            }
            // A machine that vanishes then loses its locks within a minute.
            Self::Postgres(_) => {
                "set client_min_messages = warning; set tcp_keepalives_idle = 20; \
                 set tcp_keepalives_interval = 10; set tcp_keepalives_count = 3"
            }
        }
    }

    /// Sets whether the next commits wait for the disk.
    pub(crate) fn durability_setting(&self, durability: Durability) -> &'static str {
        match (self, durability) {
            (Self::File(_), Durability::Crash) => "pragma synchronous = normal",
            (Self::File(_), Durability::PowerLoss) => "pragma synchronous = full",
            (Self::Postgres(_), Durability::Crash) => "set synchronous_commit = off",
            (Self::Postgres(_), Durability::PowerLoss) => "set synchronous_commit = on",
        }
    }
}

// A URL may hold a password.
impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.fmt(f),
            Self::Postgres(_) => f.write_str("PostgreSQL"),
        }
    }
}

pub(crate) fn create_private_folder(path: &Path) -> Result<(), Error> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path).map_err(Error::file(path))
}

pub(crate) fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true);
    options
}
