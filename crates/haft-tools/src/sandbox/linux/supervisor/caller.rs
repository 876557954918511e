//! The thread that made a system call, and the files that its arguments name.
//!
//! Each argument is copied once, and each path is resolved once, to a handle. The checks and the
//! act both use that handle, so nothing that the caller changes meanwhile can part them.

use std::{
    ffi::{CStr, OsStr},
    os::{
        fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
        unix::ffi::OsStrExt,
    },
    path::{Path, PathBuf},
};

use rustix::{
    fs::{self, AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags},
    io::{Errno, Result},
    process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open},
};

use super::{listener::read_memory, request::Named};
use crate::process::procfs;

const PATH_MAX: usize = libc::PATH_MAX as usize;
/// Most paths fit in this, and the end of a page is a multiple of it.
const CHUNK: usize = 256;
const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);
/// Spellings of the caller's own descriptors, which would otherwise mean the supervisor's.
const OWN_DESCRIPTORS: [&str; 3] = ["/dev/fd", "/proc/self/fd", "/proc/thread-self/fd"];
const OWN_LINKS: [(&str, &str); 5] = [
    ("/dev/stdin", "fd/0"),
    ("/dev/stdout", "fd/1"),
    ("/dev/stderr", "fd/2"),
    ("/proc/self/cwd", "cwd"),
    ("/proc/self/exe", "exe"),
];

pub struct Caller<'a> {
    pub thread: Pid,
    /// Stands in for `/dev/shm`, where semaphores live.
    pub temporary: &'a Path,
}

/// A path from a folder, or from `/`. An empty one is the folder itself, which may be any file.
pub struct Location {
    folder: Option<OwnedFd>,
    pub path: PathBuf,
}

/// A file that exists.
pub struct Found {
    pub handle: OwnedFd,
    /// Canonical or, for a pipe and the like, not absolute.
    pub path: PathBuf,
    pub kind: FileType,
}

/// A name in a folder, which may be free.
pub struct Entry {
    pub folder: OwnedFd,
    /// With any slashes that followed it, which the kernel heeds.
    pub name: PathBuf,
    /// Canonical up to the name.
    pub path: PathBuf,
}

impl Caller<'_> {
    pub fn bytes<const N: usize>(&self, address: u64, length: usize) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        let wanted = bytes.get_mut(..length).ok_or(Errno::INVAL)?;
        if read_memory(self.thread, address, wanted)? < length {
            return Err(Errno::FAULT);
        }
        Ok(bytes)
    }

    pub fn path(&self, mut address: u64) -> Result<PathBuf> {
        let mut path = Vec::new();
        while path.len() < PATH_MAX {
            let length = CHUNK - address as usize % CHUNK;
            let chunk = self.bytes::<CHUNK>(address, length)?;
            if let Ok(end) = CStr::from_bytes_until_nul(&chunk[..length]) {
                path.extend(end.to_bytes());
                return Ok(OsStr::from_bytes(&path).into());
            }
            path.extend(&chunk[..length]);
            address += length as u64;
        }
        Err(Errno::NAMETOOLONG)
    }

    pub fn locate(&self, named: Named) -> Result<Location> {
        let path = named.path.map(|address| self.path(address)).transpose()?.unwrap_or_default();
        if path.as_os_str().is_empty() && !named.flags.contains(AtFlags::EMPTY_PATH) {
            return Err(Errno::NOENT);
        }
        self.locate_path(named.folder, path)
    }

    pub fn locate_path(&self, folder: libc::c_int, path: PathBuf) -> Result<Location> {
        if path.is_relative() {
            let link = if folder == libc::AT_FDCWD { "cwd".into() } else { format!("fd/{folder}") };
            let folder = self.follow(&link).map_err(|_| Errno::BADF)?;
            return Ok(Location { folder: Some(folder), path });
        }
        if let Some((link, rest)) = own_link(&path) {
            return Ok(Location { folder: Some(self.follow(&link)?), path: rest.into() });
        }
        let path = match path.strip_prefix("/dev/shm") {
            Ok(name) => self.temporary.join(name),
            Err(_) => path,
        };
        Ok(Location { folder: None, path })
    }

    pub fn find(&self, named: Named) -> Result<Found> {
        self.locate(named)?.find(!named.flags.contains(AtFlags::SYMLINK_NOFOLLOW))
    }

    pub fn entry(&self, named: Named) -> Result<Entry> {
        self.locate(named)?.entry()
    }

    /// `mode` without what the caller's umask takes away.
    pub fn masked(&self, mode: Mode) -> Mode {
        let umask = self.status("Umask").and_then(|octal| u32::from_str_radix(&octal, 8).ok());
        mode - Mode::from_bits_truncate(umask.unwrap_or(0o077))
    }

    pub fn process(&self) -> Result<Pid> {
        self.status("Tgid").and_then(|id| procfs::parse_pid(&id)).ok_or(Errno::SRCH)
    }

    /// The very socket that the caller holds, since a socket cannot be opened again.
    pub fn socket(&self, number: libc::c_int) -> Result<OwnedFd> {
        let process = pidfd_open(self.process()?, PidfdFlags::empty())?;
        pidfd_getfd(process, number, PidfdGetfdFlags::empty())
    }

    fn follow(&self, link: &str) -> Result<OwnedFd> {
        fs::open(format!("/proc/{}/{link}", self.thread), HANDLE, Mode::empty())
    }

    fn status(&self, key: &str) -> Option<String> {
        let status = procfs::read(self.thread, "status");
        let status = String::from_utf8_lossy(&status);
        let value = status.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'))?;
        Some(value.trim().to_owned())
    }
}

/// The caller's own link in `/proc` that a path begins with, and the rest of the path.
fn own_link(path: &Path) -> Option<(String, &Path)> {
    if let Some(rest) = OWN_DESCRIPTORS.iter().find_map(|start| path.strip_prefix(start).ok()) {
        let mut parts = rest.iter();
        let number: u32 = parts.next()?.to_str()?.parse().ok()?;
        return Some((format!("fd/{number}"), parts.as_path()));
    }
    OWN_LINKS
        .iter()
        .find_map(|(start, link)| Some((link.to_string(), path.strip_prefix(start).ok()?)))
}

impl Location {
    pub fn find(&self, follow_link: bool) -> Result<Found> {
        let handle = match &self.folder {
            Some(folder) if self.path.as_os_str().is_empty() => rustix::io::dup(folder)?,
            _ if follow_link => self.resolve(&self.path, HANDLE)?,
            _ => self.resolve(&self.path, HANDLE | OFlags::NOFOLLOW)?,
        };
        let kind = FileType::from_raw_mode(fs::fstat(&handle)?.st_mode);
        Ok(Found { path: path_of(&handle)?, handle, kind })
    }

    pub fn entry(&self) -> Result<Entry> {
        let bytes = self.path.as_os_str().as_bytes();
        let end = bytes.iter().rposition(|byte| *byte != b'/').ok_or(Errno::EXIST)? + 1;
        let start = bytes[..end].iter().rposition(|byte| *byte == b'/').map_or(0, |at| at + 1);
        let as_path = |bytes| Path::new(OsStr::from_bytes(bytes));
        let folder = self.resolve(&as_path(&bytes[..start]).join("."), HANDLE)?;
        let path = path_of(&folder)?.join(as_path(&bytes[start..end]));
        Ok(Entry { folder, name: as_path(&bytes[start..]).into(), path })
    }

    /// A link in `/proc` would lead to the supervisor's own files, so none is followed.
    fn resolve(&self, path: &Path, flags: OFlags) -> Result<OwnedFd> {
        let folder: BorrowedFd = self.folder.as_ref().map_or(CWD, AsFd::as_fd);
        fs::openat2(folder, path, flags, Mode::empty(), ResolveFlags::NO_MAGICLINKS)
    }
}

impl Entry {
    /// What has this name, without following a link.
    pub fn find(&self) -> Result<Found> {
        let name = self.name.components().as_path();
        let handle = fs::openat(&self.folder, name, HANDLE | OFlags::NOFOLLOW, Mode::empty())?;
        let kind = FileType::from_raw_mode(fs::fstat(&handle)?.st_mode);
        Ok(Found { handle, path: self.path.clone(), kind })
    }

    /// Where it leads, if it is a symbolic link.
    pub fn target(self) -> Option<Location> {
        let target = fs::readlinkat(&self.folder, &self.name, Vec::new()).ok()?;
        Some(Location {
            folder: Some(self.folder),
            path: OsStr::from_bytes(target.to_bytes()).into(),
        })
    }
}

impl Found {
    /// A path that leads to this very file, for calls that take no handle.
    pub fn link(&self) -> String {
        link_to(&self.handle)
    }

    pub fn reopen(&self, flags: OFlags) -> Result<OwnedFd> {
        fs::open(self.link(), flags | OFlags::CLOEXEC | OFlags::NOCTTY, Mode::empty())
    }
}

fn link_to(handle: &OwnedFd) -> String {
    format!("/proc/thread-self/fd/{}", handle.as_raw_fd())
}

/// A deleted file is judged by the name that it had.
fn path_of(handle: &OwnedFd) -> Result<PathBuf> {
    let path = fs::readlink(link_to(handle), Vec::new())?;
    let is_deleted =
        || fs::stat(&path).map(|at| at.st_ino) != fs::fstat(handle).map(|it| it.st_ino);
    let shortened = path.to_bytes().strip_suffix(b" (deleted)").filter(|_| is_deleted());
    Ok(OsStr::from_bytes(shortened.unwrap_or(path.to_bytes())).into())
}
