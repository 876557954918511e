//! Seccomp's notifications: a system call that waits for an answer.

#![expect(unsafe_code)]

use std::{
    io,
    os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
};

use libc::{c_long, seccomp_notif, seccomp_notif_addfd, seccomp_notif_resp};
use rustix::{io::Errno, process::Pid};

/// Since Linux 6.6: the supervisor runs on the processor that the caller has just left.
const SYNC_WAKE_UP: u64 = 1;

pub struct Listener(OwnedFd);

#[derive(Clone, Copy)]
pub struct Notification {
    pub id: u64,
    pub thread: Pid,
    pub call: c_long,
    pub arguments: [u64; 6],
}

pub enum Reply {
    /// The supervisor has done it.
    Done,
    /// The supervisor has opened this for the caller.
    Opened { file: OwnedFd, close_on_exec: bool },
    /// The kernel may do it. Only for calls that take no pointer, since the caller could change
    /// what that points to.
    Proceed,
}

impl Listener {
    pub fn new(descriptor: OwnedFd) -> Self {
        let flags = libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS;
        // SAFETY: this request takes an integer.
        unsafe { libc::ioctl(descriptor.as_raw_fd(), flags, SYNC_WAKE_UP) };
        Self(descriptor)
    }

    /// `None` if the caller has been interrupted meanwhile.
    pub fn receive(&self) -> Option<Notification> {
        // SAFETY: the structure holds only integers, and is the one that this request fills.
        let received = unsafe {
            let mut received: seccomp_notif = std::mem::zeroed();
            self.request(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut received).ok()?;
            received
        };
        Some(Notification {
            id: received.id,
            thread: Pid::from_raw(received.pid.cast_signed())?,
            call: received.data.nr.into(),
            arguments: received.data.args,
        })
    }

    /// Fails if the caller no longer waits.
    pub fn reply(&self, id: u64, outcome: &Result<Reply, Errno>) -> Result<(), Errno> {
        let mut response = seccomp_notif_resp { id, val: 0, error: 0, flags: 0 };
        match outcome {
            Ok(Reply::Done) => {}
            Ok(Reply::Proceed) => response.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
            Ok(Reply::Opened { file, close_on_exec }) => {
                let send = libc::SECCOMP_ADDFD_FLAG_SEND as u32;
                let added = match self.add(id, file, *close_on_exec, send) {
                    Ok(_) => return Ok(()),
                    // Linux 5.13 takes two steps.
                    Err(Errno::INVAL) => self.add(id, file, *close_on_exec, 0),
                    Err(error) => Err(error),
                };
                match added {
                    Ok(number) => response.val = number.into(),
                    Err(error) => response.error = -error.raw_os_error(),
                }
            }
            Err(error) => response.error = -error.raw_os_error(),
        }
        // SAFETY: the structure is the one that this request takes.
        unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response) }.map(drop)
    }

    fn add(&self, id: u64, file: &OwnedFd, close_on_exec: bool, flags: u32) -> Result<i32, Errno> {
        let mut addition = seccomp_notif_addfd {
            id,
            flags,
            srcfd: file.as_raw_fd().cast_unsigned(),
            newfd: 0,
            newfd_flags: if close_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
        };
        // SAFETY: the structure is the one that this request takes.
        unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut addition) }
    }

    /// # Safety
    ///
    /// `T` must be the structure that the request takes.
    unsafe fn request<T>(&self, request: libc::Ioctl, argument: &mut T) -> Result<i32, Errno> {
        // SAFETY: as above.
        let result = unsafe { libc::ioctl(self.0.as_raw_fd(), request, argument) };
        if result < 0 { Err(last_errno()) } else { Ok(result) }
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Copies from another process, and says how much there was.
pub fn read_memory(process: Pid, address: u64, buffer: &mut [u8]) -> Result<usize, Errno> {
    let local = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    let remote = libc::iovec { iov_base: address as *mut _, iov_len: buffer.len() };
    // SAFETY: only the buffer is written, and the kernel checks the other address.
    let read =
        unsafe { libc::process_vm_readv(process.as_raw_nonzero().get(), &local, 1, &remote, 1, 0) };
    usize::try_from(read).map_err(|_| last_errno())
}

pub fn last_errno() -> Errno {
    Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO)
}
