//! What the model must not read or change, even inside a root that it was given.

mod git;
mod private;
mod python;

use std::{
    cell::OnceCell,
    collections::HashMap,
    os::fd::AsFd,
    path::{Path, PathBuf},
};

use crate::links::route;

/// Paths that no tool may change, because they decide what later runs unconfined. A list of
/// paths converts to one. A repository's configuration and hooks need no listing.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Protected {
    paths: Vec<PathBuf>,
    python_scripts: Vec<PathBuf>,
}

impl Protected {
    /// Adds a file or folder, which need not exist.
    pub fn path(mut self, path: impl Into<PathBuf>) -> Self {
        self.paths.extend(std::path::absolute(path.into()));
        self
    }

    /// Adds a file that may run unconfined. For a Python script, that includes whatever it could
    /// import from its own folder.
    pub fn code(mut self, path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        if path.extension().is_some_and(|extension| extension == "py") {
            self.python_scripts.extend(std::path::absolute(&path));
        }
        self.path(path)
    }

    /// The Python scripts whose folders are protected too.
    pub fn python_scripts(&self) -> &[PathBuf] {
        &self.python_scripts
    }

    pub(crate) fn paths(&self) -> &[PathBuf] {
        &self.paths
    }

    pub(crate) fn extend(&mut self, more: Self) {
        self.paths.extend(more.paths);
        self.python_scripts.extend(more.python_scripts);
    }
}

impl<I: IntoIterator<Item: Into<PathBuf>>> From<I> for Protected {
    fn from(paths: I) -> Self {
        paths.into_iter().fold(Self::default(), Self::code)
    }
}

/// Why a path is out of a tool's reach.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("it is protected, because it decides what runs outside this tool")]
    Protected,
    #[error(
        "it is protected, because {} runs unconfined and could import it; moving that script to \
         a folder of its own lifts this",
        .0.display()
    )]
    Importable(PathBuf),
    #[error("it holds secrets; listing it in `readable` lifts this")]
    Private,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Change {
    /// Of this one name: its content, its attributes, or whether it exists.
    Entry,
    /// A folder or a link comes or goes, and with it all that lies below.
    Subtree,
}

/// Decides which files are private. Every path that it is given must be canonical.
#[derive(Debug, Default)]
pub(crate) struct Privacy {
    roots: Vec<PathBuf>,
    listed: Vec<PathBuf>,
}

impl Privacy {
    /// A `readable` folder that holds a whole root says nothing about the files in that root.
    pub fn new(roots: Vec<PathBuf>, readable: &[PathBuf]) -> Self {
        let holds_a_root = |path: &PathBuf| roots.iter().any(|root| root.starts_with(path));
        let listed = readable.iter().filter(|path| !holds_a_root(path)).cloned().collect();
        Self { roots, listed }
    }

    /// Checks a file before it is opened. `asked` is the name that led to it, perhaps a link's.
    pub fn check_name(&self, path: &Path, asked: &Path) -> Result<(), Refusal> {
        self.refuse_if(path, || {
            let is_named = private::has_private_name(path) || private::has_private_name(asked);
            (is_named && !path.is_dir()) || private::is_journal(path)
        })
    }

    /// Checks a regular file once it is open.
    pub fn check_content(&self, path: &Path, file: impl AsFd) -> Result<(), Refusal> {
        self.refuse_if(path, || private::holds_private_key(file))
    }

    fn refuse_if(&self, path: &Path, is_private: impl FnOnce() -> bool) -> Result<(), Refusal> {
        if self.covers(path) && is_private() { Err(Refusal::Private) } else { Ok(()) }
    }

    pub fn covers(&self, path: &Path) -> bool {
        self.roots.iter().any(|root| path.starts_with(root))
            && !self.listed.iter().any(|listed| path.starts_with(listed))
    }

    /// Whether moving a folder to this place could make a private file in it readable.
    pub fn would_expose(&self, place: &Path) -> bool {
        self.listed.iter().any(|listed| place.starts_with(listed) || listed.starts_with(place))
    }
}

/// Judges the changes of one call. It looks at the disk only when asked, and remembers what it
/// saw, so a repository that the call itself makes is the call's own.
pub(crate) struct ChangeGuard<'a> {
    protected: &'a Protected,
    named: OnceCell<Vec<PathBuf>>,
    /// What controls the repository in each folder, if there is one.
    repositories: HashMap<PathBuf, Vec<PathBuf>>,
}

impl<'a> ChangeGuard<'a> {
    pub fn new(protected: &'a Protected) -> Self {
        Self { protected, named: OnceCell::new(), repositories: HashMap::new() }
    }

    /// `path` must be canonical up to its last part.
    pub fn check(&mut self, path: &Path, change: Change) -> Result<(), Refusal> {
        let folded = fold_case(path);
        let is_touched = |protected: &PathBuf| {
            folded.starts_with(protected)
                || (change == Change::Subtree && protected.starts_with(&folded))
        };
        let named = self.named.get_or_init(|| routes(&self.protected.paths));
        if named.iter().any(is_touched) || private::is_journal(path) {
            return Err(Refusal::Protected);
        }
        for folder in path.ancestors().skip(usize::from(change == Change::Entry)) {
            let controls = self.repositories.entry(folder.to_owned());
            if controls.or_insert_with(|| routes(&git::controls(folder))).iter().any(is_touched) {
                return Err(Refusal::Protected);
            }
        }
        for script in &self.protected.python_scripts {
            let real = route(script).pop().unwrap_or_default();
            let folder = real.parent().unwrap_or(&real);
            let may_be_package = change == Change::Subtree && path.parent() == Some(folder);
            if may_be_package || python::could_import(folder, path) {
                return Err(Refusal::Importable(script.clone()));
            }
        }
        Ok(())
    }

    /// Says that something else now lies at this place.
    pub fn forget(&mut self, place: &Path) {
        self.repositories.retain(|folder, _| !folder.starts_with(place));
    }
}

fn routes(paths: &[PathBuf]) -> Vec<PathBuf> {
    paths.iter().flat_map(|path| route(path)).map(|path| fold_case(&path)).collect()
}

/// Some file systems ignore letter case.
pub(crate) fn fold_case(path: &Path) -> PathBuf {
    path.to_string_lossy().to_lowercase().into()
}
