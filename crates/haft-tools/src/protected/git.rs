//! The files that tell git which programs to run.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

/// Files of a git folder that name programs to run, or say where its configuration is.
const GIT_CONTROLS: [&str; 5] = ["config", "config.worktree", "hooks", "commondir", "gitdir"];
/// As in git.
const MAX_INCLUDE_DEPTH: usize = 10;

/// What controls the repository in `folder`, if there is one: its configuration, its hooks
/// wherever they are, and the same for its submodules and work trees.
pub fn controls(folder: &Path) -> Vec<PathBuf> {
    let mut git = folder.join(".git");
    let mut controls = Vec::new();
    if let Ok(pointer) = fs::read_to_string(&git) {
        let target = folder.join(pointer.trim_start_matches("gitdir:").trim());
        controls.push(std::mem::replace(&mut git, target));
    } else if !git.is_dir() {
        return controls;
    }
    add_git_folder(&git, folder, &mut controls);
    // A linked work tree shares the configuration of its repository.
    if let Ok(common) = fs::read_to_string(git.join("commondir")) {
        add_git_folder(&git.join(common.trim()), folder, &mut controls);
    }
    let xdg = env::var_os("XDG_CONFIG_HOME").map_or_else(|| at_home("~/.config"), PathBuf::from);
    for config in [at_home("~/.gitconfig"), xdg.join("git/config"), "/etc/gitconfig".into()] {
        controls.extend(config.exists().then(|| config.clone()));
        add_named_in(&config, folder, &mut controls, MAX_INCLUDE_DEPTH);
    }
    controls
}

fn at_home(path: &str) -> PathBuf {
    let inside = path.strip_prefix("~/").and_then(|rest| Some(env::home_dir()?.join(rest)));
    inside.unwrap_or_else(|| path.into())
}

/// The folder of hooks that a configuration file names, and the files that it includes.
fn add_named_in(config: &Path, work_tree: &Path, controls: &mut Vec<PathBuf>, depth: usize) {
    let text = fs::read_to_string(config).unwrap_or_default();
    // A setting may follow its section's header on one line, and precede a comment.
    for (key, value) in text.lines().filter_map(|line| line.split_once('=')) {
        let key = key.rsplit(']').next().unwrap_or_default().trim().to_ascii_lowercase();
        let value = match value.trim().strip_prefix('"') {
            Some(quoted) => quoted.split('"').next(),
            None => value.split(['#', ';']).next().map(str::trim),
        };
        let Some(path) = value.filter(|value| !value.is_empty()).map(at_home) else { continue };
        if key == "hookspath" {
            controls.push(work_tree.join(path));
        } else if let included = config.parent().unwrap_or(config).join(path)
            && key == "path"
            && depth > 0
            && !controls.contains(&included)
        {
            controls.push(included.clone());
            add_named_in(&included, work_tree, controls, depth - 1);
        }
    }
}

fn add_git_folder(git: &Path, work_tree: &Path, controls: &mut Vec<PathBuf>) {
    controls.extend(GIT_CONTROLS.map(|name| git.join(name)));
    for config in ["config", "config.worktree"] {
        add_named_in(&git.join(config), work_tree, controls, MAX_INCLUDE_DEPTH);
    }
    // A hook is often a link to a script in the work tree.
    let hooks = fs::read_dir(git.join("hooks")).into_iter().flatten().flatten();
    controls.extend(
        hooks
            .filter(|hook| hook.file_type().is_ok_and(|kind| kind.is_symlink()))
            .map(|hook| hook.path()),
    );
    // A submodule's name may have slashes, so its git folder may be several levels down.
    let mut inner = [subfolders(&git.join("modules")), subfolders(&git.join("worktrees"))].concat();
    while let Some(folder) = inner.pop() {
        if ["config", "gitdir"].iter().any(|name| folder.join(name).is_file()) {
            add_git_folder(&folder, work_tree, controls)
        } else {
            inner.extend(subfolders(&folder))
        }
    }
}

/// Symbolic links are not followed.
fn subfolders(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
        .map(|entry| entry.path())
        .collect()
}
