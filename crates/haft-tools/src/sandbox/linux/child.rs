//! What a child does to itself between `fork` and `exec`. Nothing here may allocate or lock.

#![expect(unsafe_code)]

use std::{
    io::{self, IoSlice},
    mem::MaybeUninit,
    os::fd::{AsFd, AsRawFd, OwnedFd},
    sync::Arc,
};

use rustix::{
    net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg},
    process::{Resource, Rlimit, getpid, getrlimit, set_child_subreaper, setrlimit, setsid},
    thread::{CapabilitySet, CapabilitySets, set_capabilities, set_no_new_privs},
};

use super::{ResourceLimits, bpf::Program};

/// The kernel counts threads, so each process is allowed several.
const THREADS_PER_PROCESS: u64 = 8;

pub struct Plan {
    pub ruleset: OwnedFd,
    pub filter: Arc<Program>,
    pub filter_flags: libc::c_ulong,
    pub capabilities: CapabilitySet,
    pub limits: Vec<(Resource, u64)>,
    /// Takes the child's id, and the listener of its filter.
    pub supervisor: Arc<OwnedFd>,
}

pub fn rlimits(limits: Option<ResourceLimits>) -> Vec<(Resource, u64)> {
    let mut all = vec![(Resource::Core, 0)];
    if let Some(limits) = limits {
        // The kernel's limit counts all of the user's threads, which the system's total bounds.
        let running = u64::from(rustix::system::sysinfo().procs);
        let threads = limits.processes.saturating_mul(THREADS_PER_PROCESS);
        all.push((Resource::Nproc, running.saturating_add(threads)));
        all.push((Resource::Data, limits.memory));
        all.push((Resource::Fsize, limits.file_size));
    }
    all
}

impl Plan {
    pub fn enter(&self) -> io::Result<()> {
        // A session of its own also takes away the terminal.
        setsid()?;
        // Yama lets the supervisor read only descendants, which an orphan would cease to be.
        set_child_subreaper(Some(getpid()))?;
        for &(resource, limit) in &self.limits {
            let limit = Some(limit.min(getrlimit(resource).current.unwrap_or(u64::MAX)));
            setrlimit(resource, Rlimit { current: limit, maximum: limit })?;
        }
        keep_only(self.capabilities)?;
        set_no_new_privs(true)?;
        // SAFETY: both calls take only integers.
        unsafe {
            check(libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC))?;
            check(libc::syscall(libc::SYS_landlock_restrict_self, self.ruleset.as_raw_fd(), 0))?;
        }
        let listener = self.filter.install(self.filter_flags)?;

        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        let descriptors = [listener.as_fd()];
        control.push(SendAncillaryMessage::ScmRights(&descriptors));
        let id = getpid().as_raw_nonzero().get().to_ne_bytes();
        sendmsg(&self.supervisor, &[IoSlice::new(&id)], &mut control, SendFlags::NOSIGNAL)?;
        Ok(())
    }
}

/// Drops the calling thread's other capabilities.
pub fn keep_only(kept: CapabilitySet) -> io::Result<()> {
    let inheritable = CapabilitySet::empty();
    Ok(set_capabilities(None, CapabilitySets { effective: kept, permitted: kept, inheritable })?)
}

pub fn check(result: libc::c_long) -> io::Result<libc::c_long> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
