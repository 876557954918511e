//! What a call was refused, so that a failure can say what was withheld and what lifts it.

use std::{collections::VecDeque, fmt::Display, path::Path};

use haft::text::shorten;
use rustix::io::Errno;

/// The last refusals are the likeliest causes of a failure.
const MAX_KEPT: usize = 3;
const MAX_PATH_SHOWN: usize = 200;
/// Programs try these as they start, and do as well without.
const ROUTINE: [&str; 5] = ["/dev/tty", "/proc/", "/sys/", "/nscd/", "/__pycache__"];

#[derive(Default)]
pub struct Withheld(VecDeque<String>);

impl Withheld {
    /// Returns the error to answer with.
    pub fn path(&mut self, verb: &str, path: &Path, why: impl Display) -> Errno {
        let path = path.to_string_lossy();
        if !ROUTINE.iter().any(|routine| path.contains(routine)) {
            self.add(format!("{verb} {}: {why}", shorten(&path, MAX_PATH_SHOWN)));
        }
        Errno::ACCESS
    }

    pub fn network(&mut self) -> Errno {
        self.add("the network: `network = true` lifts this".into());
        Errno::PERM
    }

    pub fn add(&mut self, refusal: String) {
        self.0.retain(|earlier| *earlier != refusal);
        if self.0.len() == MAX_KEPT {
            self.0.pop_front();
        }
        self.0.push_back(refusal);
    }

    pub fn describe(&self) -> String {
        let lines: Vec<_> =
            self.0.iter().map(|what| format!("[The sandbox withheld {what}.]")).collect();
        lines.join("\n")
    }
}
