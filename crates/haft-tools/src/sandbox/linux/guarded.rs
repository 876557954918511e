//! The protected paths that lie inside what a sandbox can write.

use std::{collections::VecDeque, fs, path::PathBuf};

use crate::protected::{git_controls, route, subfolders};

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
        let all = named.chain(self.repositories.iter().flat_map(|folder| git_controls(folder)));
        let exposed = |path: &PathBuf| {
            self.writable.iter().any(|root| path.starts_with(root) || root.starts_with(path))
        };
        all.flat_map(|path| route(&path)).filter(exposed).collect()
    }

    pub fn watch(&self) -> Watch {
        let (existing, absent) =
            self.paths().into_iter().partition(|path| path.symlink_metadata().is_ok());
        Watch { existing, absent }
    }
}

/// A mount can cover only what exists, and a placeholder would litter the project. So what is
/// absent before a call is made absent again after it, however it ends.
pub struct Watch {
    pub existing: Vec<PathBuf>,
    absent: Vec<PathBuf>,
}

impl Watch {
    /// Returns the paths that had appeared.
    pub fn undo(mut self) -> Vec<String> {
        self.remove_new()
    }

    fn remove_new(&mut self) -> Vec<String> {
        let mut removed = Vec::new();
        for path in self.absent.drain(..) {
            // If a link now stands on the way, it is what appeared. What it leads to is not ours.
            let Some(appeared) =
                route(&path).into_iter().next().filter(|p| p.symlink_metadata().is_ok())
            else {
                continue;
            };
            if fs::remove_file(&appeared).or_else(|_| fs::remove_dir_all(&appeared)).is_ok() {
                removed.push(appeared.display().to_string());
            }
        }
        removed
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.remove_new();
    }
}
