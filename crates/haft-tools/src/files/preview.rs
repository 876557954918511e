//! A change to a file as a diff, for the person who is asked about it.

use std::{
    io::{ErrorKind, Read},
    time::Duration,
};

use haft::{Preview, Value};
use serde::Deserialize;
use similar::TextDiff;

use super::{
    root::Root,
    write::{Edit, Whole},
};

/// A question is stored with its run. A larger change is shown as its arguments.
const MAX_DIFF_BYTES: usize = 256 << 10;
const MAX_FILE_BYTES: u64 = 8 << 20;
/// After this the diff is still right, but not the shortest.
const PATIENCE: Duration = Duration::from_millis(200);

pub fn of_write(root: &Root, arguments: &Value) -> Option<Preview> {
    let whole = Whole::deserialize(arguments).ok()?;
    let preview = diff(root, &whole.path, |old| Some(whole.apply(old.unwrap_or_default())))?;
    Some(preview.in_place_of(["content"]))
}

pub fn of_edit(root: &Root, arguments: &Value) -> Option<Preview> {
    let edit = Edit::deserialize(arguments).ok()?;
    let preview = diff(root, &edit.path, |old| Some(edit.apply(old?).ok()?.0))?;
    Some(preview.in_place_of(["old_text", "new_text"]))
}

fn diff(
    root: &Root,
    path: &str,
    change: impl FnOnce(Option<&str>) -> Option<String>,
) -> Option<Preview> {
    let path = root.writable(path.as_ref()).ok()?;
    let old = match root.open_file(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Ok(mut file) if file.metadata().ok()?.len() <= MAX_FILE_BYTES => {
            let mut text = String::new();
            file.read_to_string(&mut text).ok()?;
            Some(text)
        }
        _ => return None,
    };
    let new = change(old.as_deref())?;
    let name = path.to_str()?;
    let old_name = if old.is_some() { name } else { "/dev/null" };
    let old = old.unwrap_or_default();
    let lines = TextDiff::configure().timeout(PATIENCE).diff_lines(&old, &new);
    let diff = lines.unified_diff().header(old_name, name).to_string();
    (1..=MAX_DIFF_BYTES).contains(&diff.len()).then(|| Preview::diff(diff))
}
