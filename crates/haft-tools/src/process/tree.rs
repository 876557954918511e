//! Ends a process and everything that it started.

use std::{collections::HashSet, fs, io, os::unix::process::CommandExt, process::Command};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::process::Child;

use super::{Family, all_processes};

/// Marks the descendants that have left both the process group and their parent.
const MARK: &str = "HAFT_CALL";
/// A tree that still grows after this many searches is ended as far as it is known.
const MAX_SEARCHES: usize = 16;

/// Ends the tree when it is dropped.
pub struct Tree {
    leader: Option<Pid>,
    mark: String,
}

impl Tree {
    pub fn spawn(mut command: Command) -> io::Result<(Child, Self)> {
        let mark = format!("{:016x}", fastrand::u64(..));
        command.process_group(0).env(MARK, &mark);
        let child = tokio::process::Command::from(command).spawn()?;
        let leader = child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        Ok((child, Self { leader, mark: format!("{MARK}={mark}") }))
    }

    /// Asks the process group to end.
    pub fn terminate(&self) {
        self.leader.into_iter().for_each(|leader| _ = kill_process_group(leader, Signal::TERM));
    }

    /// Stops each member as it is found, so that none can start another or lose its parent.
    /// Without `/proc`, only the process group is found.
    fn freeze(&self, leader: Pid) -> HashSet<Pid> {
        let _ = kill_process_group(leader, Signal::STOP);
        let mut members = HashSet::from([leader]);
        for _ in 0..MAX_SEARCHES {
            let known = members.len();
            for pid in all_processes() {
                if !members.contains(&pid) && self.belongs(pid, &members) {
                    let _ = kill_process(pid, Signal::STOP);
                    members.insert(pid);
                }
            }
            if members.len() == known {
                break;
            }
        }
        members
    }

    fn belongs(&self, pid: Pid, members: &HashSet<Pid>) -> bool {
        let read =
            |file| fs::read(format!("/proc/{}/{file}", pid.as_raw_nonzero())).unwrap_or_default();
        // After the name come the state, the parent and the group.
        let stat = String::from_utf8_lossy(&read("stat")).into_owned();
        let fields = stat.rsplit_once(") ").unwrap_or_default().1.split(' ').skip(1).take(2);
        fields.filter_map(parse_pid).any(|relative| members.contains(&relative))
            || read("environ")
                .split(|byte| *byte == 0)
                .any(|variable| variable == self.mark.as_bytes())
    }
}

impl Family for Tree {
    /// A command may mean to leave something running, such as a server.
    fn child_ended(&mut self) {
        self.leader = None;
    }
}

pub fn parse_pid(text: &str) -> Option<Pid> {
    Pid::from_raw(text.parse().ok().filter(|pid| *pid > 0)?)
}

impl Drop for Tree {
    fn drop(&mut self) {
        let Some(leader) = self.leader else { return };
        for member in self.freeze(leader) {
            let _ = kill_process(member, Signal::KILL);
        }
        let _ = kill_process_group(leader, Signal::KILL);
    }
}
