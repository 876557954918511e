//! What a child does to itself between `fork` and `exec`. Nothing here may allocate or lock.

#![expect(unsafe_code)]

use std::{
    io,
    os::fd::{AsRawFd, OwnedFd},
    sync::Arc,
};

use rustix::{
    process::{
        Resource, Rlimit, Signal, getrlimit, set_parent_process_death_signal, setrlimit, setsid,
    },
    thread::{CapabilitySet, CapabilitySets, set_capabilities, set_no_new_privs},
};
use seccompiler::BpfProgram;

use super::{ResourceLimits, mounts::Mounts};

/// The kernel counts threads, so each process is allowed several.
const THREADS_PER_PROCESS: u64 = 8;

pub struct Plan {
    mounts: Option<Mounts>,
    ruleset: OwnedFd,
    filter: Arc<BpfProgram>,
    limits: [(Resource, u64); 4],
}

impl Plan {
    pub fn new(
        mounts: Option<Mounts>,
        ruleset: OwnedFd,
        filter: Arc<BpfProgram>,
        limits: ResourceLimits,
    ) -> Self {
        // The kernel's limit counts all of the user's threads, which the system's total bounds.
        let running = u64::from(rustix::system::sysinfo().procs);
        let limits = [
            (Resource::Data, limits.memory),
            (Resource::Fsize, limits.file_size),
            (
                Resource::Nproc,
                running.saturating_add(limits.processes.saturating_mul(THREADS_PER_PROCESS)),
            ),
            (Resource::Core, 0),
        ];
        Self { mounts, ruleset, filter, limits }
    }

    pub fn enter(&self) -> io::Result<()> {
        // A session of its own also takes away the terminal.
        setsid()?;
        if let Some(mounts) = &self.mounts {
            mounts.enter()?;
        }
        for (resource, limit) in self.limits {
            let limit = Some(limit.min(getrlimit(resource).current.unwrap_or(u64::MAX)));
            setrlimit(resource, Rlimit { current: limit, maximum: limit })?;
        }
        let none = CapabilitySet::empty();
        set_capabilities(
            None,
            CapabilitySets { effective: none, permitted: none, inheritable: none },
        )?;
        set_no_new_privs(true)?;
        set_parent_process_death_signal(Some(Signal::KILL))?;
        // SAFETY: both calls take only integers.
        unsafe {
            check(libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC))?;
            check(libc::syscall(libc::SYS_landlock_restrict_self, self.ruleset.as_raw_fd(), 0))?;
        }
        seccompiler::apply_filter(&self.filter).map_err(|_| io::Error::last_os_error())
    }
}

pub fn check(result: libc::c_long) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
