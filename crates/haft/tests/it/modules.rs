//! The crate's modules form layers.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

/// The code of a module, without its comments.
fn code(path: &Path) -> String {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().map(|entry| code(&entry.unwrap().path())).collect();
    }
    let text = fs::read_to_string(path).unwrap();
    text.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n")
}

/// The first name of each path that begins here: `a::b` gives `a`, and `{a::b, c}` also `c`.
fn first_names(paths: &str) -> Vec<&str> {
    let name = |at: usize| {
        paths[at..].trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next()
    };
    let mut names = Vec::from_iter(name(0));
    let mut depth = 0;
    for (at, character) in paths.char_indices() {
        depth += i32::from(character == '{') - i32::from(character == '}');
        if depth == 0 {
            break;
        }
        if depth == 1 && "{,".contains(character) {
            names.extend(name(at + 1));
        }
    }
    names
}

#[test]
fn no_two_modules_depend_on_each_other() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut modules = BTreeMap::new();
    for path in fs::read_dir(&source).unwrap().map(|entry| entry.unwrap().path()) {
        modules.insert(path.file_stem().unwrap().to_str().unwrap().to_owned(), code(&path));
    }
    let root = modules.remove("lib").unwrap();
    let mut homes: BTreeMap<&str, &str> = modules.keys().map(|name| (&**name, &**name)).collect();
    for (module, names) in root.split("\npub use ").filter_map(|export| export.split_once("::")) {
        if modules.contains_key(module) {
            homes.extend(first_names(names).into_iter().map(|name| (name, module)));
        }
    }
    homes.remove("");

    let mut uses: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for (module, code) in &modules {
        let names = code.split("crate::").skip(1).flat_map(first_names);
        let others = names.filter_map(|name| homes.get(name).copied()).filter(|it| it != module);
        uses.insert(module, others.collect());
    }
    assert!(uses["agent"].contains("toolbox") && uses["toolbox"].contains("run"));
    while let Some((&leaf, _)) = uses.iter().find(|(_, used)| used.is_empty()) {
        uses.remove(leaf);
        for used in uses.values_mut() {
            used.remove(leaf);
        }
    }
    assert!(uses.is_empty(), "there is a cycle among {uses:?}");
}
