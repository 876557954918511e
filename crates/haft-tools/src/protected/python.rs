//! What a Python script would import from its own folder, ahead of the standard library.

use std::{fs, path::Path};

/// Whether `path`, which need not exist, is or lies in a module or package of `folder`.
pub fn could_import(folder: &Path, path: &Path) -> bool {
    let Ok(relative) = path.strip_prefix(folder) else { return false };
    let Some(first) = relative.iter().next() else { return false };
    match relative.iter().count() {
        1 if is_module(relative) => true,
        2 if is_initialiser(relative) => true,
        _ => first == "__pycache__" || is_package(&folder.join(first)),
    }
}

fn is_module(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    ["py", "pyc", "so"].iter().any(|known| extension.eq_ignore_ascii_case(known))
}

fn is_initialiser(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default();
    is_module(path) && name.as_encoded_bytes().starts_with(b"__init__.")
}

fn is_package(folder: &Path) -> bool {
    let mut entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.any(|entry| is_initialiser(&entry.path()))
}
