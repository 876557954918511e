//! Finds out why an agent misbehaves, whatever it is built on.
//!
//! - [`lint`] finds faults in tool definitions.
//! - [`check`] finds faults in a conversation, and repairs its history.
//! - [`eval`] counts a model's wrong calls, before and after a change.
//! - [`inject`] puts a fault into a copy of a run, to show what Haft does about it.
//!
//! ```
//! use haft_diagnose::{Listed, lint};
//!
//! let tool = haft::json!({"name": "search", "description": "Search", "input_schema": {"type": "object"}});
//! let findings = lint::lint(&Listed::read(tool)?, None);
//! assert!(findings.iter().any(|finding| finding.rule == "vague-name"));
//! # Ok::<(), haft_diagnose::Error>(())
//! ```

pub mod check;
mod error;
pub mod eval;
mod finding;
pub mod inject;
pub mod lint;
mod listed;
mod locate;
mod stub;

pub use error::Error;
pub use finding::{Class, Finding, Severity};
pub use listed::Listed;
pub use locate::locate;
pub use stub::dry_run;

fn list(value: &haft::Value) -> &[haft::Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &haft::Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The first of `keys` that has a value, for a field that formats spell differently.
fn spelled<'a>(object: &haft::Value, keys: &[&'a str]) -> Option<&'a str> {
    keys.iter().copied().find(|key| !object[key].is_null())
}
