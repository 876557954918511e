//! Which system calls are refused, and which go to the supervisor.

use std::collections::BTreeMap;

use libc::*;

use super::{
    bpf::{
        Action::{Allow, Fail, Notify},
        Program, Rule,
        Test::{self, Equals, HasAny, Masked},
    },
    policy::{Network, Policy},
    supervisor::{FILE_CALLS, OLD_FILE_CALLS, SIGNAL_CALLS, TUNING_CALLS},
};

/// Every later call is answered "not implemented", since nobody here has judged it. That covers
/// the newer calls for attributes, and the x32 numbering of all the others.
const FIRST_UNKNOWN: c_long = 463;
const F_SETOWN_EX: u32 = 15;
const SOCKET_TYPE_MASK: u32 = 0xf;

const REFUSED: &[c_long] = &[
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
    SYS_process_mrelease,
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
    // Ways around this filter, or around the paths that the supervisor sees.
    SYS_io_uring_setup,
    SYS_fanotify_init,
    SYS_open_by_handle_at,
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
    // The C library uses `utimensat` for these.
    #[cfg(target_arch = "x86_64")]
    SYS_utime,
    #[cfg(target_arch = "x86_64")]
    SYS_utimes,
    #[cfg(target_arch = "x86_64")]
    SYS_futimesat,
];
/// Memory that no limit would count, and a way to watch folders that cannot be read.
const REFUSED_WHEN_NARROW: &[c_long] = &[SYS_memfd_create, SYS_inotify_add_watch];
/// A filter cannot see their flags or targets. On this answer, programs use the older calls.
const NOT_IMPLEMENTED: &[c_long] = &[SYS_clone3, SYS_openat2, SYS_pidfd_send_signal];
/// Programs go on without these where a file system has none.
const EXTENDED_ATTRIBUTES: &[c_long] = &[
    SYS_setxattr,
    SYS_lsetxattr,
    SYS_fsetxattr,
    SYS_removexattr,
    SYS_lremovexattr,
    SYS_fremovexattr,
];

type Rules = BTreeMap<c_long, Rule>;

pub fn for_policy(policy: &Policy) -> Program {
    let mut rules = Rules::new();
    let when_narrow = if policy.is_narrow() { REFUSED_WHEN_NARROW } else { &[] };
    for (calls, rule) in [
        (REFUSED, Rule::always(Fail(EPERM))),
        (when_narrow, Rule::always(Fail(EPERM))),
        (NOT_IMPLEMENTED, Rule::always(Fail(ENOSYS))),
        (EXTENDED_ATTRIBUTES, Rule::always(Fail(EOPNOTSUPP))),
        (FILE_CALLS, Rule::always(Notify)),
        (OLD_FILE_CALLS, Rule::always(Notify)),
        (SIGNAL_CALLS, Rule::always(Notify)),
        (TUNING_CALLS, Rule::always(Notify).unless([Equals(0, 0)], Allow)),
    ] {
        rules.extend(calls.iter().map(|call| (*call, rule.clone())));
    }
    #[cfg(target_arch = "x86_64")]
    rules.insert(SYS_open, open(1, policy));
    rules.insert(SYS_openat, open(2, policy));
    rules.insert(SYS_ioctl, ioctl());
    add_processes(&mut rules);
    add_sockets(&mut rules, policy.network);
    Program::new(&rules, FIRST_UNKNOWN)
}

/// `flags` is the position of that argument.
fn open(flags: usize, policy: &Policy) -> Rule {
    let has = |bits: c_int| [HasAny(flags, bits as u32)];
    Rule::always(if policy.is_narrow() { Notify } else { Allow })
        .unless(has(O_PATH), Allow)
        .unless(has(O_WRONLY | O_RDWR | O_CREAT | O_TRUNC), Notify)
        .unless(has(O_DIRECTORY), Allow)
}

/// Many requests change a file that is open only for reading, so only the harmless are allowed.
#[allow(clippy::unnecessary_cast, reason = "the type differs between C libraries")]
fn ioctl() -> Rule {
    const TERMINAL: u32 = 0x5400;
    const SOCKET: u32 = 0x8900;
    const ONLY_READS: u32 = 0x8000_0000;
    const SET_SIGNAL_OWNER: [u32; 2] = [0x8901, 0x8902];
    let refused = [TIOCSTI as u32, TIOCLINUX as u32].into_iter().chain(SET_SIGNAL_OWNER);
    let request = |mask, equals| [Masked { argument: 1, mask, equals }];
    refused
        .fold(Rule::always(Fail(ENOTTY)), |rule, one| rule.unless([Equals(1, one)], Fail(EPERM)))
        .unless(request(!0xff, TERMINAL), Allow)
        .unless(request(!0xff, SOCKET), Allow)
        .unless(request(0xc000_0000, ONLY_READS), Allow)
        .unless([Equals(1, FICLONE as u32)], Allow)
}

fn add_processes(rules: &mut Rules) {
    let refused_if = |test: Test| Rule::always(Allow).unless([test], Fail(EPERM));
    rules.insert(SYS_setsid, Rule::always(Notify));
    rules.insert(SYS_clone, refused_if(HasAny(0, CLONE_NEWUSER as u32)));
    rules.insert(SYS_seccomp, refused_if(HasAny(1, SECCOMP_FILTER_FLAG_NEW_LISTENER as u32)));
    let itself = [Equals(0, 0), Equals(1, 0)];
    rules.insert(SYS_setpriority, Rule::always(Fail(EPERM)).unless(itself, Allow));
    // A file's owner is sent signals.
    let owner = refused_if(Equals(1, F_SETOWN_EX)).unless([Equals(1, F_SETOWN as u32)], Notify);
    rules.insert(SYS_fcntl, owner);
    // The supervisor could not read a process that is not dumpable, and there are no core files.
    let dumpable = [Equals(0, PR_SET_DUMPABLE as u32)];
    rules.insert(SYS_prctl, Rule::always(Allow).unless(dumpable, Fail(0)));
}

fn add_sockets(rules: &mut Rules, network: Network) {
    if network == Network::Any {
        return;
    }
    let family = |family: c_int| Equals(0, family as u32);
    let kind = |kind: c_int| Masked { argument: 1, mask: SOCKET_TYPE_MASK, equals: kind as u32 };
    // One end of a datagram pair could still send to any address.
    let pair = Rule::always(Fail(EPERM))
        .unless([family(AF_UNIX), kind(SOCK_STREAM)], Allow)
        .unless([family(AF_UNIX), kind(SOCK_SEQPACKET)], Allow);
    rules.insert(SYS_socketpair, pair);

    let mut socket = Rule::always(Fail(EPERM));
    for internet in [family(AF_INET), family(AF_INET6)] {
        if network == Network::OwnListeners {
            for protocol in [0, IPPROTO_TCP as u32] {
                socket = socket.unless([internet, kind(SOCK_STREAM), Equals(2, protocol)], Allow);
            }
        }
        socket =
            socket.unless([internet], if network == Network::Internet { Allow } else { Notify });
    }
    if network != Network::Internet {
        socket = socket.unless([family(AF_UNIX), kind(SOCK_STREAM)], Allow);
        rules.extend([SYS_connect, SYS_listen].map(|call| (call, Rule::always(Notify))));
        // With this flag, sending connects.
        for (call, flags) in [(SYS_sendto, 3), (SYS_sendmsg, 2), (SYS_sendmmsg, 3)] {
            let fast_open = [HasAny(flags, MSG_FASTOPEN as u32)];
            rules.insert(call, Rule::always(Allow).unless(fast_open, Fail(EOPNOTSUPP)));
        }
    }
    rules.insert(SYS_socket, socket);
    if network == Network::OwnListeners {
        // The supervisor sets these to keep others from connecting.
        let option = |level: c_int, name: c_int| [Equals(1, level as u32), Equals(2, name as u32)];
        let rule = Rule::always(Allow)
            .unless(option(IPPROTO_IP, IP_MINTTL), Fail(EPERM))
            .unless(option(IPPROTO_IPV6, IPV6_MINHOPCOUNT), Fail(EPERM));
        rules.insert(SYS_setsockopt, rule);
    }
}
