//! The handle that every path goes through.

use std::{
    io::{self, ErrorKind},
    path::{Component, Path, PathBuf},
};

use cap_std::fs::{Dir, File, OpenOptions, OpenOptionsExt};
use haft::{ToolError, text::quoted};
use parking_lot::Mutex;
use rustix::fs::OFlags;

use crate::{
    Protected,
    links::route,
    protected::{Change, ChangeGuard, Privacy, Refusal, fold_case},
};

pub struct Root {
    pub handle: Dir,
    pub path: PathBuf,
    /// Keeps two runs from editing one file at once and losing one edit.
    pub writing: Mutex<()>,
    protected: Protected,
    privacy: Privacy,
    /// Closing one of these would drop the locks that this process holds on its database.
    databases: Vec<PathBuf>,
}

impl Root {
    pub fn open(path: &Path, readable: &[PathBuf], protected: Protected) -> io::Result<Self> {
        let path = path.canonicalize()?;
        let handle = Dir::open_ambient_dir(&path, cap_std::ambient_authority())?;
        let mut databases = Vec::new();
        for file in protected.paths().iter().filter_map(|file| route(file).pop()) {
            if let Some(database) = file.to_string_lossy().strip_suffix("-wal") {
                databases.extend([database.into(), format!("{database}-shm").into()]);
            }
        }
        let privacy = Privacy::new(vec![path.clone()], readable);
        Ok(Self { handle, path, writing: Mutex::default(), protected, privacy, databases })
    }

    /// Opens a regular file that is not private.
    pub fn open_file(&self, path: &Path) -> io::Result<File> {
        self.open_resolved(&self.handle.canonicalize(path)?, path)
    }

    /// The same for a path without links, to which `asked` has led.
    pub fn open_resolved(&self, path: &Path, asked: &Path) -> io::Result<File> {
        let absolute = self.path.join(path);
        self.privacy.check_name(&absolute, asked).map_err(io::Error::other)?;
        if self.databases.contains(&absolute) {
            return Err(io::Error::other("it is a database that is in use"));
        }
        // Without the first, opening a named pipe would wait for ever.
        let flags = (OFlags::NONBLOCK | OFlags::NOFOLLOW).bits().cast_signed();
        let file =
            self.handle.open_with(path, OpenOptions::new().read(true).custom_flags(flags))?;
        match file.metadata()? {
            about if about.is_file() => {}
            about if about.is_dir() => {
                return Err(io::Error::other("it is a folder; use list_files"));
            }
            _ => return Err(io::Error::other("it is not a regular file")),
        }
        self.privacy.check_content(&absolute, &file).map_err(io::Error::other)?;
        Ok(file)
    }

    /// Where `path` leads from the root, with links followed. Its end need not exist.
    pub fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        let mut existing = path;
        let mut new = PathBuf::new();
        let resolved = loop {
            match self.handle.canonicalize(Path::new(".").join(existing)) {
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    let (Some(name), Some(parent)) = (existing.file_name(), existing.parent())
                    else {
                        return Err(error);
                    };
                    (new, existing) = (Path::new(name).join(new), parent);
                }
                resolved => break resolved?,
            }
        };
        Ok(resolved.join(new).components().filter(|step| *step != Component::CurDir).collect())
    }

    /// Where a write to `path` lands. Refuses a protected place.
    pub fn writable(&self, path: &Path) -> io::Result<PathBuf> {
        let relative = self.resolve(path)?;
        if fold_case(&relative).iter().any(|step| step == ".git") {
            return Err(io::Error::other(Refusal::Protected));
        }
        let mut guard = ChangeGuard::new(&self.protected);
        guard.check(&self.path.join(&relative), Change::Entry).map_err(io::Error::other)?;
        Ok(relative)
    }
}

/// Words a failure for the model.
pub fn cannot(verb: &str, path: &str) -> impl Fn(io::Error) -> ToolError {
    move |error| {
        let why = match (error.kind(), error.raw_os_error()) {
            (ErrorKind::NotFound, _) => {
                "there is no such file or folder; list_files shows what there is".into()
            }
            // cap-std's own refusal.
            (ErrorKind::PermissionDenied, None) => {
                "it is outside the root; give a relative path within it".into()
            }
            _ => error.to_string(),
        };
        ToolError::new(format!("Cannot {verb} {}: {why}.", quoted([path])))
    }
}
