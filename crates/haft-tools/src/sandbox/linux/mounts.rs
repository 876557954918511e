//! A mount namespace in which only the writable paths are writable. Unlike Landlock, it can
//! exclude a path inside one of them, and it covers metadata.

#![expect(unsafe_code)]

use std::{
    collections::BTreeMap,
    ffi::{CStr, CString, OsStr},
    io,
    os::unix::{ffi::OsStrExt, process::CommandExt},
    path::{Path, PathBuf},
    process::Command,
    sync::{Arc, LazyLock},
};

use rustix::{
    fs::{CWD, Mode, OFlags},
    mount::{MoveMountFlags, OpenTreeFlags, move_mount, open_tree},
    process::{chdir, getegid, geteuid},
    thread::{UnshareFlags, unshare_unsafe},
};

use super::{
    child::check,
    namespace::{Identities, Kept, Namespace},
};

pub struct Mounts {
    /// The user and group stay what they are.
    id_maps: [(&'static CStr, String); 3],
    /// Each path, outermost first, and whether it is writable.
    binds: Vec<(CString, bool)>,
    folder: CString,
    /// A namespace that already has these mounts.
    ready: Option<Arc<Namespace>>,
}

impl Mounts {
    /// Uses the kept namespace if it still fits. Otherwise, returns what to keep the new one under.
    pub fn reuse(&mut self, kept: &Kept) -> Option<Identities> {
        let paths =
            self.binds.iter().map(|(path, _)| Path::new(OsStr::from_bytes(path.to_bytes())));
        let identities = Identities::of(paths)?;
        self.ready = kept.matching(&identities);
        self.ready.is_none().then_some(identities)
    }

    pub fn new(
        writable: &[PathBuf],
        temporary: &Path,
        protected: &[PathBuf],
        folder: Option<&Path>,
    ) -> io::Result<Self> {
        // A mount point cannot be renamed, so no folder above a protected path can be swapped.
        let inside = |path: &&Path| writable.iter().any(|root| path.starts_with(root));
        let above = protected.iter().flat_map(|path| path.ancestors().skip(1).filter(inside));
        let all =
            writable.iter().chain(protected).map(PathBuf::as_path).chain([temporary]).chain(above);
        let binds: BTreeMap<_, _> =
            all.map(|path| (path, !protected.iter().any(|p| path.starts_with(p)))).collect();

        let c_string = |path: &Path| CString::new(path.as_os_str().as_bytes());
        let (user, group) = (geteuid().as_raw(), getegid().as_raw());
        Ok(Self {
            id_maps: [
                (c"/proc/self/setgroups", "deny".into()),
                (c"/proc/self/uid_map", format!("{user} {user} 1")),
                (c"/proc/self/gid_map", format!("{group} {group} 1")),
            ],
            binds: binds
                .into_iter()
                .map(|(path, writable)| Ok((c_string(path)?, writable)))
                .collect::<io::Result<_>>()?,
            folder: c_string(folder.unwrap_or(Path::new("/")))?,
            ready: None,
        })
    }

    /// Runs between `fork` and `exec`, so it must not allocate or lock.
    pub fn enter(&self) -> io::Result<()> {
        self.ready.as_ref().map_or_else(|| self.build(), |namespace| namespace.enter())?;
        // The working folder is still on a mount that is now covered.
        Ok(chdir(self.folder.as_c_str())?)
    }

    fn build(&self) -> io::Result<()> {
        // SAFETY: the child has one thread, and its table of files is not unshared.
        unsafe { unshare_unsafe(UnshareFlags::NEWUSER | UnshareFlags::NEWNS) }?;
        for (file, map) in &self.id_maps {
            rustix::io::write(
                rustix::fs::open(*file, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?,
                map.as_bytes(),
            )?;
        }
        set_attributes(c"/", libc::MOUNT_ATTR_RDONLY, 0, libc::AT_RECURSIVE)?;
        for (path, writable) in &self.binds {
            let whole = OpenTreeFlags::OPEN_TREE_CLONE
                | OpenTreeFlags::OPEN_TREE_CLOEXEC
                | OpenTreeFlags::AT_RECURSIVE;
            let tree = open_tree(CWD, path.as_c_str(), whole | OpenTreeFlags::AT_SYMLINK_NOFOLLOW)?;
            move_mount(tree, c"", CWD, path.as_c_str(), MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?;
            if *writable {
                // A mount that was read-only to begin with stays so.
                let clear = |depth| set_attributes(path, 0, libc::MOUNT_ATTR_RDONLY, depth);
                let _ = clear(libc::AT_RECURSIVE).or_else(|_| clear(0));
            } else {
                set_attributes(path, libc::MOUNT_ATTR_RDONLY, 0, libc::AT_RECURSIVE)?;
            }
        }
        Ok(())
    }
}

fn set_attributes(path: &CStr, attr_set: u64, attr_clr: u64, flags: libc::c_int) -> io::Result<()> {
    // Otherwise, what the host mounts later would arrive here writable.
    let propagation = libc::MS_PRIVATE as _;
    let attributes = libc::mount_attr { attr_set, attr_clr, propagation, userns_fd: 0 };
    let (flags, size) = (flags | libc::AT_SYMLINK_NOFOLLOW, size_of_val(&attributes));
    // SAFETY: both pointers are valid for the call, and the size is that of the structure.
    check(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            libc::AT_FDCWD,
            path.as_ptr(),
            flags,
            &attributes,
            size,
        )
    })
}

/// Containers and AppArmor refuse user namespaces in several ways, so the only test is to try.
pub fn are_possible() -> bool {
    static POSSIBLE: LazyLock<bool> = LazyLock::new(|| {
        let Ok(mounts) = Mounts::new(&[], Path::new("/dev"), &[], None) else { return false };
        let mut command = Command::new("/bin/sh");
        // SAFETY: `enter` makes system calls on data prepared here. It does not allocate or lock.
        unsafe { command.args(["-c", ""]).env_clear().pre_exec(move || mounts.enter()) };
        command.status().is_ok_and(|status| status.success())
    });
    *POSSIBLE
}
