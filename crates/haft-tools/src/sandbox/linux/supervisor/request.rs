//! What a notified system call asks for.

#![expect(non_upper_case_globals, reason = "the names are the kernel's")]

use libc::*;
use rustix::fs::{AtFlags, Mode, OFlags, RenameFlags};

use super::listener::Notification;

/// The same on every architecture, and not in `libc` for all of them.
const FCHMODAT2: c_long = 452;
#[cfg(target_arch = "x86_64")]
const RENAMEAT: c_long = SYS_renameat;
#[cfg(not(target_arch = "x86_64"))]
const RENAMEAT: c_long = 38;

/// They change files, and always go to the supervisor.
pub const FILE_CALLS: &[c_long] = &[
    SYS_mkdirat,
    SYS_mknodat,
    SYS_unlinkat,
    RENAMEAT,
    SYS_renameat2,
    SYS_linkat,
    SYS_symlinkat,
    SYS_truncate,
    SYS_fchmod,
    SYS_fchmodat,
    FCHMODAT2,
    SYS_fchown,
    SYS_fchownat,
    SYS_utimensat,
];
#[cfg(target_arch = "x86_64")]
pub const OLD_FILE_CALLS: &[c_long] = &[
    SYS_creat,
    SYS_mkdir,
    SYS_mknod,
    SYS_unlink,
    SYS_rmdir,
    SYS_rename,
    SYS_link,
    SYS_symlink,
    SYS_chmod,
    SYS_chown,
    SYS_lchown,
];
#[cfg(not(target_arch = "x86_64"))]
pub const OLD_FILE_CALLS: &[c_long] = &[];
/// Their first argument is the target.
pub const SIGNAL_CALLS: &[c_long] =
    &[SYS_kill, SYS_tkill, SYS_tgkill, SYS_rt_sigqueueinfo, SYS_rt_tgsigqueueinfo];
/// The same, where 0 is the caller itself.
pub const TUNING_CALLS: &[c_long] = &[
    SYS_prlimit64,
    SYS_sched_setaffinity,
    SYS_sched_setparam,
    SYS_sched_setscheduler,
    SYS_sched_setattr,
];

/// A file, as a system call names it.
#[derive(Clone, Copy)]
pub struct Named {
    /// A descriptor of the caller's, or `AT_FDCWD`.
    pub folder: c_int,
    /// The address of a path from there, or `None` for the descriptor itself.
    pub path: Option<u64>,
    pub flags: AtFlags,
}

pub enum Request {
    Open(Named, OFlags, Mode),
    MakeFolder(Named, Mode),
    MakeNode(Named, u32),
    Remove(Named),
    Rename(Named, Named, RenameFlags),
    Link(Named, Named),
    Symlink {
        target: u64,
        link: Named,
    },
    Truncate(Named, u64),
    ChangeMode(Named, Mode),
    ChangeOwner {
        file: Named,
        user: u32,
        group: u32,
    },
    ChangeTimes {
        file: Named,
        times: u64,
    },
    /// Signals or tunes a process or, if the number is negative, a group.
    Reach(pid_t),
    NewSession,
    /// An IPv4 or IPv6 socket that the filter does not allow.
    Socket,
    Listen {
        socket: c_int,
        backlog: c_int,
    },
    Connect {
        socket: c_int,
        address: u64,
        length: usize,
    },
}

impl Request {
    pub fn decode(notification: &Notification) -> Option<Self> {
        let Notification { call, arguments: [a, b, c, d, e, _], .. } = *notification;
        Some(match call {
            SYS_openat => Self::Open(at(a, b, 0), open_flags(c), mode(d)),
            SYS_mkdirat => Self::MakeFolder(at(a, b, 0), mode(c)),
            SYS_mknodat => Self::MakeNode(at(a, b, 0), c as u32),
            SYS_unlinkat => Self::Remove(at(a, b, c)),
            RENAMEAT => Self::Rename(at(a, b, 0), at(c, d, 0), RenameFlags::empty()),
            SYS_renameat2 => {
                Self::Rename(at(a, b, 0), at(c, d, 0), RenameFlags::from_bits_retain(e as u32))
            }
            SYS_linkat if e & AT_SYMLINK_FOLLOW as u64 != 0 => Self::Link(at(a, b, e), at(c, d, 0)),
            SYS_linkat => Self::Link(at(a, b, e | NOFOLLOW), at(c, d, 0)),
            SYS_symlinkat => Self::Symlink { target: a, link: at(b, c, 0) },
            SYS_truncate => Self::Truncate(here(a, 0), b),
            SYS_fchmod => Self::ChangeMode(descriptor(a), mode(b)),
            SYS_fchmodat => Self::ChangeMode(at(a, b, 0), mode(c)),
            FCHMODAT2 => Self::ChangeMode(at(a, b, d), mode(c)),
            SYS_fchown => Self::owner(descriptor(a), b, c),
            SYS_fchownat => Self::owner(at(a, b, e), c, d),
            SYS_utimensat if b == 0 => Self::ChangeTimes { file: descriptor(a), times: c },
            SYS_utimensat => Self::ChangeTimes { file: at(a, b, d), times: c },
            SYS_setsid => Self::NewSession,
            SYS_socket => Self::Socket,
            SYS_listen => Self::Listen { socket: a as c_int, backlog: b as c_int },
            SYS_connect => {
                Self::Connect { socket: a as c_int, address: b, length: c as u32 as usize }
            }
            // Only `F_SETOWN` comes here.
            SYS_fcntl => Self::Reach(c as pid_t),
            _ if SIGNAL_CALLS.contains(&call) || TUNING_CALLS.contains(&call) => {
                Self::Reach(a as pid_t)
            }
            _ => return Self::decode_old(call, [a, b, c]),
        })
    }

    #[cfg(target_arch = "x86_64")]
    fn decode_old(call: c_long, [a, b, c]: [u64; 3]) -> Option<Self> {
        Some(match call {
            SYS_open => Self::Open(here(a, 0), open_flags(b), mode(c)),
            SYS_creat => {
                Self::Open(here(a, 0), OFlags::CREATE | OFlags::WRONLY | OFlags::TRUNC, mode(b))
            }
            SYS_mkdir => Self::MakeFolder(here(a, 0), mode(b)),
            SYS_mknod => Self::MakeNode(here(a, 0), b as u32),
            SYS_unlink => Self::Remove(here(a, 0)),
            SYS_rmdir => Self::Remove(here(a, AT_REMOVEDIR as u64)),
            SYS_rename => Self::Rename(here(a, 0), here(b, 0), RenameFlags::empty()),
            SYS_link => Self::Link(here(a, NOFOLLOW), here(b, 0)),
            SYS_symlink => Self::Symlink { target: a, link: here(b, 0) },
            SYS_chmod => Self::ChangeMode(here(a, 0), mode(b)),
            SYS_chown => Self::owner(here(a, 0), b, c),
            SYS_lchown => Self::owner(here(a, NOFOLLOW), b, c),
            _ => return None,
        })
    }

    #[cfg(not(target_arch = "x86_64"))]
    fn decode_old(_: c_long, _: [u64; 3]) -> Option<Self> {
        None
    }

    fn owner(file: Named, user: u64, group: u64) -> Self {
        Self::ChangeOwner { file, user: user as u32, group: group as u32 }
    }
}

const NOFOLLOW: u64 = AT_SYMLINK_NOFOLLOW as u64;

fn at(folder: u64, path: u64, flags: u64) -> Named {
    Named {
        folder: folder as c_int,
        path: Some(path),
        flags: AtFlags::from_bits_retain(flags as u32),
    }
}

fn here(path: u64, flags: u64) -> Named {
    at(AT_FDCWD as u64, path, flags)
}

fn descriptor(number: u64) -> Named {
    Named { folder: number as c_int, path: None, flags: AtFlags::EMPTY_PATH }
}

fn open_flags(bits: u64) -> OFlags {
    OFlags::from_bits_retain(bits as u32)
}

fn mode(bits: u64) -> Mode {
    Mode::from_bits_truncate(bits as u32)
}
