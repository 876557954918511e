//! A sandboxed call's processes, which cannot leave its session.

#![expect(unsafe_code)]

use std::{
    fs, io,
    os::fd::AsRawFd,
    process::Command,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::process::Child;

use super::ResourceLimits;
use crate::process::{Family, all_processes};

const WATCH_INTERVAL: Duration = Duration::from_millis(100);
/// A process that waits on a dead disk cannot be ended, and must not hold up the run.
const MAX_CLEANUP: Duration = Duration::from_secs(1);

/// Ends all of them when it is dropped.
pub struct Session {
    leader: Option<Pid>,
    limits: ResourceLimits,
}

impl Session {
    pub fn spawn(command: Command, limits: ResourceLimits) -> io::Result<(Child, Self)> {
        let child = tokio::process::Command::from(command).spawn()?;
        let leader = child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        Ok((child, Self { leader, limits }))
    }

    /// Each living member with its resident memory.
    fn members(&self) -> Vec<(Pid, u64)> {
        let resident = |pid: Pid| {
            let stat = fs::read(format!("/proc/{}/stat", pid.as_raw_nonzero())).ok()?;
            let stat = String::from_utf8_lossy(&stat);
            let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
            // A zombie with several threads has lost only its first.
            let (state, threads, pages) =
                (*fields.first()?, *fields.get(17)?, fields.get(21)?.parse::<u64>().ok()?);
            (state != "Z" || threads != "1")
                .then(|| (pid, pages * rustix::param::page_size() as u64))
        };
        // The kernel's own threads have no session, which the typed call cannot express.
        // SAFETY: the call takes only an integer.
        let session_of =
            |pid: &Pid| Pid::from_raw(unsafe { libc::getsid(pid.as_raw_nonzero().get()) }.max(0));
        all_processes()
            .filter(|pid| self.leader.is_some() && session_of(pid) == self.leader)
            .filter_map(resident)
            .collect()
    }
}

impl Family for Session {
    /// The kernel's limits are for each process, and do not bind root's number of them.
    async fn breach(&self) -> String {
        loop {
            tokio::time::sleep(WATCH_INTERVAL).await;
            let members = self.members();
            if members.len() as u64 > self.limits.processes {
                return format!("it had more than {} processes", self.limits.processes);
            }
            if members.iter().map(|(_, bytes)| bytes).sum::<u64>() > self.limits.memory {
                return format!("it used more than {} MiB of memory", self.limits.memory >> 20);
            }
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let Some(leader) = self.leader.filter(|leader| is_in_use(*leader)) else { return };
        let (started, _) = (Instant::now(), kill_process_group(leader, Signal::KILL));
        // Twice in a row, because one that keeps forking and exiting can slip between two looks.
        let mut quiet = 0;
        while quiet < 2 && started.elapsed() < MAX_CLEANUP {
            let members = self.members();
            quiet = if members.is_empty() { quiet + 1 } else { 0 };
            for (pid, _) in members {
                let _ = rustix::process::getpgid(Some(pid))
                    .map(|group| kill_process_group(group, Signal::KILL));
                let _ = kill_process(pid, Signal::KILL);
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
