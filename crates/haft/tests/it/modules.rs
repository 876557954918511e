//! Each crate's modules form layers.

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

/// The modules that each module of a crate names.
fn dependencies(source: &Path) -> BTreeMap<String, BTreeSet<String>> {
    let mut modules = BTreeMap::new();
    for path in fs::read_dir(source).unwrap().map(|entry| entry.unwrap().path()) {
        modules.insert(path.file_stem().unwrap().to_str().unwrap().to_owned(), code(&path));
    }
    let root = modules.remove("lib").or_else(|| modules.remove("main")).unwrap();
    let mut homes: BTreeMap<&str, &str> = modules.keys().map(|name| (&**name, &**name)).collect();
    for (module, names) in root.split("use ").filter_map(|export| export.split_once("::")) {
        if modules.contains_key(module) {
            homes.extend(first_names(names).into_iter().map(|name| (name, module)));
        }
    }
    homes.remove("");

    let mut uses = BTreeMap::new();
    for (module, code) in &modules {
        let names = code.split("crate::").skip(1).flat_map(first_names);
        let others = names.filter_map(|name| homes.get(name).copied()).filter(|it| it != module);
        uses.insert(module.clone(), others.map(String::from).collect());
    }
    uses
}

#[test]
fn no_two_modules_depend_on_each_other() {
    let core = Path::new(env!("CARGO_MANIFEST_DIR"));
    assert!(dependencies(&core.join("src"))["agent"].contains("toolbox"));
    for package in fs::read_dir(core.join("..")).unwrap() {
        let source = package.unwrap().path().join("src");
        let mut uses = dependencies(&source);
        while let Some((leaf, _)) = uses.iter().find(|(_, used)| used.is_empty()) {
            let leaf = leaf.clone();
            uses.remove(&leaf);
            for used in uses.values_mut() {
                used.remove(&leaf);
            }
        }
        assert!(uses.is_empty(), "in {source:?} there is a cycle among {uses:?}");
    }
}
