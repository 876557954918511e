//! Where and how a tool's processes start.

use std::{
    ffi::OsString,
    io,
    path::{Path, PathBuf},
    process::Command,
};

use haft::{Context, Effect, Tool};

use super::{Ended, Streams, run_as, tree::Tree};
use crate::{Error, Sandbox, sandbox::Confinement};

const BASE_VARIABLES: [&str; 8] =
    ["PATH", "HOME", "USER", "LOGNAME", "LANG", "LANGUAGE", "TZ", "TMPDIR"];

/// What a process inherits without being given it.
pub fn base_variables() -> impl Iterator<Item = (OsString, OsString)> {
    let is_base = |name: &str| BASE_VARIABLES.contains(&name) || name.starts_with("LC_");
    std::env::vars_os().filter(move |(name, _)| name.to_str().is_some_and(is_base))
}

pub struct Launcher {
    pub folder: PathBuf,
    pub sandbox: Option<(Sandbox, Confinement)>,
    variables: Vec<(OsString, OsString)>,
}

impl Launcher {
    pub fn new(
        folder: &Path,
        variables: Vec<(OsString, OsString)>,
        sandbox: Option<Sandbox>,
        effect: Effect,
    ) -> Result<Self, Error> {
        let folder = folder.canonicalize().map_err(Error::file(folder))?;
        let Some(sandbox) = sandbox else {
            return Ok(Self {
                folder,
                sandbox: None,
                variables: base_variables().chain(variables).collect(),
            });
        };
        let sandbox = sandbox.resolved(effect != Effect::Read)?;
        let confinement = Confinement::new(&sandbox, effect != Effect::Read)?;
        Ok(Self { folder, sandbox: Some((sandbox, confinement)), variables })
    }

    /// Gives a tool the marks that follow from its sandbox, if it has one.
    pub fn mark(&self, tool: Tool) -> Tool {
        match &self.sandbox {
            Some((sandbox, _)) => sandbox.mark(tool),
            None => tool,
        }
    }

    /// At the deadline, on cancellation or if the future is dropped, every process is ended.
    pub async fn run(
        &self,
        mut command: Command,
        streams: Streams<'_>,
        context: &Context,
    ) -> io::Result<Ended> {
        command.current_dir(&self.folder);
        match &self.sandbox {
            Some((_, confinement)) => {
                confinement.run(command, &self.variables, streams, context.cancellation()).await
            }
            None => {
                command.env_clear().envs(self.variables.iter().cloned());
                run_as(command, streams, context.cancellation(), Tree::spawn).await
            }
        }
    }
}
