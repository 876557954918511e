//! Opens and changes files for a call, within its policy.

use std::{os::fd::OwnedFd, path::Path, sync::Arc};

use rustix::{
    fs::{self, AtFlags, CWD, FileType, Gid, Mode, OFlags, RenameFlags, Timespec, Timestamps, Uid},
    io::{Errno, Result},
};

use super::{
    Answer, Supervision,
    caller::{Caller, Entry, Found},
    listener::Reply,
    request::Named,
};
use crate::{links::MAX_LINKS, protected::Change};

const DONE: Result<Answer> = Ok(Answer::Now(Reply::Done));
const SET_ID: Mode = Mode::SUID.union(Mode::SGID);
const WRITABLE_DEVICES: [&str; 3] = ["/dev/null", "/dev/zero", "/dev/full"];

impl Supervision<'_> {
    pub fn open(
        &mut self,
        caller: &Caller,
        named: Named,
        flags: OFlags,
        mode: Mode,
    ) -> Result<Answer> {
        if flags.contains(OFlags::TMPFILE) {
            return Err(Errno::OPNOTSUPP);
        }
        let must_be_new = flags.contains(OFlags::CREATE | OFlags::EXCL);
        let follow_link = !must_be_new && !flags.contains(OFlags::NOFOLLOW);
        let mut location = caller.locate(named)?;
        for _ in 0..MAX_LINKS {
            match location.find(follow_link) {
                Ok(_) if must_be_new => return Err(Errno::EXIST),
                Ok(file) => return self.open_existing(file, &location.path, flags),
                Err(Errno::NOENT) if flags.contains(OFlags::CREATE) => {}
                Err(error) => return Err(error),
            }
            let entry = location.entry()?;
            if entry.find().is_ok() {
                // A link to a file that is yet to be made, or a file that has just appeared.
                location = entry.target().unwrap_or(location);
                continue;
            }
            self.check_change(&entry.path, Change::Entry)?;
            let exclusive = flags | OFlags::EXCL | OFlags::CLOEXEC;
            match fs::openat(&entry.folder, &entry.name, exclusive, caller.masked(mode - SET_ID)) {
                Err(Errno::EXIST) if !must_be_new => {}
                created => return Ok(Answer::Now(opened(created?, flags))),
            }
        }
        Err(Errno::LOOP)
    }

    fn open_existing(&mut self, file: Found, asked: &Path, flags: OFlags) -> Result<Answer> {
        // Only the caller's own descriptors lead to a pipe without a name.
        let is_own_pipe = file.kind == FileType::Fifo && file.path.is_relative();
        let writes = flags.intersects(OFlags::WRONLY | OFlags::RDWR | OFlags::TRUNC);
        if file.kind == FileType::Symlink {
            return Err(Errno::LOOP);
        }
        if !is_own_pipe && !WRITABLE_DEVICES.iter().any(|device| file.path == Path::new(device)) {
            if writes {
                self.check_change(&file.path, Change::Entry)?;
            }
            self.check_read(&file, asked)?;
        }
        let as_is = flags - (OFlags::CREATE | OFlags::EXCL | OFlags::NOFOLLOW);
        if file.kind == FileType::Fifo && !is_own_pipe {
            let file = Arc::new(file);
            self.fifos.retain(|fifo| fifo.strong_count() > 0);
            self.fifos.push(Arc::downgrade(&file));
            return Ok(Answer::Later(Box::new(move || Ok(opened(file.reopen(as_is)?, flags)))));
        }
        Ok(Answer::Now(opened(file.reopen(as_is)?, flags)))
    }

    pub fn make_folder(&mut self, caller: &Caller, named: Named, mode: Mode) -> Result<Answer> {
        let entry = self.free_entry(caller, named, Change::Entry)?;
        fs::mkdirat(&entry.folder, &entry.name, caller.masked(mode))?;
        DONE
    }

    pub fn make_node(&mut self, caller: &Caller, named: Named, bits: u32) -> Result<Answer> {
        let kind = match FileType::from_raw_mode(bits) {
            FileType::Fifo => FileType::Fifo,
            FileType::RegularFile | FileType::Unknown => FileType::RegularFile,
            _ => return Err(Errno::PERM),
        };
        let entry = self.free_entry(caller, named, Change::Entry)?;
        let mode = caller.masked(Mode::from_bits_truncate(bits) - SET_ID);
        fs::mknodat(&entry.folder, &entry.name, kind, mode, 0)?;
        DONE
    }

    pub fn symlink(&mut self, caller: &Caller, target: u64, link: Named) -> Result<Answer> {
        let entry = self.free_entry(caller, link, Change::Subtree)?;
        fs::symlinkat(caller.path(target)?, &entry.folder, &entry.name)?;
        DONE
    }

    /// A second name is as good as the first, so the file must be one that could be changed.
    pub fn link(&mut self, caller: &Caller, from: Named, to: Named) -> Result<Answer> {
        let file = self.changeable(caller, from)?;
        let entry = self.free_entry(caller, to, change_of(&file))?;
        fs::linkat(CWD, file.link(), &entry.folder, &entry.name, AtFlags::SYMLINK_FOLLOW)?;
        DONE
    }

    pub fn remove(&mut self, caller: &Caller, named: Named) -> Result<Answer> {
        let entry = caller.entry(named)?;
        entry.find()?;
        self.check_change(&entry.path, Change::Entry)?;
        fs::unlinkat(&entry.folder, &entry.name, named.flags)?;
        DONE
    }

    pub fn rename(
        &mut self,
        caller: &Caller,
        from: Named,
        to: Named,
        flags: RenameFlags,
    ) -> Result<Answer> {
        let from = caller.entry(from)?;
        let to = caller.entry(to)?;
        if flags.contains(RenameFlags::WHITEOUT) {
            return Err(Errno::INVAL);
        }
        self.check_move(&from, &to)?;
        if flags.contains(RenameFlags::EXCHANGE) {
            self.check_move(&to, &from)?;
        }
        fs::renameat_with(&from.folder, &from.name, &to.folder, &to.name, flags)?;
        DONE
    }

    fn check_move(&mut self, from: &Entry, to: &Entry) -> Result<()> {
        let moved = from.find()?;
        self.check_change(&from.path, change_of(&moved))?;
        self.check_change(&to.path, change_of(&moved))?;
        self.check_read(&moved, &from.path)?;
        if moved.kind != FileType::Directory {
            return Ok(());
        }
        // On this answer programs move one file at a time, and each is then checked.
        let is_unguarded = |path| self.is_temporary(path) || self.policy.privacy.would_expose(path);
        if is_unguarded(&to.path) && !is_unguarded(&from.path) {
            return Err(Errno::XDEV);
        }
        self.guard.forget(&from.path);
        self.guard.forget(&to.path);
        Ok(())
    }

    pub fn truncate(&mut self, caller: &Caller, named: Named, length: u64) -> Result<Answer> {
        if self.policy.limits.is_some_and(|limits| length > limits.file_size) {
            return Err(Errno::FBIG);
        }
        let file = self.changeable(caller, named)?;
        fs::ftruncate(file.reopen(OFlags::WRONLY | OFlags::NONBLOCK)?, length)?;
        DONE
    }

    pub fn change_mode(&mut self, caller: &Caller, named: Named, mode: Mode) -> Result<Answer> {
        let file = self.changeable(caller, named)?;
        let mode = match file.kind {
            FileType::Symlink => return Err(Errno::OPNOTSUPP),
            FileType::Directory if mode.contains(Mode::RWXU) => mode,
            // A later call could not see what is protected inside a closed folder.
            FileType::Directory => self.check_change(&file.path, Change::Subtree).map(|()| mode)?,
            _ => mode - SET_ID,
        };
        fs::chmod(file.link(), mode)?;
        DONE
    }

    pub fn change_owner(
        &mut self,
        caller: &Caller,
        named: Named,
        user: u32,
        group: u32,
    ) -> Result<Answer> {
        let file = self.changeable(caller, named)?;
        let user = (user != u32::MAX).then(|| Uid::from_raw(user));
        let group = (group != u32::MAX).then(|| Gid::from_raw(group));
        fs::chownat(&file.handle, "", user, group, AtFlags::EMPTY_PATH)?;
        DONE
    }

    pub fn change_times(&mut self, caller: &Caller, named: Named, address: u64) -> Result<Answer> {
        let mut times = [Timespec { tv_sec: 0, tv_nsec: fs::UTIME_NOW }; 2];
        if address != 0 {
            let bytes = caller.bytes::<32>(address, 32)?;
            let numbers: Vec<_> =
                bytes.as_chunks().0.iter().map(|it| i64::from_ne_bytes(*it)).collect();
            times = [0, 2].map(|at| Timespec { tv_sec: numbers[at], tv_nsec: numbers[at + 1] });
        }
        let [last_access, last_modification] = times;
        let file = self.changeable(caller, named)?;
        let times = Timestamps { last_access, last_modification };
        fs::utimensat(&file.handle, "", &times, AtFlags::EMPTY_PATH)?;
        DONE
    }

    /// Programs such as `mkdir -p` go on if a name is taken, so that is said before any refusal.
    fn free_entry(&mut self, caller: &Caller, named: Named, change: Change) -> Result<Entry> {
        let entry = caller.entry(named)?;
        if entry.find().is_ok() {
            return Err(Errno::EXIST);
        }
        self.check_change(&entry.path, change)?;
        Ok(entry)
    }

    fn changeable(&mut self, caller: &Caller, named: Named) -> Result<Found> {
        let file = caller.find(named)?;
        self.check_change(&file.path, Change::Entry)?;
        self.check_read(&file, &file.path)?;
        Ok(file)
    }

    /// A private file cannot be changed or moved either, since that could disguise it.
    fn check_read(&mut self, file: &Found, asked: &Path) -> Result<()> {
        if self.is_temporary(&file.path) {
            return Ok(());
        }
        if !self.policy.can_read(&file.path) {
            let why = "it is outside the root; listing it in `readable` lifts this";
            return Err(self.withheld.path("reading", &file.path, why));
        }
        let privacy = &self.policy.privacy;
        if file.kind != FileType::RegularFile || !privacy.covers(&file.path) {
            return Ok(());
        }
        let checked = privacy.check_name(&file.path, asked).and_then(|()| {
            match file.reopen(OFlags::RDONLY) {
                Ok(content) => privacy.check_content(&file.path, content),
                Err(_) => Ok(()),
            }
        });
        checked.map_err(|why| self.withheld.path("reading", &file.path, why))
    }

    fn check_change(&mut self, path: &Path, change: Change) -> Result<()> {
        if self.is_temporary(path) {
            return Ok(());
        }
        if !self.policy.can_write(path) {
            let why = if !self.policy.is_narrow() {
                "a `read` command writes only to $TMPDIR; `effect = \"write\"` or `sandbox = false` lifts this"
            } else if self.policy.writable.is_empty() {
                "a `read` tool writes only to $TMPDIR; `effect = \"write\"` lifts this"
            } else {
                "it is outside the root and $TMPDIR; listing it in `writable` lifts this"
            };
            return Err(self.withheld.path("changing", path, why));
        }
        // A root that is moved away could be replaced by a link to anywhere.
        if change == Change::Subtree
            && self.policy.writable.iter().any(|root| root.starts_with(path))
        {
            return Err(Errno::BUSY);
        }
        self.guard.check(path, change).map_err(|why| self.withheld.path("changing", path, why))
    }

    pub fn is_temporary(&self, path: &Path) -> bool {
        path.starts_with(self.temporary)
    }
}

fn change_of(file: &Found) -> Change {
    match file.kind {
        FileType::Directory | FileType::Symlink => Change::Subtree,
        _ => Change::Entry,
    }
}

fn opened(file: OwnedFd, flags: OFlags) -> Reply {
    Reply::Opened { file, close_on_exec: flags.contains(OFlags::CLOEXEC) }
}
