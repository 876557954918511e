//! Paths that the model must not change, because they decide what later runs unconfined.

use std::{
    env, fs,
    path::{Component, Path, PathBuf},
};

/// Files of a git folder that name programs to run, or say where its configuration is.
const GIT_CONTROLS: [&str; 5] = ["config", "config.worktree", "hooks", "commondir", "gitdir"];
/// The system gives up on a chain of symbolic links at this length too.
const MAX_LINKS: usize = 40;
/// As in git.
const MAX_INCLUDE_DEPTH: usize = 10;

/// Where a path leads, even if its end does not exist yet, and each symbolic link on the way.
/// Replacing any of them would change what the path means.
pub fn route(path: &Path) -> Vec<PathBuf> {
    let mut links = Vec::new();
    let end = follow(
        PathBuf::new(),
        &std::path::absolute(path).unwrap_or_else(|_| path.into()),
        &mut links,
    );
    links.push(end);
    links
}

/// The first symbolic link on the way to `path` that lies inside one of `folders`, which must be
/// canonical. Whoever can write there decides where it leads.
pub fn link_within(path: &Path, folders: &[PathBuf]) -> Option<PathBuf> {
    let mut links = route(path);
    links.pop();
    links.into_iter().find(|link| folders.iter().any(|folder| link.starts_with(folder)))
}

fn follow(mut place: PathBuf, path: &Path, links: &mut Vec<PathBuf>) -> PathBuf {
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => _ = place.pop(),
            step => place.push(step),
        }
        if links.len() < MAX_LINKS
            && let Ok(target) = fs::read_link(&place)
        {
            links.push(place.clone());
            place.pop();
            place = follow(place, &target, links);
        }
    }
    place
}

/// What controls the repository in `folder`, if there is one: its configuration, its hooks
/// wherever they are, and the same for its submodules and work trees.
pub fn git_controls(folder: &Path) -> Vec<PathBuf> {
    let (mut git, mut controls) = (folder.join(".git"), Vec::new());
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
        match ["config", "gitdir"].iter().any(|name| folder.join(name).is_file()) {
            true => add_git_folder(&folder, work_tree, controls),
            false => inner.extend(subfolders(&folder)),
        }
    }
}

/// Symbolic links are not followed.
pub fn subfolders(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
        .map(|entry| entry.path())
        .collect()
}

/// Whether this is the write-ahead log of a SQLite database.
pub fn is_sqlite_log(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().ends_with(b"-wal")
}

/// The folders of the Python scripts among `paths`. Python imports from a script's folder before
/// its own library, so a new `json.py` there would run with the script.
pub fn python_folders(paths: &[PathBuf]) -> Vec<PathBuf> {
    let scripts =
        paths.iter().filter(|path| path.extension().is_some_and(|extension| extension == "py"));
    scripts.filter_map(|script| Some(route(script).pop()?.parent()?.to_owned())).collect()
}

/// Whether Python could import this path, which is relative to a script's folder.
pub fn is_importable(relative: &Path) -> bool {
    let is_module = relative.extension().is_some_and(|extension| {
        ["py", "pyc", "so"].iter().any(|known| extension.eq_ignore_ascii_case(known))
    });
    let is_package =
        relative.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"__init__."));
    match relative.components().count() {
        1 => is_module,
        2 => is_module && is_package || relative.starts_with("__pycache__"),
        _ => false,
    }
}

/// What Python could import from `folder` now: its modules, packages and compiled modules.
pub fn importable_in(folder: &Path) -> Vec<PathBuf> {
    let names = |folder: &Path| {
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name())
    };
    let importable = |name: &std::ffi::OsString| {
        is_importable(name.as_ref())
            || names(&folder.join(name)).any(|inner| is_importable(&Path::new(name).join(inner)))
    };
    names(folder).filter(importable).map(|name| folder.join(name)).collect()
}
