//! An unconfined process and everything that it started.

use std::{collections::HashSet, io, os::unix::process::CommandExt, process::Command};

use rustix::process::{Pid, Signal, kill_process, kill_process_group, test_kill_process_group};
use tokio::process::Child;

use super::{Family, Watched, procfs};

/// A tree that still grows after this many searches is ended as far as it is known.
const MAX_SEARCHES: usize = 16;

/// Without `/proc`, only its process group is found.
pub struct Tree {
    leader: Option<Pid>,
    /// Kept from SIGTERM to SIGKILL, since a process that loses its parent is harder to find.
    members: HashSet<Pid>,
    watched: Watched,
}

impl Tree {
    pub fn spawn(mut command: Command) -> io::Result<(Child, Self)> {
        command.process_group(0);
        let (child, leader, watched) = Watched::spawn(command)?;
        Ok((child, Self { leader, members: HashSet::new(), watched }))
    }

    /// Adds to the members, and calls `found` with each new one and whether it is in the group.
    fn search(&mut self, found: impl Fn(Pid, bool)) {
        for pid in procfs::all_processes() {
            let Some(status) = procfs::status(pid) else { continue };
            let in_group = status.group == self.leader;
            let is_related = [status.parent, status.group]
                .iter()
                .flatten()
                .any(|pid| self.members.contains(pid));
            if (in_group || is_related || self.is_marked(pid)) && self.members.insert(pid) {
                found(pid, in_group);
            }
        }
    }

    fn is_marked(&self, pid: Pid) -> bool {
        let mark = self.watched.mark.as_bytes();
        procfs::read(pid, "environ").split(|byte| *byte == 0).any(|variable| variable == mark)
    }
}

impl Family for Tree {
    /// A command may mean to leave something running, such as a server.
    const MAY_OUTLIVE_CHILD: bool = true;

    fn terminate(&mut self) {
        let Some(leader) = self.leader else { return };
        self.search(|pid, in_group| {
            if !in_group {
                let _ = kill_process(pid, Signal::TERM);
            }
        });
        let _ = kill_process_group(leader, Signal::TERM);
    }

    fn is_running(&self) -> bool {
        if cfg!(target_os = "linux") {
            return self.members.iter().any(|pid| procfs::status(*pid).is_some());
        }
        self.leader.is_some_and(|leader| test_kill_process_group(leader).is_ok())
    }

    /// Stops each member as it is found, so that none can start another or lose its parent.
    fn kill(&mut self) {
        let Some(leader) = self.leader else { return };
        let _ = kill_process_group(leader, Signal::STOP);
        self.members.retain(|pid| kill_process(*pid, Signal::STOP).is_ok());
        for _ in 0..MAX_SEARCHES {
            let known = self.members.len();
            self.search(|pid, _| _ = kill_process(pid, Signal::STOP));
            if self.members.len() == known {
                break;
            }
        }
        for member in &self.members {
            let _ = kill_process(*member, Signal::KILL);
        }
        let _ = kill_process_group(leader, Signal::KILL);
    }
}
