//! The seccomp filter, which closes what Landlock leaves open.

use std::collections::BTreeMap;

use libc::*;
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule, sock_filter,
};

/// Every later call is answered "not implemented", since nobody here has judged it. That covers
/// the newer calls for attributes, and the x32 numbering of all the others.
const FIRST_UNKNOWN: u32 = 463;
/// The same on every architecture, and not in `libc` for all of them.
const FCHMODAT2: c_long = 452;
const FS_IOC_FSSETXATTR: u64 = 0x401c_5820;
const SOCKET_TYPE_MASK: u64 = 0xf;

const ALWAYS_REFUSED: &[c_long] = &[
    // A call's processes are found by their session, so none may leave it.
    SYS_setsid,
    // Other processes.
    SYS_ptrace,
    SYS_process_vm_readv,
    SYS_process_vm_writev,
    SYS_pidfd_getfd,
    SYS_kcmp,
    SYS_ioprio_set,
    SYS_migrate_pages,
    SYS_move_pages,
    SYS_process_madvise,
    SYS_perf_event_open,
    // Channels to them that have no path.
    SYS_shmget,
    SYS_shmat,
    SYS_shmctl,
    SYS_semget,
    SYS_semop,
    SYS_semtimedop,
    SYS_semctl,
    SYS_msgget,
    SYS_msgsnd,
    SYS_msgrcv,
    SYS_msgctl,
    SYS_mq_open,
    SYS_mq_unlink,
    SYS_add_key,
    SYS_request_key,
    SYS_keyctl,
    // Memory that no limit would count.
    SYS_memfd_create,
    // Ways to watch or open files that Landlock does not see.
    SYS_inotify_add_watch,
    SYS_fanotify_init,
    SYS_open_by_handle_at,
    // Ways around this filter or the mounts.
    SYS_io_uring_setup,
    SYS_unshare,
    SYS_setns,
    SYS_mount,
    SYS_umount2,
    SYS_open_tree,
    SYS_move_mount,
    SYS_mount_setattr,
    SYS_fsopen,
    SYS_fspick,
    SYS_bpf,
    SYS_userfaultfd,
    SYS_syslog,
];
const METADATA: &[c_long] = &[
    SYS_fchmod,
    SYS_fchmodat,
    FCHMODAT2,
    SYS_fchown,
    SYS_fchownat,
    SYS_utimensat,
    SYS_setxattr,
    SYS_lsetxattr,
    SYS_fsetxattr,
    SYS_removexattr,
    SYS_lremovexattr,
    SYS_fremovexattr,
];
#[cfg(target_arch = "x86_64")]
const OLD_METADATA: &[c_long] =
    &[SYS_chmod, SYS_chown, SYS_lchown, SYS_utime, SYS_utimes, SYS_futimesat];
#[cfg(not(target_arch = "x86_64"))]
const OLD_METADATA: &[c_long] = &[];
/// Allowed only with a first argument of 0, which means the caller itself.
const ONLY_ON_ITSELF: &[c_long] = &[
    SYS_prlimit64,
    SYS_sched_setaffinity,
    SYS_sched_setparam,
    SYS_sched_setscheduler,
    SYS_sched_setattr,
];

/// With `read_only_mounts`, the kernel already refuses metadata changes outside what is writable.
pub fn filter(network: bool, read_only_mounts: bool) -> Result<BpfProgram, BackendError> {
    use SeccompCmpOp::{Eq, MaskedEq, Ne};
    let when = |conditions: &[(u8, SeccompCmpOp, u64)]| {
        let condition = |(argument, op, value)| {
            SeccompCondition::new(argument, SeccompCmpArgLen::Dword, op, value)
        };
        SeccompRule::new(conditions.iter().cloned().map(condition).collect::<Result<_, _>>()?)
    };
    let metadata = METADATA.iter().chain(OLD_METADATA).filter(|_| !read_only_mounts);
    let mut refused: BTreeMap<_, _> =
        ALWAYS_REFUSED.iter().chain(metadata).map(|call| (*call, Vec::new())).collect();
    for call in ONLY_ON_ITSELF {
        refused.insert(*call, vec![when(&[(0, Ne, 0)])?]);
    }
    refused.insert(SYS_setpriority, vec![when(&[(0, Ne, 0)])?, when(&[(1, Ne, 0)])?]);
    refused.insert(
        SYS_clone,
        vec![when(&[(0, MaskedEq(CLONE_NEWUSER as u64), CLONE_NEWUSER as u64)])?],
    );

    let not_internet = when(&[(0, Ne, AF_INET as u64), (0, Ne, AF_INET6 as u64)])?;
    refused.insert(SYS_socket, if network { vec![not_internet] } else { Vec::new() });
    // One end of a datagram pair can still send to any address. For these, raw means the same.
    let datagram = |kind| when(&[(1, MaskedEq(SOCKET_TYPE_MASK), kind as u64)]);
    refused.insert(
        SYS_socketpair,
        vec![when(&[(0, Ne, AF_UNIX as u64)])?, datagram(SOCK_DGRAM)?, datagram(SOCK_RAW)?],
    );
    #[allow(clippy::unnecessary_cast, reason = "the type differs between C libraries")]
    let requests = [FS_IOC_SETFLAGS as u64, FS_IOC_SETVERSION as u64, FS_IOC_FSSETXATTR];
    refused.insert(
        SYS_ioctl,
        requests.into_iter().map(|request| when(&[(1, Eq, request)])).collect::<Result<_, _>>()?,
    );

    let architecture = std::env::consts::ARCH.try_into()?;
    let filter = SeccompFilter::new(
        refused,
        SeccompAction::Allow,
        SeccompAction::Errno(EPERM as u32),
        architecture,
    )?;
    Ok([not_implemented().into(), BpfProgram::try_from(filter)?].concat())
}

/// seccompiler has one action for a whole filter and no ranges, so this part is written out.
/// `clone3` hides its flags from a filter, and programs fall back to `clone` on this answer.
fn not_implemented() -> [sock_filter; 4] {
    let instruction = |code: u32, k, jt, jf| sock_filter { code: code as u16, jt, jf, k };
    [
        instruction(BPF_LD | BPF_W | BPF_ABS, 0, 0, 0),
        instruction(BPF_JMP | BPF_JGE | BPF_K, FIRST_UNKNOWN, 1, 0),
        instruction(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone3 as u32, 0, 1),
        instruction(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS as u32, 0, 0),
    ]
}
