//! `write_file` and `edit_file`.

use std::{
    io::{self, ErrorKind, Read, Write},
    path::Path,
};

use cap_std::fs::{Metadata, MetadataExt};
use cap_tempfile::TempFile;
use haft::{Context, ToolError, text::quoted};
use schemars::JsonSchema;
use serde::Deserialize;

use super::root::{Root, cannot};

pub const WRITE_DESCRIPTION: &str = "Creates a text file and any folders above it, or replaces all \
    of an existing one. Returns how much was written. To change part of a file use edit_file.";
pub const EDIT_DESCRIPTION: &str = "Replaces an exact piece of text in a file. Read the file first, \
    and copy the piece without the line numbers. Fails, and changes nothing, if the piece is not \
    there or is there more than once. Returns how many places changed.";

const MAX_BYTES: u64 = 64 << 20;
const BOM: &str = "\u{feff}";

#[derive(Deserialize, JsonSchema)]
pub struct Whole {
    /// The file, relative to the root.
    pub path: String,
    /// All of its new text.
    content: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Edit {
    /// The file, relative to the root.
    pub path: String,
    /// The text to replace, with enough around it to occur only once.
    #[schemars(length(min = 1))]
    old_text: String,
    /// What to put in its place.
    new_text: String,
    /// Whether to replace it wherever it occurs.
    replace_all: Option<bool>,
}

impl Whole {
    /// The new text, with the old one's line ends and byte order mark.
    pub fn apply(&self, old: &str) -> String {
        let bom = if old.starts_with(BOM) && !self.content.starts_with(BOM) { BOM } else { "" };
        [bom, &with_line_ends_of(old, &self.content)].concat()
    }
}

impl Edit {
    /// The new text, and how many places changed.
    pub fn apply(&self, text: &str) -> io::Result<(String, usize)> {
        // The model reads lines without their ends, so it cannot know which they are.
        let converted = with_line_ends_of(text, &self.old_text);
        let old_text = if text.contains(&converted) { &converted } else { &self.old_text };
        let overlaps = text.find(old_text) != text.rfind(old_text);
        match text.matches(old_text).count() {
            0 => Err(io::Error::other(
                "`old_text` is not in it; read it again and copy the text exactly",
            )),
            _ if overlaps && self.replace_all != Some(true) => Err(io::Error::other(
                "`old_text` is in it more than once; include more of the text around it, or set `replace_all`",
            )),
            places if places as u64 * self.new_text.len() as u64 > MAX_BYTES => Err(too_large()),
            places => {
                Ok((text.replace(old_text, &with_line_ends_of(text, &self.new_text)), places))
            }
        }
    }
}

pub fn write(root: &Root, whole: Whole, _: &Context) -> Result<String, ToolError> {
    let path = &whole.path;
    let bytes = rewrite(root, path.as_ref(), |old| {
        Ok(whole.apply(&String::from_utf8_lossy(old.unwrap_or_default())))
    });
    Ok(format!("Wrote {} bytes to {}.", bytes.map_err(cannot("write", path))?, quoted([path])))
}

pub fn edit(root: &Root, edit: Edit, _: &Context) -> Result<String, ToolError> {
    let path = &edit.path;
    let mut places = 0;
    let edited = rewrite(root, path.as_ref(), |old| {
        let text = str::from_utf8(old.ok_or(ErrorKind::NotFound)?)
            .map_err(|_| io::Error::other("it is not UTF-8 text"))?;
        let (new, changed) = edit.apply(text)?;
        places = changed;
        Ok(new)
    });
    edited.map_err(cannot("edit", path))?;
    let plural = if places == 1 { "" } else { "s" };
    Ok(format!("Changed {places} place{plural} in {}.", quoted([path])))
}

/// `text` with the line ends that most of `existing` has.
fn with_line_ends_of(existing: &str, text: &str) -> String {
    match (existing.matches('\n').count(), existing.matches("\r\n").count()) {
        (0, _) => text.to_owned(),
        (all, crlf) if crlf * 2 > all => text.replace("\r\n", "\n").replace('\n', "\r\n"),
        _ => text.replace("\r\n", "\n"),
    }
}

fn too_large() -> io::Error {
    io::Error::other(format!("the limit for a file is {} MiB", MAX_BYTES >> 20))
}

/// Replaces a file with what `change` makes of its bytes, whole or not at all. Returns the size.
fn rewrite(
    root: &Root,
    path: &Path,
    change: impl FnOnce(Option<&[u8]>) -> io::Result<String>,
) -> io::Result<usize> {
    let _alone = root.writing.lock();
    let path = root.writable(path)?;
    let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else {
        return Err(io::Error::other("it is a folder"));
    };
    let old = read_existing(root, &path)?;
    let old_bytes = old.as_ref().map(|(bytes, _)| bytes.as_slice());
    let new = change(old_bytes)?;
    if count_replacements(new.as_bytes()) > count_replacements(old_bytes.unwrap_or_default()) {
        return Err(io::Error::other(
            "the text holds U+FFFD, which only stands for bytes that were not UTF-8, so they \
             would be lost; the file that they came from must be converted first",
        ));
    }

    let folder = Path::new(".").join(folder);
    root.handle.create_dir_all(&folder)?;
    let folder = root.handle.open_dir(folder)?;
    let mut file = TempFile::new(&folder)?;
    if let Some((_, about)) = old {
        // Only root may give a file away.
        let _ = std::os::unix::fs::fchown(file.as_file(), Some(about.uid()), Some(about.gid()));
        file.as_file().set_permissions(about.permissions())?;
    }
    file.write_all(new.as_bytes())?;
    file.as_file().sync_data()?;
    file.replace(name).map(|()| new.len())
}

fn read_existing(root: &Root, path: &Path) -> io::Result<Option<(Vec<u8>, Metadata)>> {
    let mut file = match root.open_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        file => file?,
    };
    let about = file.metadata()?;
    let mut bytes = Vec::new();
    if about.permissions().readonly() {
        return Err(io::Error::other("it is read-only"));
    }
    if about.len() > MAX_BYTES {
        return Err(too_large());
    }
    file.read_to_end(&mut bytes)?;
    Ok(Some((bytes, about)))
}

fn count_replacements(bytes: &[u8]) -> usize {
    memchr::memmem::find_iter(bytes, "\u{fffd}").count()
}
