//! Keeps a value that is placed inside a path from climbing out of it.

use std::path::Path;

use crate::{
    links::route,
    template::{Piece, Template},
};

/// Whether an element has a folder or an extension around its placeholders.
pub fn is_path(element: &Template) -> bool {
    let has_slash = texts(element).any(|text| text.contains('/'));
    let has_extension = match element.0.as_slice() {
        [.., Piece::Value(_), Piece::Text(end)] => {
            end.strip_prefix('.').is_some_and(|rest| !rest.is_empty() && !rest.contains(' '))
        }
        _ => false,
    };
    element.constant().is_none() && (has_slash || has_extension)
}

/// `start` is as much of `rendered` as came before the model's first value.
pub fn climbs(element: &Template, rendered: &str, start: &str, folder: &Path) -> bool {
    let written = texts(element).collect::<Vec<_>>().join("_");
    if steps_up(rendered) > steps_up(&written) {
        return true;
    }
    // As in `--file=data/{name}`.
    let before_slash = start.split('/').next().unwrap_or_default();
    let skipped = before_slash.rfind(['=', '@']).map_or(0, |at| at + 1);
    let path = &rendered[skipped..];
    let start = &start[skipped..];
    let Some((inside, _)) = start.rsplit_once('/') else {
        return path.starts_with('/') && !written.contains('/');
    };
    // A link could lead out as well.
    let Ok(inside) = folder.join(format!("{inside}/")).canonicalize() else { return false };
    steps_up(&written) == steps_up(start)
        && route(&folder.join(path)).last().is_some_and(|end| !end.starts_with(inside))
}

fn texts(element: &Template) -> impl Iterator<Item = &str> {
    element.0.iter().map(|piece| match piece {
        Piece::Text(text) => text,
        Piece::Value(_) => "",
    })
}

/// The element may be a URL, in which a server decodes these.
fn steps_up(path: &str) -> usize {
    let path = path.to_ascii_lowercase().replace("%2e", ".").replace("%2f", "/");
    path.split(['/', '=', '@', '?', '#']).filter(|step| *step == "..").count()
}
