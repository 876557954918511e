//! Ends the running commands if this process is killed, so that no retry runs beside one.

use std::{
    fs::File,
    io,
    os::unix::{fs::FileExt, process::CommandExt},
    process::{Child, Command, Stdio},
};

use parking_lot::Mutex;
use rustix::process::Pid;

/// Marks the descendants that have left both the process group and their parent.
const MARK: &str = "HAFT_CALL";
const LINE_LENGTH: usize = 48;

/// Its input ends when this process does. Its output is the table, with a line for each command:
/// the mark, and the process group. There is no SIGTERM first, because a retry may start at once.
const SCRIPT: &str = r#"
exec 3<&1 >/dev/null
read -r _
while read -r mark group; do
  [ -z "$group" ] || kill -s KILL -- "-$group"
  [ -z "$mark" ] || set -- "$@" -e "$mark"
done <&3
[ $# = 0 ] || for _ in 1 2; do
  for file in $(grep -l "$@" /proc/[0-9]*/environ); do
    pid=${file#/proc/}
    kill -s KILL "${pid%/environ}"
  done
done"#;

static WATCHDOG: Mutex<Option<Watchdog>> = Mutex::new(None);

struct Watchdog {
    _process: Child,
    table: File,
    lines: usize,
    free_lines: Vec<usize>,
}

impl Watchdog {
    fn start() -> io::Result<Self> {
        let table = tempfile::tempfile()?;
        let mut command = Command::new("/bin/sh");
        command.args(["-c", SCRIPT, "haft-watchdog"]).current_dir("/").process_group(0);
        command.env_clear().env("PATH", "/usr/bin:/bin:/run/current-system/sw/bin");
        command.stdin(Stdio::piped()).stdout(table.try_clone()?).stderr(Stdio::null());
        Ok(Self { _process: command.spawn()?, table, lines: 0, free_lines: Vec::new() })
    }

    fn write(&self, line: usize, text: &str) {
        let text = format!("{text:width$}\n", width = LINE_LENGTH - 1);
        let _ = self.table.write_all_at(text.as_bytes(), (line * LINE_LENGTH) as u64);
    }
}

/// One command's place in the watchdog's table, which dropping it gives up.
pub struct Watched {
    /// As it stands in the environment of the command's processes.
    pub mark: String,
    line: Option<usize>,
}

impl Watched {
    /// Starts a command that will lead a process group. Where there is no shell to be the
    /// watchdog, as in a bare container, it runs without one.
    pub fn spawn(mut command: Command) -> io::Result<(tokio::process::Child, Option<Pid>, Self)> {
        let id = format!("{:016x}", fastrand::u64(..));
        command.env(MARK, &id);
        let watched = Self { mark: format!("{MARK}={id}"), line: take_line() };
        watched.write(&watched.mark);
        let child = tokio::process::Command::from(command).spawn()?;
        let leader = child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        if let Some(leader) = leader {
            watched.write(&format!("{} {leader}", watched.mark));
        }
        Ok((child, leader, watched))
    }

    fn write(&self, text: &str) {
        if let (Some(line), Some(watchdog)) = (self.line, &*WATCHDOG.lock()) {
            watchdog.write(line, text);
        }
    }
}

fn take_line() -> Option<usize> {
    let mut watchdog = WATCHDOG.lock();
    if watchdog.is_none() {
        *watchdog = Watchdog::start().ok();
    }
    let watchdog = watchdog.as_mut()?;
    if watchdog.free_lines.is_empty() {
        watchdog.free_lines.push(watchdog.lines);
        watchdog.lines += 1;
    }
    watchdog.free_lines.pop()
}

impl Drop for Watched {
    fn drop(&mut self) {
        if let (Some(line), Some(watchdog)) = (self.line, &mut *WATCHDOG.lock()) {
            watchdog.write(line, "");
            watchdog.free_lines.push(line);
        }
    }
}
