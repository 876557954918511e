//! The protected paths that lie inside what a sandbox can write.

use std::{
    collections::{BTreeMap, VecDeque},
    fs::{self, Permissions},
    io::{self, ErrorKind},
    path::{Path, PathBuf},
};

use crate::protected::{git_controls, importable_in, python_folders, route, subfolders};

/// The search for repositories goes breadth first, and stops after this many folders.
const MAX_FOLDERS: usize = 5_000;

pub struct Guarded {
    writable: Vec<PathBuf>,
    named: Vec<PathBuf>,
    /// Folders that have a repository, or that one may appear in between calls.
    repositories: Vec<PathBuf>,
}

impl Guarded {
    pub fn new(writable: &[PathBuf], named: &[PathBuf]) -> Self {
        let mut repositories = writable.to_vec();
        // One further up may keep its hooks in here.
        let above = writable.iter().flat_map(|root| root.ancestors().skip(1));
        repositories.extend(above.filter(|folder| folder.join(".git").exists()).map(PathBuf::from));
        let mut folders: VecDeque<_> = writable.iter().flat_map(|root| subfolders(root)).collect();
        for _ in 0..MAX_FOLDERS {
            let Some(folder) = folders.pop_front() else { break };
            if folder.join(".git").exists() {
                repositories.push(folder.clone());
            }
            if !folder.ends_with(".git") {
                folders.extend(subfolders(&folder));
            }
        }
        let named = named.iter().filter_map(|path| std::path::absolute(path).ok()).collect();
        Self { writable: writable.to_vec(), named, repositories }
    }

    /// As they are now. Some may not exist.
    pub fn paths(&self) -> Vec<PathBuf> {
        let named = self.named.iter().filter(|_| !self.writable.is_empty()).cloned();
        let imported = self.python_folders().into_iter().flat_map(|folder| importable_in(&folder));
        let all = named
            .chain(imported)
            .chain(self.repositories.iter().flat_map(|folder| git_controls(folder)));
        let exposed = |path: &PathBuf| {
            self.writable.iter().any(|root| path.starts_with(root) || root.starts_with(path))
        };
        all.flat_map(|path| route(&path)).filter(exposed).collect()
    }

    fn python_folders(&self) -> Vec<PathBuf> {
        let mut folders = python_folders(&self.named);
        folders.retain(|folder| self.writable.iter().any(|root| folder.starts_with(root)));
        folders
    }

    /// Fails if a protected path cannot be looked at, since then it cannot be covered either.
    pub fn watch(&self) -> io::Result<Watch> {
        let mut watch = Watch {
            existing: Vec::new(),
            absent: Vec::new(),
            folders: BTreeMap::new(),
            modules: Vec::new(),
        };
        for path in self.paths() {
            let inside = |folder: &&Path| self.writable.iter().any(|root| folder.starts_with(root));
            let above = path.ancestors().skip(1).filter(inside);
            watch.folders.extend(
                above.filter_map(|folder| {
                    Some((folder.into(), folder.metadata().ok()?.permissions()))
                }),
            );
            match path.symlink_metadata() {
                Ok(_) => watch.existing.push(path),
                Err(error)
                    if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
                {
                    watch.absent.push(path)
                }
                Err(error) => {
                    return Err(io::Error::other(format!(
                        "cannot protect {}: {error}",
                        path.display()
                    )));
                }
            }
        }
        watch.modules = self
            .python_folders()
            .into_iter()
            .map(|folder| (importable_in(&folder), folder))
            .collect();
        Ok(watch)
    }
}

/// A mount can cover only what exists, and a placeholder would litter the project. So what is
/// absent before a call is made absent again after it, however it ends.
pub struct Watch {
    pub existing: Vec<PathBuf>,
    absent: Vec<PathBuf>,
    /// The folders above protected paths. Their modes go back too, or a call could hide one.
    folders: BTreeMap<PathBuf, Permissions>,
    /// What Python could import from each script's folder, and that folder.
    modules: Vec<(Vec<PathBuf>, PathBuf)>,
}

impl Watch {
    /// Says what had appeared, and what became of it.
    pub fn undo(&mut self) -> Vec<String> {
        for (folder, mode) in std::mem::take(&mut self.folders) {
            if folder.symlink_metadata().is_ok_and(|now| now.is_dir() && now.permissions() != mode)
            {
                let _ = fs::set_permissions(folder, mode);
            }
        }
        for (before, folder) in self.modules.drain(..) {
            self.absent.extend(
                importable_in(&folder).into_iter().filter(|module| !before.contains(module)),
            );
        }
        // If a link now stands on the way, it is what appeared. What it leads to is not ours.
        let appeared = self.absent.drain(..).filter_map(|path| route(&path).into_iter().next());
        // Moved and not deleted, because somebody else may have made it meanwhile.
        let set_aside = |path: PathBuf| {
            let aside = path.with_added_extension(format!("{:08x}.refused", fastrand::u32(..)));
            match fs::rename(&path, &aside) {
                Ok(()) => {
                    format!("{} is protected, and was moved to {}", path.display(), aside.display())
                }
                Err(error) => {
                    format!("{} is protected, and could not be moved away: {error}", path.display())
                }
            }
        };
        appeared.filter(|path| path.symlink_metadata().is_ok()).map(set_aside).collect()
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.undo();
    }
}
