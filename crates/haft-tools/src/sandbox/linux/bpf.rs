//! Compiles rules about system calls to a seccomp filter. The crates for this either need a C
//! library, or cannot both refuse and notify in one filter.

#![expect(unsafe_code)]

use std::{
    collections::BTreeMap,
    io,
    mem::offset_of,
    os::fd::{FromRawFd, OwnedFd, RawFd},
};

use libc::*;

use super::child::check;

#[cfg(target_arch = "x86_64")]
const ARCHITECTURE: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
const ARCHITECTURE: u32 = 0xc000_00b7;
#[cfg(target_arch = "riscv64")]
const ARCHITECTURE: u32 = 0xc000_00f3;

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Allow,
    /// Asks the supervisor.
    Notify,
    /// Returns this error, or success for 0, and does nothing.
    Fail(c_int),
}

/// A test of the lower half of one argument, by its position.
#[derive(Clone, Copy, PartialEq)]
pub enum Test {
    Equals(usize, u32),
    HasAny(usize, u32),
    Masked { argument: usize, mask: u32, equals: u32 },
}

/// What happens to one system call: the first case whose tests all hold.
#[derive(Clone, PartialEq)]
pub struct Rule {
    cases: Vec<(Vec<Test>, Action)>,
    otherwise: Action,
}

impl Rule {
    pub fn always(action: Action) -> Self {
        Self { cases: Vec::new(), otherwise: action }
    }

    pub fn unless(mut self, tests: impl Into<Vec<Test>>, action: Action) -> Self {
        self.cases.push((tests.into(), action));
        self
    }

    fn compile(&self) -> Vec<sock_filter> {
        let mut code = Vec::new();
        for (tests, action) in &self.cases {
            // Built from the end, so that each test knows how far away the next case is.
            let mut case = vec![finish(*action)];
            for test in tests.iter().rev() {
                case.splice(0..0, test.compile(case.len() as u8));
            }
            code.extend(case);
        }
        code.push(finish(self.otherwise));
        code
    }
}

impl Test {
    fn compile(self, skip: u8) -> Vec<sock_filter> {
        let argument = |position: usize| load(offset_of!(seccomp_data, args) + position * 8);
        match self {
            Self::Equals(position, value) => {
                vec![argument(position), jump(BPF_JEQ, value, 0, skip)]
            }
            Self::HasAny(position, bits) => vec![argument(position), jump(BPF_JSET, bits, 0, skip)],
            Self::Masked { argument: position, mask, equals } => vec![
                argument(position),
                statement(BPF_ALU | BPF_AND | BPF_K, mask),
                jump(BPF_JEQ, equals, 0, skip),
            ],
        }
    }
}

pub struct Program(Vec<sock_filter>);

impl Program {
    pub fn allow_all() -> Self {
        Self(vec![finish(Action::Allow)])
    }

    /// A call without a rule is allowed, unless its number is `first_unknown` or more.
    pub fn new(rules: &BTreeMap<c_long, Rule>, first_unknown: c_long) -> Self {
        let allow = Rule::always(Action::Allow);
        let unknown = Rule::always(Action::Fail(ENOSYS));
        let mut ranges: Vec<_> = (0..first_unknown)
            .map(|call| (call as u32, rules.get(&call).unwrap_or(&allow)))
            .collect();
        ranges.push((first_unknown as u32, &unknown));
        ranges.dedup_by_key(|(_, rule)| *rule);

        let mut code = vec![
            load(offset_of!(seccomp_data, arch)),
            jump(BPF_JEQ, ARCHITECTURE, 1, 0),
            statement(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
            load(offset_of!(seccomp_data, nr)),
        ];
        code.extend(binary_search(&ranges));
        Self(code)
    }

    /// Puts it on the calling thread. `flags` must ask for the listener that is returned.
    pub fn install(&self, flags: c_ulong) -> io::Result<OwnedFd> {
        let program = sock_fprog { len: self.0.len() as u16, filter: self.0.as_ptr().cast_mut() };
        // SAFETY: the kernel only reads the program, and returns a descriptor that nothing owns.
        unsafe {
            let listener = check(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program))?;
            Ok(OwnedFd::from_raw_fd(listener as RawFd))
        }
    }
}

/// Each range of call numbers begins at its number, and ends where the next begins.
fn binary_search(ranges: &[(u32, &Rule)]) -> Vec<sock_filter> {
    if let [(_, rule)] = ranges {
        return rule.compile();
    }
    let (below, above) = ranges.split_at(ranges.len() / 2);
    let boundary = above[0].0;
    let below = binary_search(below);
    let branch = match u8::try_from(below.len()) {
        Ok(length) => vec![jump(BPF_JGE, boundary, length, 0)],
        Err(_) => vec![jump(BPF_JGE, boundary, 0, 1), jump(BPF_JA, below.len() as u32, 0, 0)],
    };
    [branch, below, binary_search(above)].concat()
}

const fn statement(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}

/// Skips `if_true` or `if_false` instructions.
const fn jump(comparison: u32, k: u32, if_true: u8, if_false: u8) -> sock_filter {
    sock_filter { code: (BPF_JMP | comparison | BPF_K) as u16, jt: if_true, jf: if_false, k }
}

fn load(offset: usize) -> sock_filter {
    statement(BPF_LD | BPF_W | BPF_ABS, offset as u32)
}

fn finish(action: Action) -> sock_filter {
    let value = match action {
        Action::Allow => SECCOMP_RET_ALLOW,
        Action::Notify => SECCOMP_RET_USER_NOTIF,
        Action::Fail(error) => SECCOMP_RET_ERRNO | error as u32,
    };
    statement(BPF_RET | BPF_K, value)
}
