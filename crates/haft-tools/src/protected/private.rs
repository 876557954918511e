//! Recognises the files that hold credentials or other callers' runs.

use std::{mem::MaybeUninit, os::fd::AsFd, path::Path};

use memchr::memmem;

/// A key may follow a chain of certificates in one file.
const SEARCHED_BYTES: usize = 32 << 10;
/// Last parts that mark a `.env` file as one without real values.
const TEMPLATES: [&str; 4] = ["example", "sample", "template", "dist"];
const KEY_NAMES: [&str; 4] = ["id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"];
const KEY_EXTENSIONS: [&str; 6] = ["key", "p12", "pfx", "ppk", "jks", "keystore"];
const JOURNAL_SUFFIXES: [&str; 4] = ["-wal", "-shm", "-journal", ".locks"];

pub fn has_private_name(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    let is_env = match name.strip_prefix(".env") {
        Some(rest) => rest == "rc" || !rest.starts_with(char::is_alphabetic),
        None => extension == "env",
    };
    let is_template = name.split(['.', '-', '_']).any(|part| TEMPLATES.contains(&part));
    (is_env && !is_template) || KEY_NAMES.contains(&&*name) || KEY_EXTENSIONS.contains(&extension)
}

/// Whether it holds a private key as PEM, on lines of its own or as a service account's JSON does.
pub fn holds_private_key(file: impl AsFd) -> bool {
    let mut start = [MaybeUninit::uninit(); SEARCHED_BYTES];
    let Ok((text, _)) = rustix::io::pread(file, &mut start, 0) else { return false };
    memmem::find_iter(text, "PRIVATE KEY").any(|at| {
        let line_start = memchr::memrchr(b'\n', &text[..at]).map_or(0, |end| end + 1);
        let line = String::from_utf8_lossy(&text[line_start..at]);
        line.rsplit_once("-----BEGIN ").is_some_and(|(before, _)| {
            let before = before.trim_end_matches([' ', '\t', ':', '"', '\u{feff}']);
            before.is_empty() || before.ends_with("\"private_key")
        })
    })
}

/// Whether it belongs to a journal in SQLite, which always has a folder of locks beside it.
pub fn is_journal(path: &Path) -> bool {
    let text = path.to_string_lossy();
    let stem = JOURNAL_SUFFIXES.iter().find_map(|suffix| text.strip_suffix(suffix));
    let database = stem.map_or(path, Path::new);
    database.with_added_extension("locks").is_dir() && database.is_file()
}
