//! The Landlock rules: which files can be read and written, and who can be signalled.

use std::{
    fs::File,
    io,
    os::{fd::OwnedFd, unix::fs::OpenOptionsExt},
    path::{Path, PathBuf},
};

use landlock::{
    ABI, Access as _, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset,
    RulesetAttr, RulesetCreated, RulesetCreatedAttr, RulesetError, Scope,
};

use crate::Error;

/// The first that can keep signals inside: Linux 6.12.
const REQUIRED: ABI = ABI::V6;

/// Under `/`, `/usr` and `/usr/local`. Their `src` and `etc` hold applications and their keys.
pub const PROGRAM_FOLDERS: [&str; 8] =
    ["bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "share"];
pub const PREFIXES: [&str; 3] = ["/", "/usr", "/usr/local"];
const SYSTEM_FILES: &[&str] = &[
    "/nix/store",
    "/etc/ld.so.cache",
    "/etc/passwd",
    "/etc/group",
    "/etc/nsswitch.conf",
    "/etc/localtime",
    "/etc/os-release",
    "/etc/mime.types",
    "/etc/magic",
    "/etc/ssl/openssl.cnf",
    "/etc/ssl/certs",
    "/proc/cpuinfo",
    "/proc/meminfo",
    "/sys/devices/system/cpu",
    "/dev/zero",
    "/dev/random",
    "/dev/urandom",
];
const NETWORK_FILES: &[&str] = &[
    "/etc/hosts",
    "/etc/resolv.conf",
    "/etc/host.conf",
    "/etc/gai.conf",
    "/etc/services",
    "/etc/protocols",
    "/etc/pki/tls/certs",
    "/etc/pki/ca-trust",
    "/etc/ca-certificates",
];

/// The paths are opened once, so that replacing one later grants nothing.
pub struct Access(Vec<(File, BitFlags<AccessFs>)>);

impl Access {
    pub fn new<'a>(
        readable: impl Iterator<Item = &'a PathBuf>,
        writable: &[PathBuf],
        network: bool,
    ) -> Result<Self, Error> {
        empty_ruleset().map_err(|_| {
            Error::NoSandbox(
                "it needs Landlock with signal scoping, which came in Linux 6.12".into(),
            )
        })?;
        let programs = PREFIXES
            .iter()
            .flat_map(|prefix| PROGRAM_FOLDERS.map(|name| Path::new(prefix).join(name)));
        let files =
            SYSTEM_FILES.iter().chain(NETWORK_FILES.iter().filter(|_| network)).map(PathBuf::from);
        let readable = programs.chain(files).chain(readable.cloned());
        let readable = readable.map(|path| rule(&path, AccessFs::from_read(REQUIRED)));
        let writable = writable.iter().map(PathBuf::as_path).chain([Path::new("/dev/null")]);
        // Not every system has every one of these.
        Ok(Self(readable.chain(writable.map(|path| rule(path, read_write()))).flatten().collect()))
    }

    /// The rules for one call, with its temporary folder.
    pub fn ruleset(&self, temporary: &Path) -> io::Result<OwnedFd> {
        let temporary = rule(temporary, read_write())?;
        let rules = self
            .0
            .iter()
            .chain([&temporary])
            .map(|(file, access)| Ok::<_, RulesetError>(PathBeneath::new(file, *access)));
        let ruleset = empty_ruleset()
            .and_then(|ruleset| ruleset.add_rules(rules))
            .map_err(io::Error::other)?;
        Option::from(ruleset).ok_or_else(|| io::Error::other("Landlock is not available"))
    }
}

fn empty_ruleset() -> Result<RulesetCreated, RulesetError> {
    let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    ruleset.handle_access(AccessFs::from_all(REQUIRED))?.scope(Scope::from_all(REQUIRED))?.create()
}

fn read_write() -> BitFlags<AccessFs> {
    AccessFs::from_all(REQUIRED) & !(AccessFs::MakeChar | AccessFs::MakeBlock)
}

fn rule(path: &Path, access: BitFlags<AccessFs>) -> io::Result<(File, BitFlags<AccessFs>)> {
    let file = File::options().read(true).custom_flags(libc::O_PATH).open(path)?;
    let access =
        if file.metadata()?.is_dir() { access } else { access & AccessFs::from_file(REQUIRED) };
    Ok((file, access))
}
