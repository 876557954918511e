//! Reading what users give on the command line.

use std::{io, path::Path};

use haft_manifest::files::decode;
pub use haft_manifest::files::read_text;

use crate::failure::{Failure, Result};

/// The text of a file, or all of standard input if its name is `-`.
pub fn read_file_or_stdin(path: &Path) -> Result<String> {
    if path == "-" { argument_or_stdin("-".into()) } else { Ok(read_text(path)?) }
}

/// An argument, or all of standard input if it is `-`.
pub fn argument_or_stdin(argument: String) -> Result<String> {
    if argument != "-" {
        return Ok(argument);
    }
    decode(io::stdin())
        .map_err(|error| Failure::usage(format!("cannot read standard input: {error}")))
}
