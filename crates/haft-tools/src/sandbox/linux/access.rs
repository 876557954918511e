//! The Landlock rules: the outer bound of what a call can reach by itself.

use std::{
    collections::HashSet,
    fs::File,
    io,
    os::{fd::OwnedFd, unix::fs::OpenOptionsExt},
    path::{Path, PathBuf},
};

use landlock::{
    ABI, Access as _, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset,
    RulesetAttr, RulesetCreatedAttr, RulesetError, Scope,
};

/// Under `/`, `/usr` and `/usr/local`. Their `src` and `etc` hold applications and their keys.
pub const PROGRAM_FOLDERS: [&str; 8] =
    ["bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "share"];
pub const PREFIXES: [&str; 3] = ["/", "/usr", "/usr/local"];
const SYSTEM_FILES: &[&str] = &[
    "/nix/store",
    "/etc/ld.so.cache",
    "/etc/passwd",
    "/etc/group",
    "/etc/hosts",
    "/etc/nsswitch.conf",
    "/etc/localtime",
    "/etc/locale.alias",
    "/etc/os-release",
    "/etc/mime.types",
    "/etc/magic",
    "/etc/ssl/openssl.cnf",
    "/etc/ssl/certs",
    "/proc/cpuinfo",
    "/proc/meminfo",
    "/sys/devices/system/cpu",
    "/dev/null",
    "/dev/zero",
    "/dev/random",
    "/dev/urandom",
];
const NETWORK_FILES: &[&str] = &[
    "/etc/resolv.conf",
    "/etc/host.conf",
    "/etc/gai.conf",
    "/etc/services",
    "/etc/protocols",
    "/etc/pki/tls/certs",
    "/etc/pki/ca-trust",
    "/etc/ca-certificates",
];

/// What any program needs in order to start.
pub fn system_paths(network: bool) -> impl Iterator<Item = PathBuf> {
    let programs =
        PREFIXES.iter().flat_map(|prefix| PROGRAM_FOLDERS.map(|name| Path::new(prefix).join(name)));
    let network_files = if network { NETWORK_FILES } else { &[] };
    programs.chain(SYSTEM_FILES.iter().chain(network_files).map(PathBuf::from))
}

pub struct Access {
    abi: ABI,
    /// The rights that only a rule grants.
    handled: BitFlags<AccessFs>,
    /// Opened once, so that replacing one later grants nothing.
    readable: Vec<(File, BitFlags<AccessFs>)>,
}

impl Access {
    pub fn read_only(abi: ABI) -> Self {
        Self { abi, handled: AccessFs::from_write(abi), readable: Vec::new() }
    }

    pub fn narrow(abi: ABI, readable: &HashSet<PathBuf>) -> Self {
        let rule = |path: &PathBuf| {
            let file = open(path).ok()?;
            let mut rights = AccessFs::from_read(abi);
            if !file.metadata().ok()?.is_dir() {
                rights &= AccessFs::from_file(abi);
            }
            Some((file, rights))
        };
        let readable = readable.iter().filter_map(rule).collect();
        Self { abi, handled: AccessFs::from_all(abi), readable }
    }

    /// The rules for one call, with its temporary folder.
    pub fn ruleset(&self, temporary: &Path) -> io::Result<OwnedFd> {
        let temporary =
            (open(temporary)?, self.handled & !(AccessFs::MakeChar | AccessFs::MakeBlock));
        let ruleset = self.create(self.readable.iter().chain([&temporary]));
        ruleset
            .map_err(io::Error::other)?
            .ok_or_else(|| io::Error::other("Landlock is not available"))
    }

    fn create<'a>(
        &self,
        rules: impl Iterator<Item = &'a (File, BitFlags<AccessFs>)>,
    ) -> Result<Option<OwnedFd>, RulesetError> {
        let mut ruleset = Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(self.handled)?;
        if self.abi >= ABI::V6 {
            ruleset = ruleset.scope(Scope::Signal)?;
        }
        let rules =
            rules.map(|(file, rights)| Ok::<_, RulesetError>(PathBeneath::new(file, *rights)));
        Ok(ruleset.create()?.add_rules(rules)?.into())
    }
}

fn open(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(libc::O_PATH).open(path)
}
