//! A sandboxed call's processes, which are known by their sessions.

#![expect(unsafe_code)]

use std::{
    io,
    os::fd::AsRawFd,
    process::Command,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::process::Child;

use super::ResourceLimits;
use crate::process::{
    Family, Watched,
    procfs::{self, Status},
};

const WATCH_INTERVAL: Duration = Duration::from_millis(100);
/// A process that waits on a dead disk cannot be ended, and must not hold up the run.
const MAX_CLEANUP: Duration = Duration::from_secs(1);

/// The call's first session, and each that the supervisor has seen one of its processes begin.
#[derive(Clone, Default)]
pub struct SessionIds(Arc<Mutex<Vec<Pid>>>);

impl SessionIds {
    pub fn add(&self, leader: Pid) {
        let mut ids = self.0.lock();
        if !ids.contains(&leader) {
            ids.push(leader);
        }
    }

    /// Whether this process or thread is the call's, or `None` if there is no such one.
    pub fn has(&self, pid: Pid) -> Option<bool> {
        // The kernel's own threads have no session, which the typed call cannot express.
        // SAFETY: the call takes only an integer.
        let session = unsafe { libc::getsid(pid.as_raw_nonzero().get()) };
        let is_ours = |id: &Pid| id.as_raw_nonzero().get() == session;
        (session >= 0).then(|| self.0.lock().iter().any(is_ours))
    }

    /// The living processes.
    pub fn members(&self) -> Vec<(Pid, Status)> {
        // An id that has fallen out of use may go to a stranger.
        self.0.lock().retain(|id| is_in_use(*id));
        if self.0.lock().is_empty() {
            return Vec::new();
        }
        let ours = procfs::all_processes().filter(|pid| self.has(*pid) == Some(true));
        ours.filter_map(|pid| Some((pid, procfs::status(pid)?))).collect()
    }
}

pub struct Session {
    ids: SessionIds,
    limits: Option<ResourceLimits>,
    _watched: Watched,
}

impl Session {
    pub fn spawn(
        command: Command,
        ids: SessionIds,
        limits: Option<ResourceLimits>,
    ) -> io::Result<(Child, Self)> {
        let (child, leader, watched) = Watched::spawn(command)?;
        if let Some(leader) = leader {
            ids.add(leader);
        }
        Ok((child, Self { ids, limits, _watched: watched }))
    }
}

impl Family for Session {
    const MAY_OUTLIVE_CHILD: bool = false;

    fn terminate(&mut self) {
        for (pid, _) in self.ids.members() {
            let _ = kill_process(pid, Signal::TERM);
        }
    }

    fn is_running(&self) -> bool {
        !self.ids.members().is_empty()
    }

    fn kill(&mut self) {
        let started = Instant::now();
        // Twice in a row, because one that keeps forking and exiting can slip between two looks.
        let mut quiet = 0;
        while quiet < 2 && started.elapsed() < MAX_CLEANUP {
            for leader in self.ids.0.lock().iter() {
                let _ = kill_process_group(*leader, Signal::KILL);
            }
            let members = self.ids.members();
            quiet = if members.is_empty() { quiet + 1 } else { 0 };
            for (pid, status) in members {
                if let Some(group) = status.group {
                    let _ = kill_process_group(group, Signal::KILL);
                }
                let _ = kill_process(pid, Signal::KILL);
            }
        }
    }

    /// The kernel's limits are for each process, and do not bind root's number of them.
    async fn breach(&self) -> String {
        loop {
            tokio::time::sleep(WATCH_INTERVAL).await;
            let members = self.ids.members();
            let Some(limits) = self.limits else { continue };
            if members.len() as u64 > limits.processes {
                return format!("it had more than {} processes", limits.processes);
            }
            let pages: u64 = members.iter().map(|(_, status)| status.resident_pages).sum();
            if pages * rustix::param::page_size() as u64 > limits.memory {
                return format!("it used more than {} MiB of memory", limits.memory >> 20);
            }
        }
    }
}

/// Whether any process still has this id as its own, its group's or its session's. Asking to
/// make it a file's owner finds out in one call, where searching `/proc` takes hundreds.
fn is_in_use(id: Pid) -> bool {
    let Ok((pipe, _)) = io::pipe() else { return true };
    // SAFETY: the descriptor is open, and the call takes only integers.
    let owned = unsafe { libc::fcntl(pipe.as_raw_fd(), libc::F_SETOWN, id.as_raw_nonzero().get()) };
    owned == 0 || io::Error::last_os_error().raw_os_error() != Some(libc::ESRCH)
}
