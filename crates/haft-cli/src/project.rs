//! Finds the manifest that a command means, and ties it to the terminal.

use std::path::Path;

use haft_journal::Prepared;
use haft_manifest::{Manifest, Project, Setup};

use crate::{
    failure::{Failure, Result},
    terminal::{self, TerminalApprover},
};

const DEFAULT_PATH: &str = "haft.toml";

/// Whether a manifest is named, or is in this folder.
pub fn exists(path: Option<&Path>) -> bool {
    path.is_some() || Path::new(DEFAULT_PATH).exists()
}

pub async fn load(path: Option<&Path>) -> Result<Project> {
    if !exists(path) {
        return Err(Failure::usage(format!(
            "there is no {DEFAULT_PATH} here; run `haft init` to write one, or name one with -f"
        )));
    }
    connect(Manifest::read(path.unwrap_or(Path::new(DEFAULT_PATH)))?).await
}

/// An empty manifest will do if none is named or there, and the model is known otherwise.
pub async fn load_or_bare(path: Option<&Path>, has_model: bool) -> Result<Project> {
    if exists(path) || !has_model {
        return load(path).await;
    }
    terminal::note(format_args!("there is no {DEFAULT_PATH} here, so it gives the model no tools"));
    connect(Manifest::default()).await
}

pub async fn connect(manifest: Manifest) -> Result<Project> {
    let project = manifest.on_note(|note| terminal::note(format_args!("{note}"))).connect().await?;
    terminal::mask_output(project.secrets()?);
    Ok(project)
}

/// Has a call that needs approval ask at the terminal, if there is one.
pub fn asking_at_terminal(project: Project) -> Project {
    project.extend(|toolbox| toolbox.approver(TerminalApprover))
}

/// The run's model or address may bring secrets of its own.
pub fn prepare_for_terminal(setup: &Setup, project: Project) -> Result<Prepared> {
    let prepared = setup.prepare(asking_at_terminal(project))?;
    terminal::mask_output(prepared.secrets());
    Ok(prepared)
}
