//! The handle that every path goes through.

use std::{
    io::{self, ErrorKind},
    path::{Component, Path, PathBuf},
    sync::Mutex,
};

use cap_std::fs::{Dir, File, OpenOptions, OpenOptionsExt};
use haft::{ToolError, text::quoted};

use crate::protected::{
    git_controls, importable_in, is_importable, is_sqlite_log, python_folders, route,
};

pub struct Root {
    pub handle: Dir,
    pub path: PathBuf,
    /// Keeps two runs from editing one file at once and losing one edit.
    pub writing: Mutex<()>,
    protected: Vec<PathBuf>,
    /// Closing one of these would drop the locks that this process holds on its database.
    databases: Vec<PathBuf>,
}

impl Root {
    pub fn open(path: &Path, protected: &[PathBuf]) -> io::Result<Self> {
        let path = path.canonicalize()?;
        let handle = Dir::open_ambient_dir(&path, cap_std::ambient_authority())?;
        let protected: Vec<_> =
            protected.iter().map(std::path::absolute).collect::<Result<_, _>>()?;
        let logs =
            protected.iter().filter(|file| is_sqlite_log(file)).filter_map(|log| route(log).pop());
        let stems = logs.filter_map(|log| {
            Some(log.strip_prefix(&path).ok()?.to_str()?.strip_suffix("-wal")?.to_owned())
        });
        let databases =
            stems.flat_map(|stem| [format!("{stem}-shm").into(), stem.into()]).collect();
        Ok(Self { handle, path, writing: Mutex::default(), protected, databases })
    }

    /// Opens a regular file. Without the flag, opening a named pipe would wait for ever.
    pub fn open_file(&self, path: &Path) -> io::Result<File> {
        if !self.databases.is_empty() && self.databases.contains(&self.handle.canonicalize(path)?) {
            return Err(io::Error::other("it is a database that is in use"));
        }
        let nonblocking = rustix::fs::OFlags::NONBLOCK.bits().cast_signed();
        let file =
            self.handle.open_with(path, OpenOptions::new().read(true).custom_flags(nonblocking))?;
        match file.metadata()? {
            about if about.is_file() => Ok(file),
            about if about.is_dir() => Err(io::Error::other("it is a folder; use list_files")),
            _ => Err(io::Error::other("it is not a regular file")),
        }
    }

    /// Where a write to `path` lands, with links followed. Refuses a protected place.
    pub fn writable(&self, path: &Path) -> io::Result<PathBuf> {
        let (mut existing, mut new) = (path, PathBuf::new());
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
        let relative: PathBuf =
            resolved.join(new).components().filter(|step| *step != Component::CurDir).collect();
        let absolute = self.path.join(&relative);

        // Some file systems ignore letter case.
        let folded = |path: &Path| PathBuf::from(path.to_string_lossy().to_lowercase());
        let controls = absolute.ancestors().skip(1).flat_map(git_controls);
        let python = python_folders(&self.protected);
        if python.iter().any(|folder| absolute.strip_prefix(folder).is_ok_and(is_importable)) {
            return Err(io::Error::other(
                "a tool's Python script would import it, so it is protected; use a subfolder",
            ));
        }
        let imported = python.iter().flat_map(|folder| importable_in(folder));
        let mut protected = self
            .protected
            .iter()
            .cloned()
            .chain(controls)
            .chain(imported)
            .flat_map(|path| route(&path));
        let in_git = folded(&relative).components().any(|step| step.as_os_str() == ".git");
        if in_git || protected.any(|protected| folded(&absolute).starts_with(folded(&protected))) {
            return Err(io::Error::other(
                "it is protected, because it decides what runs outside this tool",
            ));
        }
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
