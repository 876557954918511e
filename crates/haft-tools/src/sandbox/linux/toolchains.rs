//! Finds what the programs on `PATH` need in order to run, and nothing that is kept beside them.

use std::{
    collections::BTreeSet,
    env,
    ffi::OsString,
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use super::access::{PREFIXES, PROGRAM_FOLDERS};
use crate::links::link_within;

/// Beside a `bin` folder. Not `share` or `etc`, which in `~/.local` and the like hold credentials.
const BESIDE_BIN: [&str; 6] = ["lib", "lib64", "libexec", "include", "pyvenv.cfg", "pkg/tool"];
/// Beside the `shims` folder of pyenv, rbenv, asdf or mise.
const BESIDE_SHIMS: [&str; 8] =
    ["versions", "version", "installs", "libexec", "plugins", "bin", "pyenv.d", "rbenv.d"];

pub struct Toolchains {
    pub paths: BTreeSet<PathBuf>,
    /// The sandbox's environment, apart from its temporary folder.
    pub variables: Vec<(OsString, OsString)>,
}

impl Toolchains {
    /// Links inside `own` are not followed, because the model may have made them.
    pub fn find(own: &[PathBuf]) -> Self {
        let path = env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
        let folders: Vec<_> =
            env::split_paths(&path).filter(|folder| folder.is_absolute()).collect();
        let mut variables = vec![
            ("PATH".into(), env::join_paths(&folders).unwrap_or_default()),
            ("LANG".into(), "C.UTF-8".into()),
        ];
        let is_trusted = |path: &Path| link_within(path, own).is_none();
        let mut paths = BTreeSet::new();
        for folder in folders
            .iter()
            .filter(|folder| is_trusted(folder))
            .filter_map(|folder| folder.canonicalize().ok())
            .collect::<BTreeSet<_>>()
        {
            if !own.iter().any(|root| folder.starts_with(root)) {
                add_programs(&folder, &mut paths);
            }
        }
        // rustup looks for its toolchains under `HOME`, which the sandbox replaces.
        let rustup = env::var_os("RUSTUP_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(env::home_dir()?.join(".rustup")));
        if let Some(rustup) =
            rustup.filter(|_| folders.iter().any(|folder| folder.join("rustup").exists()))
        {
            paths.extend(["toolchains", "settings.toml"].map(|name| rustup.join(name)));
            variables.push(("RUSTUP_HOME".into(), rustup.into()));
        }
        paths.retain(|path| !is_system(path) && is_trusted(path));
        Self { paths, variables }
    }
}

fn is_system(path: &Path) -> bool {
    PREFIXES.iter().any(|prefix| {
        PROGRAM_FOLDERS.iter().any(|name| path.starts_with(Path::new(prefix).join(name)))
    })
}

fn add_programs(folder: &Path, paths: &mut BTreeSet<PathBuf>) {
    // The distribution's own folders are large, and their links stay within the system.
    if is_system(folder) && !folder.starts_with("/usr/local") {
        return;
    }
    let entries: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    let is_program = |path: &&PathBuf| {
        path.metadata()
            .is_ok_and(|about| about.is_file() && about.permissions().mode() & 0o111 != 0)
    };
    let programs: Vec<_> = entries.iter().filter(is_program).collect();
    if programs.len() == entries.len() {
        paths.insert(folder.into());
    } else {
        paths.extend(programs.iter().copied().cloned());
    }
    add_libraries(folder, paths);
    for target in programs
        .iter()
        .filter(|program| program.is_symlink())
        .filter_map(|link| link.canonicalize().ok())
    {
        if let Some(folder) = target.parent() {
            add_libraries(folder, paths);
        }
        paths.insert(target);
    }
}

fn add_libraries(programs: &Path, paths: &mut BTreeSet<PathBuf>) {
    let beside: &[_] = match programs.file_name().and_then(|name| name.to_str()) {
        Some("bin" | "sbin") => &BESIDE_BIN,
        Some("shims") => &BESIDE_SHIMS,
        _ => &[],
    };
    paths.extend(beside.iter().map(|name| programs.with_file_name(name)));
}
