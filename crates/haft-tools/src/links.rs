//! Where a path really leads.

use std::{
    fs,
    path::{Component, Path, PathBuf},
};

/// The system gives up on a chain of symbolic links at this length too.
pub const MAX_LINKS: usize = 40;

/// Where a path leads, even if its end does not exist yet, and each symbolic link on the way.
/// Replacing any of them would change what the path means.
pub fn route(path: &Path) -> Vec<PathBuf> {
    let mut links = Vec::new();
    let end = follow(
        PathBuf::new(),
        &std::path::absolute(path).unwrap_or_else(|_| path.into()),
        &mut links,
    );
    links.push(end);
    links
}

/// The first symbolic link on the way to `path` that lies inside one of `folders`, which must be
/// canonical. Whoever can write there decides where it leads.
pub fn link_within(path: &Path, folders: &[PathBuf]) -> Option<PathBuf> {
    let mut links = route(path);
    links.pop();
    links.into_iter().find(|link| folders.iter().any(|folder| link.starts_with(folder)))
}

fn follow(mut place: PathBuf, path: &Path, links: &mut Vec<PathBuf>) -> PathBuf {
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => _ = place.pop(),
            step => place.push(step),
        }
        if links.len() < MAX_LINKS
            && let Ok(target) = fs::read_link(&place)
        {
            links.push(place.clone());
            place.pop();
            place = follow(place, &target, links);
        }
    }
    place
}
