//! A thread that answers the system calls which one sandboxed call's filter hands over.

mod caller;
mod files;
mod listener;
mod request;
mod sockets;
mod withheld;

use std::{
    collections::{HashMap, HashSet},
    io::{self, IoSliceMut},
    mem::MaybeUninit,
    os::fd::{AsRawFd, OwnedFd},
    path::Path,
    sync::{Arc, Weak},
    thread::{self, JoinHandle},
};

use rustix::{
    event::{PollFd, PollFlags, poll},
    fs::OFlags,
    io::{Errno, Result},
    net::{
        AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, Shutdown, SocketFlags,
        SocketType, recvmsg, shutdown, socketpair,
    },
    process::Pid,
    thread::{CapabilitySet, capabilities},
};

use super::{child, policy::Policy, session::SessionIds};
use crate::protected::ChangeGuard;
use caller::{Caller, Found};
pub use listener::read_memory;
use listener::{Listener, Notification, Reply};
use request::Request;
pub use request::{FILE_CALLS, OLD_FILE_CALLS, SIGNAL_CALLS, TUNING_CALLS};
use withheld::Withheld;

/// How many of a call's opens and connections may wait for their other end at once.
const MAX_WAITING: usize = 256;

/// Dropping it ends the thread, after which nothing more is done for the call.
pub struct Supervisor {
    channel: Arc<OwnedFd>,
    /// The thread uses this by its number, in its own table of descriptors.
    _far_end: Arc<OwnedFd>,
    thread: Option<JoinHandle<String>>,
}

impl Supervisor {
    pub fn start(policy: Arc<Policy>, temporary: &Path, sessions: SessionIds) -> io::Result<Self> {
        let (channel, far_end) =
            socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
        let far_end = Arc::new(far_end);
        let inbox = far_end.clone();
        let temporary = temporary.to_owned();
        let thread = thread::Builder::new().name("haft-supervisor".into()).spawn(move || {
            let mut supervision = Supervision::new(&policy, &temporary, sessions);
            if let Err(error) = supervision.run(&inbox) {
                supervision
                    .withheld
                    .add(format!("everything, since its supervisor failed: {error}"));
            }
            supervision.withheld.describe()
        })?;
        Ok(Self { channel: Arc::new(channel), _far_end: far_end, thread: Some(thread) })
    }

    /// Where the child sends its listener.
    pub fn channel(&self) -> Arc<OwnedFd> {
        self.channel.clone()
    }

    /// Says what was withheld from the call.
    pub fn finish(mut self) -> String {
        self.join()
    }

    fn join(&mut self) -> String {
        let Some(thread) = self.thread.take() else { return String::new() };
        let _ = shutdown(&self.channel, Shutdown::Both);
        thread.join().unwrap_or_default()
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        self.join();
    }
}

enum Answer {
    Now(Reply),
    /// Work that may block until another of the call's processes acts.
    Later(Box<dyn FnOnce() -> Result<Reply> + Send>),
}

struct Supervision<'a> {
    policy: &'a Policy,
    temporary: &'a Path,
    sessions: SessionIds,
    guard: ChangeGuard<'a>,
    withheld: Withheld,
    /// The inodes of the sockets that the call has listened on.
    listeners: HashSet<u64>,
    /// The named pipes that a thread waits to open.
    fifos: Vec<Weak<Found>>,
    /// Before Linux 5.19 a signal can restart a call that has been done, which must not be redone.
    undelivered: HashMap<Pid, (Notification, Reply)>,
}

impl<'a> Supervision<'a> {
    fn new(policy: &'a Policy, temporary: &'a Path, sessions: SessionIds) -> Self {
        Self {
            policy,
            temporary,
            sessions,
            guard: ChangeGuard::new(&policy.protected),
            withheld: Withheld::default(),
            listeners: HashSet::new(),
            fifos: Vec::new(),
            undelivered: HashMap::new(),
        }
    }

    fn run(&mut self, inbox: &OwnedFd) -> io::Result<()> {
        let isolated = self.isolate(inbox);
        // Taken even so, because a child whose listener nobody holds would wait for ever.
        let Some((leader, listener)) = receive_listener(inbox)? else { return Ok(()) };
        isolated?;
        self.sessions.add(leader);
        let listener = Arc::new(listener);
        loop {
            let mut ready =
                [PollFd::new(&listener, PollFlags::IN), PollFd::new(inbox, PollFlags::IN)];
            rustix::io::retry_on_intr(|| poll(&mut ready, None))?;
            if !ready[1].revents().is_empty() || !ready[0].revents().contains(PollFlags::IN) {
                break;
            }
            if let Some(notification) = listener.receive() {
                self.serve(notification, &listener);
            }
        }
        // Opening both ends frees whoever waits for one.
        for fifo in self.fifos.iter().filter_map(Weak::upgrade) {
            let _ = fifo.reopen(OFlags::RDWR | OFlags::NONBLOCK);
        }
        Ok(())
    }

    /// Leaves this thread no more rights over files than the call has, and descriptors of its
    /// own. Closing a file in the shared table would drop this process's locks on it.
    fn isolate(&self, inbox: &OwnedFd) -> io::Result<()> {
        let kept = inbox.as_raw_fd().cast_unsigned();
        // SAFETY: only this thread's copies are closed, and it uses none of them but `inbox`.
        #[expect(unsafe_code)]
        unsafe {
            let unshare = libc::CLOSE_RANGE_UNSHARE;
            child::check(libc::syscall(libc::SYS_close_range, kept + 1, u32::MAX, unshare))?;
            libc::syscall(libc::SYS_close_range, 3, kept.saturating_sub(1), 0);
        }
        let to_read_callers = own_capabilities() & CapabilitySet::SYS_PTRACE;
        child::keep_only(self.policy.capabilities() | to_read_callers)
    }

    fn serve(&mut self, notification: Notification, listener: &Arc<Listener>) {
        let Notification { id, thread, call, arguments } = notification;
        let answer = match self.undelivered.remove(&thread) {
            Some((earlier, reply)) if (earlier.call, earlier.arguments) == (call, arguments) => {
                Ok(Answer::Now(reply))
            }
            _ => self.answer(&notification),
        };
        let outcome = match answer {
            Ok(Answer::Now(reply)) => Ok(reply),
            Ok(Answer::Later(work)) => match reply_later(listener, id, work) {
                Ok(()) => return,
                Err(error) => Err(error),
            },
            Err(error) => Err(error),
        };
        if listener.reply(id, &outcome).is_err()
            && let Ok(reply) = outcome
        {
            self.undelivered.insert(thread, (notification, reply));
        }
    }

    fn answer(&mut self, notification: &Notification) -> Result<Answer> {
        let caller = &Caller { thread: notification.thread, temporary: self.temporary };
        match Request::decode(notification).ok_or(Errno::NOSYS)? {
            Request::Open(file, flags, mode) => self.open(caller, file, flags, mode),
            Request::MakeFolder(folder, mode) => self.make_folder(caller, folder, mode),
            Request::MakeNode(file, bits) => self.make_node(caller, file, bits),
            Request::Remove(file) => self.remove(caller, file),
            Request::Rename(from, to, flags) => self.rename(caller, from, to, flags),
            Request::Link(from, to) => self.link(caller, from, to),
            Request::Symlink { target, link } => self.symlink(caller, target, link),
            Request::Truncate(file, length) => self.truncate(caller, file, length),
            Request::ChangeMode(file, mode) => self.change_mode(caller, file, mode),
            Request::ChangeOwner { file, user, group } => {
                self.change_owner(caller, file, user, group)
            }
            Request::ChangeTimes { file, times } => self.change_times(caller, file, times),
            Request::Reach(target) => self.reach(target),
            Request::NewSession => {
                self.sessions.add(caller.process()?);
                Ok(Answer::Now(Reply::Proceed))
            }
            Request::Socket => Err(self.withheld.network()),
            Request::Listen { socket, backlog } => self.listen(caller, socket, backlog),
            Request::Connect { socket, address, length } => {
                self.connect(caller, socket, address, length)
            }
        }
    }

    fn reach(&mut self, target: libc::pid_t) -> Result<Answer> {
        // 0 is the caller's own group.
        let Some(id) = Pid::from_raw(target.saturating_abs()) else {
            return Ok(Answer::Now(Reply::Proceed));
        };
        let is_own = match self.sessions.has(id) {
            Some(is_own) => is_own && target != -1,
            // A group can outlive its leader.
            None if self.sessions.members().iter().any(|(_, it)| it.group == Some(id)) => true,
            None => return Err(Errno::SRCH),
        };
        if !is_own {
            self.withheld.add("other processes: `sandbox = false` lifts this".into());
            return Err(Errno::PERM);
        }
        Ok(Answer::Now(Reply::Proceed))
    }
}

fn reply_later(
    listener: &Arc<Listener>,
    id: u64,
    work: impl FnOnce() -> Result<Reply> + Send + 'static,
) -> Result<()> {
    if Arc::strong_count(listener) > MAX_WAITING {
        return Err(Errno::AGAIN);
    }
    let listener = listener.clone();
    let helper = thread::Builder::new().spawn(move || listener.reply(id, &work()));
    helper.map(drop).map_err(|_| Errno::AGAIN)
}

/// The child's id and its filter's listener, or `None` if it never got that far.
fn receive_listener(inbox: &OwnedFd) -> Result<Option<(Pid, Listener)>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let mut id = [0; size_of::<libc::pid_t>()];
    rustix::io::retry_on_intr(|| {
        recvmsg(inbox, &mut [IoSliceMut::new(&mut id)], &mut control, RecvFlags::CMSG_CLOEXEC)
    })?;
    let listener = match control.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(mut descriptors)) => descriptors.next(),
        _ => None,
    };
    Ok(Pid::from_raw(libc::pid_t::from_ne_bytes(id)).zip(listener.map(Listener::new)))
}

pub fn own_capabilities() -> CapabilitySet {
    capabilities(None).map_or(CapabilitySet::empty(), |sets| sets.effective)
}
