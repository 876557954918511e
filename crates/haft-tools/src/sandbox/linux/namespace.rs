//! Reuses a mount namespace, since making and destroying one is half of a call's overhead.

use std::{
    fs::File,
    io,
    os::{fd::AsFd, unix::fs::MetadataExt},
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
    time::SystemTime,
};

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

/// Which file each mounted path is. When one is replaced from outside, its mount goes with it,
/// so the namespace no longer protects that path.
#[derive(PartialEq)]
pub struct Identities(Vec<(PathBuf, u64, u64, SystemTime)>);

impl Identities {
    /// `None` where a file system keeps no birth times, since inode numbers are reused.
    pub fn of<'a>(paths: impl Iterator<Item = &'a std::path::Path>) -> Option<Self> {
        let identify = |path: &std::path::Path| {
            let about = path.symlink_metadata().ok()?;
            Some((path.to_owned(), about.dev(), about.ino(), about.created().ok()?))
        };
        paths.map(identify).collect::<Option<_>>().map(Self)
    }
}

/// The namespaces that an earlier call made. That call cannot have changed them.
pub struct Namespace {
    identities: Identities,
    user: File,
    mount: File,
}

impl Namespace {
    /// Runs between `fork` and `exec`, so it must not allocate or lock.
    pub fn enter(&self) -> io::Result<()> {
        move_into_link_name_space(self.user.as_fd(), Some(LinkNameSpaceType::User))?;
        Ok(move_into_link_name_space(self.mount.as_fd(), Some(LinkNameSpaceType::Mount))?)
    }
}

#[derive(Default)]
pub struct Kept(Mutex<Option<Arc<Namespace>>>);

impl Kept {
    pub fn matching(&self, identities: &Identities) -> Option<Arc<Namespace>> {
        let kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        kept.clone().filter(|namespace| namespace.identities == *identities)
    }

    /// Takes hold of a child's namespaces, unless it has already ended.
    pub fn keep(&self, child: u32, identities: Identities) {
        let open = |kind| File::open(format!("/proc/{child}/ns/{kind}"));
        if let (Ok(user), Ok(mount)) = (open("user"), open("mnt")) {
            let namespace = Arc::new(Namespace { identities, user, mount });
            *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(namespace);
        }
    }
}
