//! `read_file`.

use std::io::{self, BufRead, BufReader, Read};

use haft::{Context, ToolError};
use schemars::JsonSchema;
use serde::Deserialize;

use super::root::{Root, cannot};

pub const DESCRIPTION: &str = "Reads a text file, or a range of its lines. Returns each line after \
    its number and a tab, and says where to go on if there is more. To find a file use list_files, \
    and to find text use search_files.";

/// Room under the output cap for the closing note.
const NOTE: usize = 100;
const NOT_UTF8: &str =
    "[This file is not UTF-8. Each \u{fffd} stands for bytes that cannot be shown.]\n";

#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    /// The file, relative to the root.
    path: String,
    /// The first line to read, counted from 1.
    #[schemars(range(min = 1))]
    start_line: Option<u64>,
    /// The last line to read.
    #[schemars(range(min = 1))]
    end_line: Option<u64>,
}

pub fn read(
    root: &Root,
    Arguments { path, start_line, end_line }: Arguments,
    context: &Context,
) -> Result<String, ToolError> {
    let first = start_line.unwrap_or(1);
    let last = end_line.unwrap_or(u64::MAX);
    if last < first {
        return Err(ToolError::new("`end_line` must not come before `start_line`."));
    }
    let lines = root
        .open_file(path.as_ref())
        .and_then(|file| numbered(BufReader::new(file), first, last, context));
    lines.map_err(cannot("read", &path))
}

fn numbered(
    mut file: impl BufRead,
    first: u64,
    last: u64,
    context: &Context,
) -> io::Result<String> {
    if file.fill_buf()?.contains(&0) {
        return Err(io::Error::other("it is not UTF-8 text"));
    }
    for number in 1..first {
        if file.skip_until(b'\n')? == 0 || context.cancellation().is_cancelled() {
            return Err(io::Error::other(format!("it has only {} lines", number - 1)));
        }
    }
    let cap = context.tool().max_output;
    let mut text = String::new();
    let mut characters = 0;
    let mut line = Vec::new();
    for number in first..=last {
        line.clear();
        // A line too long for the cap is read far enough for the cap to cut it and say so.
        let longest = cap.saturating_mul(char::MAX.len_utf8()) as u64;
        if file.by_ref().take(longest).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        let is_garbled = str::from_utf8(&line).is_err_and(|error| error.error_len().is_some());
        if is_garbled && !text.starts_with(NOT_UTF8) {
            text.insert_str(0, NOT_UTF8);
            characters += NOT_UTF8.len();
        }
        let shown = String::from_utf8_lossy(&line);
        let shown = shown.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
        let shown = format!("{number}\t{}\n", context.mask(shown));
        characters += shown.chars().count();
        if number > first && characters + NOTE > cap {
            return Ok(text + &format!("[There is more. Go on with start_line = {number}.]"));
        }
        text += &shown;
        if line.len() as u64 == longest {
            return Ok(
                text + &format!("[This line goes on. The next is start_line = {}.]", number + 1)
            );
        }
    }
    Ok(match text.pop() {
        Some(_) => text,
        None if first == 1 => "[The file is empty.]".into(),
        None => format!("[The file has only {} lines.]", first - 1),
    })
}
