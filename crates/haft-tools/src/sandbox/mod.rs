//! Confines a child process with the kernel's own means.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(target_os = "linux"))]
mod unsupported;

use std::path::PathBuf;

use crate::Protected;
#[cfg(target_os = "linux")]
pub(crate) use linux::Confinement;
#[cfg(not(target_os = "linux"))]
pub(crate) use unsupported::Confinement;

/// What a [`Shell`](crate::Shell) or a [`Command`](crate::Command) may reach. It needs Linux
/// with Landlock; elsewhere, making the tool fails.
///
/// By default that is its root, a private temporary folder, the system's programs and libraries,
/// and the toolchains on `PATH`. The tool's effect decides whether the root can be written.
/// `.env` files, private keys and journals in the root cannot be read.
#[derive(Clone, Debug)]
#[must_use]
pub struct Sandbox {
    pub(crate) root: PathBuf,
    pub(crate) readable: Vec<PathBuf>,
    pub(crate) writable: Vec<PathBuf>,
    pub(crate) network: bool,
    protected: Protected,
    limits: ResourceLimits,
}

/// Bounds on one sandboxed call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ResourceLimits {
    /// Bytes of memory, for each process and for all together. The default is 4 GiB.
    pub memory: u64,
    /// Processes at once. The default is 256.
    pub processes: u64,
    /// Bytes in any file that is written. The default is 1 GiB.
    pub file_size: u64,
}

impl Default for ResourceLimits {
    fn default() -> Self {
        Self { memory: 4 << 30, processes: 256, file_size: 1 << 30 }
    }
}

impl Sandbox {
    /// A sandbox around one folder.
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self {
            root: root.into(),
            readable: Vec::new(),
            writable: Vec::new(),
            network: false,
            protected: Protected::default(),
            limits: ResourceLimits::default(),
        }
    }

    /// Lets it read one more file or folder, or a private one in its root.
    pub fn readable(mut self, path: impl Into<PathBuf>) -> Self {
        self.readable.push(path.into());
        self
    }

    /// Lets it read and write one more file or folder. A tool whose effect is `read` has none.
    pub fn writable(mut self, path: impl Into<PathBuf>) -> Self {
        self.writable.push(path.into());
        self
    }

    /// Lets it use the network, which makes the tool outbound.
    pub fn network(self, network: bool) -> Self {
        Self { network, ..self }
    }

    /// Keeps it from changing these paths, even inside its root. A repository's configuration
    /// and hooks are always protected.
    pub fn protect(mut self, paths: impl Into<Protected>) -> Self {
        self.protected.extend(paths.into());
        self
    }

    /// Changes the bounds on memory, processes and file size.
    pub fn limits(self, limits: ResourceLimits) -> Self {
        Self { limits, ..self }
    }

    /// Resolves its paths, which must exist.
    pub(crate) fn resolved(mut self, writes: bool) -> Result<Self, crate::Error> {
        if !writes && !self.writable.is_empty() {
            return Err(crate::Error::Invalid(
                "a tool whose effect is \"read\" cannot have `writable` paths".into(),
            ));
        }
        for path in self.readable.iter_mut().chain(&mut self.writable).chain([&mut self.root]) {
            *path = path.canonicalize().map_err(crate::Error::file(&*path))?;
        }
        Ok(self)
    }
}
