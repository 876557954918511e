//! The sandbox on Linux: Landlock for files and signals, seccomp for the rest, and read-only
//! mounts for what Landlock cannot express.

mod access;
mod child;
mod guarded;
mod mounts;
mod namespace;
mod session;
mod syscalls;
mod toolchains;

use std::{
    ffi::OsString,
    io,
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

use haft::CancellationToken;
use seccompiler::BpfProgram;
use tempfile::TempDir;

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
use namespace::Kept;
use session::Session;
use toolchains::Toolchains;

/// Lets `git commit` work without the user's own configuration. A repository's overrides it.
const GIT_CONFIG: &str = "[user]\nname = Haft\nemail = haft@localhost\n";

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
    namespace: Kept,
    /// Holds each call's temporary folder, and git's configuration.
    scratch: TempDir,
}

impl Confinement {
    /// `sandbox` must have been resolved.
    pub fn new(sandbox: &Sandbox, writes: bool) -> Result<Self, Error> {
        let root = [sandbox.root.clone()];
        let writable = if writes { [&root[..], &sandbox.writable].concat() } else { Vec::new() };
        let Toolchains { mut paths, mut variables } =
            Toolchains::find(&[&root[..], &sandbox.writable].concat());
        let scratch =
            private_folder(&std::env::temp_dir()).map_err(Error::file(std::env::temp_dir()))?;
        let git_config = scratch.path().join("gitconfig");
        std::fs::write(&git_config, GIT_CONFIG).map_err(Error::file(&git_config))?;
        paths.insert(git_config.clone());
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
            namespace: Kept::default(),
            scratch,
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
        let temporary = private_folder(self.scratch.path())?;
        let home = temporary.path();
        command
            .env_clear()
            .envs(self.variables.iter().cloned())
            .env("HOME", home)
            .env("TMPDIR", home);
        command.envs(variables.iter().cloned());

        let mut watch = self.guarded.watch()?;
        let mounts = self.has_mounts.then(|| {
            Mounts::new(
                &self.writable,
                self.scratch.path(),
                &watch.existing,
                command.get_current_dir(),
            )
        });
        let mut mounts = mounts.transpose()?;
        let identities = mounts.as_mut().and_then(|mounts| mounts.reuse(&self.namespace));
        let plan = Plan::new(mounts, self.access.ruleset(home)?, self.filter.clone(), self.limits);
        // SAFETY: `enter` makes system calls on data prepared here. It does not allocate or lock.
        #[expect(unsafe_code)]
        unsafe {
            command.pre_exec(move || plan.enter());
        }

        let ended = process::run_as(command, streams, cancellation, |command| {
            let (child, session) = Session::spawn(command, self.limits)?;
            if let Some((id, identities)) = child.id().zip(identities) {
                self.namespace.keep(id, identities);
            }
            Ok((child, session))
        })
        .await?;
        Ok(match watch.undo().as_slice() {
            [] => ended,
            appeared => Ended::Stopped(appeared.join("; ")),
        })
    }
}

fn private_folder(parent: &Path) -> io::Result<TempDir> {
    tempfile::Builder::new()
        .prefix("haft-")
        .permissions(PermissionsExt::from_mode(0o700))
        .tempdir_in(parent.canonicalize()?)
}
