//! Where and how a tool's processes start.

use std::{
    ffi::OsString,
    io,
    path::{Path, PathBuf},
    process::Command,
};

use haft::Context;

use crate::{
    Error,
    process::{Finished, Streams, Tree, run_as},
    sandbox::Confinement,
};

const BASE_VARIABLES: [&str; 8] =
    ["PATH", "HOME", "USER", "LOGNAME", "LANG", "LANGUAGE", "TZ", "TMPDIR"];

/// What a process inherits without being given it.
pub fn base_variables() -> impl Iterator<Item = (OsString, OsString)> {
    let is_base = |name: &str| BASE_VARIABLES.contains(&name) || name.starts_with("LC_");
    std::env::vars_os().filter(move |(name, _)| name.to_str().is_some_and(is_base))
}

pub struct Launcher {
    pub folder: PathBuf,
    confinement: Option<Confinement>,
    variables: Vec<(OsString, OsString)>,
}

impl Launcher {
    /// A narrow sandbox has an environment of its own, and the others inherit a little.
    pub fn new(
        folder: &Path,
        mut variables: Vec<(OsString, OsString)>,
        confinement: Option<Confinement>,
    ) -> Result<Self, Error> {
        let folder = folder.canonicalize().map_err(Error::file(folder))?;
        if !confinement.as_ref().is_some_and(Confinement::has_own_environment) {
            variables = base_variables().chain(variables).collect();
        }
        Ok(Self { folder, confinement, variables })
    }

    /// At the deadline, on cancellation or if the future is dropped, every process is ended.
    pub async fn run(
        &self,
        mut command: Command,
        streams: Streams<'_>,
        context: &Context,
    ) -> io::Result<Finished> {
        command.current_dir(&self.folder).env_clear();
        if let Some(confinement) = &self.confinement {
            return confinement
                .run(command, &self.variables, streams, context.cancellation())
                .await;
        }
        command.envs(self.variables.iter().cloned());
        let ended = run_as(command, streams, context.cancellation(), Tree::spawn).await?;
        Ok(Finished { ended, withheld: String::new() })
    }
}
