//! The sandbox on Linux: Landlock for files and signals, seccomp for the rest, and read-only
//! mounts for what Landlock cannot express.

mod access;
mod child;
mod guarded;
mod mounts;
mod session;
mod syscalls;
mod toolchains;

use std::{
    ffi::OsString,
    io,
    io::Write,
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::PathBuf,
    process::Command,
    sync::Arc,
};

use haft::CancellationToken;
use seccompiler::BpfProgram;
use tempfile::{NamedTempFile, TempPath};

use super::{ResourceLimits, Sandbox};
use crate::{
    Error,
    process::{self, Ended, Streams},
    protected::is_sqlite_log,
};
use access::Access;
use child::Plan;
use guarded::Guarded;
use mounts::Mounts;
use session::Session;
use toolchains::Toolchains;

pub struct Confinement {
    access: Access,
    filter: Arc<BpfProgram>,
    variables: Vec<(OsString, OsString)>,
    limits: ResourceLimits,
    /// Besides the temporary folder.
    writable: Vec<PathBuf>,
    guarded: Guarded,
    /// Whether calls run in a mount namespace where all else is read-only.
    has_mounts: bool,
    _git_config: TempPath,
}

impl Confinement {
    /// `sandbox` must have been resolved.
    pub fn new(sandbox: &Sandbox, writes: bool) -> Result<Self, Error> {
        let root = [sandbox.root.clone()];
        let writable = if writes { [&root[..], &sandbox.writable].concat() } else { Vec::new() };
        let Toolchains { mut paths, mut variables } =
            Toolchains::find(&[&root[..], &sandbox.writable].concat());
        let git_config = git_config().map_err(Error::file(std::env::temp_dir()))?;
        paths.insert(git_config.to_path_buf());
        variables.push(("GIT_CONFIG_SYSTEM".into(), git_config.as_os_str().into()));
        let access = Access::new(
            paths.iter().chain(&sandbox.readable).chain(&root),
            &writable,
            sandbox.network,
        )?;

        let guarded = Guarded::new(&writable, &sandbox.protected);
        let has_mounts = mounts::are_possible();
        if !has_mounts && let Some(exposed) = guarded.paths().first() {
            return Err(Error::Unsafe(format!(
                "the sandbox could change {}, which decides what later runs unconfined, and this \
                 system has no user namespaces to protect it with; choose a root without it, set \
                 the effect to \"read\", or enable unprivileged user namespaces",
                exposed.display()
            )));
        }
        if let Some(database) = guarded.paths().iter().find(|path| is_sqlite_log(path)) {
            return Err(Error::Unsafe(format!(
                "{} belongs to a SQLite database inside what the sandbox can write. Such files come \
                 and go, so they cannot be protected; move the database or the journal out of the \
                 root, or set the effect to \"read\"",
                database.display()
            )));
        }
        let filter = syscalls::filter(sandbox.network, has_mounts)
            .map_err(|error| Error::NoSandbox(error.to_string()))?;
        Ok(Self {
            access,
            filter: filter.into(),
            variables,
            limits: sandbox.limits,
            writable,
            guarded,
            has_mounts,
            _git_config: git_config,
        })
    }

    /// Whether modes and times can be changed where files can be written.
    pub fn allows_metadata(&self) -> bool {
        self.has_mounts
    }

    /// Runs `command` confined, with none of Haft's environment. No process outlives the call.
    pub async fn run(
        &self,
        mut command: Command,
        variables: &[(OsString, OsString)],
        streams: Streams<'_>,
        cancellation: &CancellationToken,
    ) -> io::Result<Ended> {
        let temporary = tempfile::Builder::new()
            .prefix("haft-")
            .permissions(PermissionsExt::from_mode(0o700))
            .tempdir()?;
        let home = temporary.path();
        command
            .env_clear()
            .envs(self.variables.iter().cloned())
            .env("HOME", home)
            .env("TMPDIR", home);
        command.envs(variables.iter().cloned());

        let mut watch = self.guarded.watch()?;
        let mounts = self
            .has_mounts
            .then(|| Mounts::new(&self.writable, home, &watch.existing, command.get_current_dir()));
        let plan = Plan::new(
            mounts.transpose()?,
            self.access.ruleset(home)?,
            self.filter.clone(),
            self.limits,
        );
        // SAFETY: `enter` makes system calls on data prepared here. It does not allocate or lock.
        #[expect(unsafe_code)]
        unsafe {
            command.pre_exec(move || plan.enter());
        }

        let ended = process::run_as(command, streams, cancellation, |command| {
            Session::spawn(command, self.limits)
        })
        .await?;
        Ok(match watch.undo().as_slice() {
            [] => ended,
            appeared => Ended::Stopped(appeared.join("; ")),
        })
    }
}

/// Lets `git commit` work without the user's own configuration. A repository's overrides it.
fn git_config() -> io::Result<TempPath> {
    let mut file = NamedTempFile::with_prefix("haft-gitconfig-")?;
    file.write_all(b"[user]\nname = Haft\nemail = haft@localhost\n")?;
    Ok(file.into_temp_path())
}
