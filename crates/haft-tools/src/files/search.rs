//! `list_files` and `search_files`, on ripgrep's crates.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use globset::{GlobBuilder, GlobMatcher};
use grep_regex::RegexMatcherBuilder;
use grep_searcher::{BinaryDetection, SearcherBuilder, sinks};
use haft::{Context, ToolError, text::shorten};
use ignore::{DirEntry, WalkBuilder, WalkState};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::root::{Root, cannot};

pub const LIST_DESCRIPTION: &str = "Lists files and folders, without those that ignore files \
    exclude. Returns one relative path to a line, folders ending in /, or says that there are none. \
    To look inside files use search_files.";
pub const SEARCH_DESCRIPTION: &str = "Searches text files for a regular expression, without those \
    that ignore files exclude. Returns `path:line:text` for each matching line, or says that there \
    are none. To see the lines around one use read_file.";

const MAX_LISTED: usize = 500;
const MAX_MATCHES: usize = 200;
const MAX_LINE: usize = 300;
/// Bounds the memory for one line.
const MAX_BUFFER: usize = 64 << 20;

#[derive(Deserialize, JsonSchema)]
pub struct Selection {
    /// Where to look, relative to the root. By default, everywhere.
    path: Option<String>,
    /// Only paths that match this, such as `*.rs` or `src/**/test_*`.
    glob: Option<String>,
    /// Whether to include names that begin with a dot.
    hidden: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Search {
    /// A regular expression in Rust's syntax. Begin it with (?i) to ignore case.
    pattern: String,
    #[serde(flatten)]
    selection: Selection,
}

/// The files to look at.
struct Walk<'a> {
    root: &'a Root,
    builder: WalkBuilder,
    glob: Option<GlobMatcher>,
}

impl<'a> Walk<'a> {
    fn new(root: &'a Root, Selection { path, glob, hidden }: Selection) -> Result<Self, ToolError> {
        let path = path.unwrap_or_default();
        let start = root
            .handle
            .canonicalize(Path::new(".").join(&path))
            .map_err(cannot("look in", &path))?;
        let mut builder = WalkBuilder::new(root.path.join(start).components().collect::<PathBuf>());
        builder
            .hidden(hidden != Some(true))
            .require_git(false)
            .git_global(false)
            .filter_entry(|entry| entry.file_name() != ".git");
        // As in an ignore file, a glob without a slash matches at any depth.
        let glob = glob.map(|glob| if glob.contains('/') { glob } else { format!("**/{glob}") });
        let glob =
            glob.map(|glob| GlobBuilder::new(&glob).literal_separator(true).build()).transpose();
        let glob = glob
            .map_err(|error| ToolError::new(error.to_string()))?
            .map(|glob| glob.compile_matcher());
        Ok(Self { root, builder, glob })
    }

    fn select<'e>(&self, entry: &'e DirEntry) -> Option<&'e Path> {
        let path = entry.path().strip_prefix(&self.root.path).ok()?;
        self.glob.as_ref().is_none_or(|glob| glob.is_match(path)).then_some(path)
    }
}

/// The first lines in the order of their keys, however the threads come, and a count of all.
struct First<K> {
    lines: BTreeMap<K, String>,
    limit: usize,
    total: usize,
}

impl<K: Ord> First<K> {
    fn new(limit: usize) -> Self {
        Self { lines: BTreeMap::new(), limit, total: 0 }
    }

    fn add(&mut self, key: K, line: String) {
        self.lines.insert(key, line);
        if self.lines.len() > self.limit {
            self.lines.pop_last();
        }
    }
}

fn report(total: usize, mut lines: Vec<String>, nothing: &str) -> String {
    match total - lines.len() {
        0 if lines.is_empty() => lines.push(nothing.into()),
        0 => {}
        more => lines.push(format!("[{more} more. Narrow it with `path` or `glob`.]")),
    }
    lines.join("\n")
}

pub fn list(root: &Root, selection: Selection, context: &Context) -> Result<String, ToolError> {
    let walk = Walk::new(root, selection)?;
    let mut first = First::new(MAX_LISTED);
    for entry in
        walk.builder.build().flatten().take_while(|_| !context.cancellation().is_cancelled())
    {
        let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
        if let Some(path) = walk.select(&entry).filter(|_| entry.depth() > 0 || !is_folder) {
            // If there are too many, the deepest are left out.
            first.add(
                (entry.depth(), path.to_owned()),
                format!("{}{}", path.display(), if is_folder { "/" } else { "" }),
            );
            first.total += 1;
        }
    }
    let mut lines: Vec<_> = first.lines.into_values().collect();
    lines.sort_unstable();
    Ok(report(first.total, lines, "No files."))
}

pub fn search(
    root: &Root,
    Search { pattern, selection }: Search,
    context: &Context,
) -> Result<String, ToolError> {
    let matcher = RegexMatcherBuilder::new().multi_line(true).crlf(true).build(&pattern);
    let matcher = matcher.map_err(|error| {
        ToolError::new(format!("`pattern` is not a valid regular expression: {error}"))
    })?;
    let walk = Walk::new(root, selection)?;
    let first = Mutex::new(First::new(MAX_MATCHES));
    let cancellation = context.cancellation();
    walk.builder.build_parallel().run(|| {
        let mut searcher = SearcherBuilder::new();
        searcher
            .line_terminator(grep_matcher::LineTerminator::crlf())
            .binary_detection(BinaryDetection::quit(0))
            .heap_limit(Some(MAX_BUFFER));
        let mut searcher = searcher.build();
        let matcher = matcher.clone();
        let walk = &walk;
        let first = &first;
        Box::new(move |entry| {
            let entry =
                entry.ok().filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()));
            let Some(path) = entry.as_ref().and_then(|entry| walk.select(entry)) else {
                return WalkState::Continue;
            };
            let mut found = Vec::new();
            let mut total = 0;
            let sink = sinks::Bytes(|number, line| {
                total += 1;
                found.extend((total <= MAX_MATCHES).then(|| {
                    let line = String::from_utf8_lossy(line);
                    (number, shorten(&context.mask(line.trim_end()), MAX_LINE))
                }));
                Ok(!cancellation.is_cancelled())
            });
            // A file that cannot be read has no matches.
            let _ = root
                .open_resolved(path, path)
                .and_then(|file| searcher.search_reader(&matcher, file, sink));
            if total > 0 {
                let mut first = first.lock();
                first.total += total;
                for (number, line) in found {
                    first.add(
                        (path.to_owned(), number),
                        format!("{}:{number}:{line}", path.display()),
                    )
                }
            }
            if cancellation.is_cancelled() { WalkState::Quit } else { WalkState::Continue }
        })
    });
    let first = first.into_inner();
    Ok(report(first.total, first.lines.into_values().collect(), "No matches."))
}
