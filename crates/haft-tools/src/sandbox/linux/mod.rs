//! The sandbox on Linux, which needs no namespaces and no privileges.
//!
//! Landlock lets a call read what it was given, and write only its temporary folder. Seccomp
//! refuses what Landlock does not see, and hands to a supervisor what Landlock cannot express:
//! a write to the root but not to its protected paths, a read of the root but not of its secrets.

mod access;
mod bpf;
mod child;
mod filter;
mod kernel;
mod policy;
mod session;
mod supervisor;
mod toolchains;

use std::{
    ffi::OsString,
    io,
    os::unix::{fs::PermissionsExt, process::CommandExt},
    process::Command,
    sync::Arc,
};

use haft::CancellationToken;
use tempfile::TempDir;

use super::{ResourceLimits, Sandbox};
use crate::{
    Error, Protected,
    process::{self, Finished, Streams},
    protected::Privacy,
};
use access::Access;
use bpf::Program;
use child::Plan;
use kernel::Kernel;
use policy::{Network, Policy};
use session::{Session, SessionIds};
use supervisor::Supervisor;
use toolchains::Toolchains;

/// Lets `git commit` work without the user's own configuration. A repository's overrides it.
const GIT_CONFIG: &str = "[user]\nname = Haft\nemail = haft@localhost\n";

pub struct Confinement {
    kernel: Kernel,
    access: Access,
    filter: Arc<Program>,
    policy: Arc<Policy>,
    environment: Option<Environment>,
}

/// What a narrow sandbox has in place of the user's environment.
struct Environment {
    variables: Vec<(OsString, OsString)>,
    /// Holds git's configuration.
    _folder: TempDir,
}

impl Confinement {
    /// It reads what the user can, and writes only its temporary folder.
    pub fn read_only(network: bool) -> Result<Self, Error> {
        let kernel = Kernel::probe()?;
        let policy = Policy {
            readable: None,
            writable: Vec::new(),
            protected: Protected::default(),
            privacy: Privacy::default(),
            network: if network { Network::Any } else { Network::None },
            limits: None,
        };
        Ok(Self::new(kernel, Access::read_only(kernel.landlock), policy, None))
    }

    /// `sandbox` must have been resolved.
    pub fn narrow(sandbox: &Sandbox, writes: bool) -> Result<Self, Error> {
        let kernel = Kernel::probe()?;
        let roots = [std::slice::from_ref(&sandbox.root), &sandbox.writable].concat();
        let Toolchains { mut paths, mut variables } = Toolchains::find(&roots);

        let folder = private_folder().map_err(Error::file(std::env::temp_dir()))?;
        let git_config = folder.path().join("gitconfig");
        std::fs::write(&git_config, GIT_CONFIG).map_err(Error::file(&git_config))?;
        variables.push(("GIT_CONFIG_SYSTEM".into(), git_config.as_os_str().into()));

        paths.insert(git_config);
        paths.extend(access::system_paths(sandbox.network));
        paths.extend(sandbox.readable.iter().chain(&roots).cloned());
        // Not every system has every one of these.
        let readable = paths.iter().filter_map(|path| path.canonicalize().ok()).collect();
        let access = Access::narrow(kernel.landlock, &readable);
        let policy = Policy {
            readable: Some(readable),
            writable: if writes { roots.clone() } else { Vec::new() },
            protected: sandbox.protected.clone(),
            privacy: Privacy::new(roots, &sandbox.readable),
            network: if sandbox.network { Network::Internet } else { Network::OwnListeners },
            limits: Some(sandbox.limits),
        };
        Ok(Self::new(kernel, access, policy, Some(Environment { variables, _folder: folder })))
    }

    fn new(kernel: Kernel, access: Access, policy: Policy, own: Option<Environment>) -> Self {
        let filter = Arc::new(filter::for_policy(&policy));
        Self { kernel, access, filter, policy: Arc::new(policy), environment: own }
    }

    pub fn has_own_environment(&self) -> bool {
        self.environment.is_some()
    }

    /// Runs `command` confined. No process outlives the call.
    pub async fn run(
        &self,
        mut command: Command,
        variables: &[(OsString, OsString)],
        streams: Streams<'_>,
        cancellation: &CancellationToken,
    ) -> io::Result<Finished> {
        let temporary = private_folder()?;
        if let Some(own) = &self.environment {
            command.envs(own.variables.iter().cloned()).env("HOME", temporary.path());
        }
        command.envs(variables.iter().cloned()).env("TMPDIR", temporary.path());

        let sessions = SessionIds::default();
        let supervisor =
            Supervisor::start(self.policy.clone(), temporary.path(), sessions.clone())?;
        let plan = Plan {
            ruleset: self.access.ruleset(temporary.path())?,
            filter: self.filter.clone(),
            filter_flags: self.kernel.filter_flags,
            capabilities: self.policy.capabilities(),
            limits: child::rlimits(self.policy.limits),
            supervisor: supervisor.channel(),
        };
        // SAFETY: `enter` makes system calls on data prepared here. It does not allocate or lock.
        #[expect(unsafe_code)]
        unsafe {
            command.pre_exec(move || plan.enter());
        }

        let spawn = |command| Session::spawn(command, sessions, self.policy.limits);
        let ended = process::run_as(command, streams, cancellation, spawn).await?;
        Ok(Finished { ended, withheld: supervisor.finish() })
    }
}

fn private_folder() -> io::Result<TempDir> {
    tempfile::Builder::new()
        .prefix("haft-")
        .permissions(PermissionsExt::from_mode(0o700))
        .tempdir_in(std::env::temp_dir().canonicalize()?)
}
