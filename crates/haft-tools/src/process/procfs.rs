//! What `/proc` says of other processes. Where there is none, it says nothing.

use std::fs;

use rustix::process::Pid;

pub struct Status {
    pub parent: Option<Pid>,
    pub group: Option<Pid>,
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub resident_pages: u64,
}

pub fn all_processes() -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| parse_pid(entry.file_name().to_str()?))
}

/// `None` for a process that has ended.
pub fn status(pid: Pid) -> Option<Status> {
    let stat = read(pid, "stat");
    let stat = String::from_utf8_lossy(&stat);
    // The name may hold anything, and the state follows it.
    let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
    // A zombie with several threads has lost only its first.
    if *fields.first()? == "Z" && *fields.get(17)? == "1" {
        return None;
    }
    Some(Status {
        parent: parse_pid(fields.get(1)?),
        group: parse_pid(fields.get(2)?),
        resident_pages: fields.get(21)?.parse().ok()?,
    })
}

pub fn read(pid: Pid, file: &str) -> Vec<u8> {
    fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default()
}

pub fn parse_pid(text: &str) -> Option<Pid> {
    Pid::from_raw(text.parse().ok().filter(|pid| *pid > 0)?)
}
