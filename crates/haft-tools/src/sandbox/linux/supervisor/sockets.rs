//! Lets a call without a network listen, and connect to where it listens, as tests do.

#![expect(unsafe_code)]

use std::{
    ffi::OsStr,
    fs::File,
    io::{BufRead, BufReader},
    net::SocketAddr,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::ffi::OsStrExt,
    },
    path::PathBuf,
};

use libc::c_int;
use rustix::{
    fs::fstat,
    io::{Errno, Result},
    net::{self, SocketAddrAny, SocketAddrUnix, sockopt},
};

use super::{
    super::policy::Network,
    Answer, Supervision,
    caller::Caller,
    listener::{Reply, last_errno},
};

/// The time to live of the call's own packets, which other programs do not use.
const OWN_HOPS: u8 = 255;
const LOOPBACK_INDEX: c_int = 1;
const MAX_ADDRESS: usize = size_of::<libc::sockaddr_storage>();

impl Supervision<'_> {
    pub fn listen(&mut self, caller: &Caller, socket: c_int, backlog: c_int) -> Result<Answer> {
        let socket = self.own_socket(caller, socket)?;
        let address = net::getsockname(&socket)?;
        if let Ok(address) = SocketAddr::try_from(address.clone()) {
            // With `SO_REUSEPORT` it could take connections from another program.
            if listeners_on(address.port()).iter().any(|inode| !self.listeners.contains(inode)) {
                return Err(Errno::ADDRINUSE);
            }
            let inode = fstat(&socket)?.st_ino;
            if !self.listeners.contains(&inode) {
                admit_only_own(&socket, address.is_ipv6())?;
                self.listeners.insert(inode);
            }
        } else if SocketAddrUnix::try_from(address).is_ok_and(|it| it.path_bytes().is_none()) {
            // Anyone can reach an abstract name. Landlock keeps paths in the temporary folder.
            return Err(self.withheld.network());
        }
        net::listen(&socket, backlog)?;
        Ok(Answer::Now(Reply::Done))
    }

    pub fn connect(
        &mut self,
        caller: &Caller,
        socket: c_int,
        address: u64,
        length: usize,
    ) -> Result<Answer> {
        if length < size_of::<libc::sa_family_t>() {
            return Err(Errno::INVAL);
        }
        let bytes = caller.bytes::<MAX_ADDRESS>(address, length)?;
        if let Some(path) = unix_path(&bytes[..length]) {
            return self.connect_to_path(caller, socket, path);
        }
        // SAFETY: the buffer has the size of any address, and is zero after `length`.
        let address = unsafe { SocketAddrAny::read(bytes.as_ptr().cast(), MAX_ADDRESS as u32) };
        let address = SocketAddr::try_from(address).map_err(|_| self.withheld.network())?;
        let host = address.ip().to_canonical();
        if !host.is_loopback() && !host.is_unspecified() {
            return Err(self.withheld.network());
        }
        let listeners = listeners_on(address.port());
        if listeners.is_empty() {
            return Err(Errno::CONNREFUSED);
        }
        if listeners.iter().any(|inode| !self.listeners.contains(inode)) {
            return Err(self.withheld.network());
        }
        let socket = self.own_socket(caller, socket)?;
        sockopt::set_ip_ttl(&socket, OWN_HOPS.into())?;
        if address.is_ipv6() {
            sockopt::set_ipv6_unicast_hops(&socket, Some(OWN_HOPS))?;
        }
        Ok(Answer::Later(Box::new(move || net::connect(socket, &address).map(|()| Reply::Done))))
    }

    fn connect_to_path(&mut self, caller: &Caller, socket: c_int, path: PathBuf) -> Result<Answer> {
        let target = caller.locate_path(libc::AT_FDCWD, path)?.find(true)?;
        if !self.is_temporary(&target.path) {
            let why = if self.policy.is_narrow() {
                "only those in $TMPDIR can be used; `sandbox = false` lifts this"
            } else {
                "`network = true` lifts this"
            };
            return Err(self.withheld.path("the socket", &target.path, why));
        }
        let socket = self.own_socket(caller, socket)?;
        Ok(Answer::Later(Box::new(move || {
            net::connect(socket, &SocketAddrUnix::new(target.link())?).map(|()| Reply::Done)
        })))
    }

    fn own_socket(&mut self, caller: &Caller, number: c_int) -> Result<OwnedFd> {
        if self.policy.network != Network::OwnListeners {
            return Err(self.withheld.network());
        }
        caller.socket(number).inspect_err(|error| {
            if *error != Errno::BADF {
                let why = "this system blocks pidfd_getfd; `network = true` lifts this";
                self.withheld.add(format!("sockets of its own: {why}"));
            }
        })
    }
}

/// Callers leave anything after the path's end, which rustix would not accept.
fn unix_path(address: &[u8]) -> Option<PathBuf> {
    let after_family = address.strip_prefix(&(libc::AF_UNIX as u16).to_ne_bytes())?;
    let path = after_family.split(|byte| *byte == 0).next().filter(|path| !path.is_empty())?;
    Some(OsStr::from_bytes(path).into())
}

/// The inodes of all the sockets that listen on a TCP port.
fn listeners_on(port: u16) -> Vec<u64> {
    const LISTENING: &str = "0A";
    let port = format!(":{port:04X}");
    let mut inodes = Vec::new();
    for table in ["/proc/net/tcp", "/proc/net/tcp6"].map(File::open).into_iter().flatten() {
        for line in BufReader::new(table).lines().skip(1).map_while(std::io::Result::ok) {
            let fields: Vec<_> = line.split_whitespace().collect();
            // They come first.
            let [_, local, _, LISTENING, _, _, _, _, _, inode, ..] = fields[..] else { break };
            if local.ends_with(&port) {
                inodes.push(inode.parse().unwrap_or_default());
            }
        }
    }
    inodes
}

/// The call cannot undo either: the first takes a capability, and the filter refuses the second.
fn admit_only_own(socket: &OwnedFd, is_version_6: bool) -> Result<()> {
    set_option(socket, libc::SOL_SOCKET, libc::SO_BINDTOIFINDEX, LOOPBACK_INDEX)?;
    set_option(socket, libc::IPPROTO_IP, libc::IP_MINTTL, OWN_HOPS.into())?;
    if is_version_6 {
        set_option(socket, libc::IPPROTO_IPV6, libc::IPV6_MINHOPCOUNT, OWN_HOPS.into())?;
    }
    Ok(())
}

fn set_option(socket: &OwnedFd, level: c_int, name: c_int, value: c_int) -> Result<()> {
    let value = (&raw const value).cast();
    let length = size_of::<c_int>() as libc::socklen_t;
    // SAFETY: the kernel only reads the value, whose size it is given.
    let result = unsafe { libc::setsockopt(socket.as_raw_fd(), level, name, value, length) };
    if result < 0 { Err(last_errno()) } else { Ok(()) }
}
