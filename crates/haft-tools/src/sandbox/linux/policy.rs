//! What one tool's calls may reach.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use rustix::thread::CapabilitySet;

use super::{ResourceLimits, supervisor::own_capabilities};
use crate::{Protected, protected::Privacy};

/// Its paths are canonical.
pub struct Policy {
    /// `None` for whatever the user can read.
    pub readable: Option<HashSet<PathBuf>>,
    /// Besides the temporary folder.
    pub writable: Vec<PathBuf>,
    pub protected: Protected,
    pub privacy: Privacy,
    pub network: Network,
    pub limits: Option<ResourceLimits>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Network {
    None,
    /// It can listen, and connect to where it listens, and nobody else can.
    OwnListeners,
    /// IPv4 and IPv6.
    Internet,
    Any,
}

impl Policy {
    pub fn is_narrow(&self) -> bool {
        self.readable.is_some()
    }

    pub fn can_read(&self, path: &Path) -> bool {
        self.readable.as_ref().is_none_or(|all| path.ancestors().any(|path| all.contains(path)))
    }

    pub fn can_write(&self, path: &Path) -> bool {
        self.writable.iter().any(|root| path.starts_with(root))
    }

    /// Those that a call keeps. Root needs two to read what root can.
    pub fn capabilities(&self) -> CapabilitySet {
        if self.is_narrow() {
            return CapabilitySet::empty();
        }
        own_capabilities() & (CapabilitySet::DAC_READ_SEARCH | CapabilitySet::DAC_OVERRIDE)
    }
}
