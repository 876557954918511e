//! What this system can enforce.

#![expect(unsafe_code)]

use std::{fs, io, ptr, sync::LazyLock, thread};

use landlock::ABI;
use libc::{SECCOMP_FILTER_FLAG_NEW_LISTENER, SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, c_ulong};
use rustix::{process::getpid, thread::set_no_new_privs};

use super::{bpf::Program, child::check, supervisor};
use crate::Error;

/// The latest whose rights are used. The supervisor covers what an earlier one lacks.
const LATEST_USED: libc::c_long = 6;
const LANDLOCK_CREATE_RULESET_VERSION: u32 = 1;

#[derive(Clone, Copy)]
pub struct Kernel {
    pub landlock: ABI,
    pub filter_flags: c_ulong,
}

impl Kernel {
    pub fn probe() -> Result<Self, Error> {
        static PROBED: LazyLock<Result<Kernel, String>> = LazyLock::new(|| {
            let landlock = landlock_abi()?;
            can_read_children()?;
            let probe = thread::Builder::new().spawn(move || filter_flags(landlock));
            let probed = probe.map_err(|error| error.to_string())?.join();
            let filter_flags = probed.map_err(|_| "the probe of seccomp crashed")??;
            Ok(Kernel { landlock, filter_flags })
        });
        PROBED.clone().map_err(Error::NoSandbox)
    }
}

fn landlock_abi() -> Result<ABI, String> {
    let call = libc::SYS_landlock_create_ruleset;
    let none = ptr::null::<u8>();
    // SAFETY: with this flag the call reads nothing.
    let version = check(unsafe { libc::syscall(call, none, 0, LANDLOCK_CREATE_RULESET_VERSION) });
    match version {
        Ok(version) => Ok(ABI::from(version.min(LATEST_USED) as i32)),
        Err(error) if error.raw_os_error() == Some(libc::EOPNOTSUPP) => {
            Err("Landlock is switched off; add `landlock` to the kernel's `lsm=` option".into())
        }
        Err(error) => Err(format!(
            "Landlock, which came in Linux 5.13, is not in this kernel, or a container blocks it ({error})"
        )),
    }
}

fn can_read_children() -> Result<(), String> {
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    let may_trace =
        supervisor::own_capabilities().contains(rustix::thread::CapabilitySet::SYS_PTRACE);
    if scope.trim() == "3" || (scope.trim() == "2" && !may_trace) {
        return Err("kernel.yama.ptrace_scope is above 1, so a call cannot be supervised".into());
    }
    if fs::read_link("/proc/self").ok() != Some(getpid().to_string().into()) {
        return Err("/proc is not mounted for this process's PID namespace".into());
    }
    let byte = [0u8];
    supervisor::read_memory(getpid(), byte.as_ptr() as u64, &mut [0])
        .map(drop)
        .map_err(|error| format!("process_vm_readv is blocked ({error})"))
}

/// Puts a filter on the calling thread, which should then end.
fn filter_flags(landlock: ABI) -> Result<c_ulong, String> {
    let try_flags = |flags| {
        set_no_new_privs(true)?;
        Program::allow_all().install(flags).map(|_listener| flags)
    };
    let plain = SECCOMP_FILTER_FLAG_NEW_LISTENER;
    // It came with the second ABI, though not in every vendor's kernel.
    if landlock >= ABI::V2
        && let Ok(flags) = try_flags(plain | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
    {
        return Ok(flags);
    }
    try_flags(plain).map_err(|error: io::Error| match error.raw_os_error() {
        Some(libc::EBUSY) => "another seccomp supervisor already watches this process".into(),
        _ => format!("seccomp's notifications are not available ({error})"),
    })
}
