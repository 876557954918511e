//! Loopback servers and helpers for Haft's own tests. Nothing here uses Haft, so it can judge it.

#![allow(missing_docs, clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod history;
mod mcp;
mod recording;
mod reply;
mod server;
mod smtp;
mod temporal;
mod window;

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

pub use history::Answered;
pub use mcp::McpClient;
pub use recording::{Recorded, Verdict};
pub use reply::Says;
pub use server::{Answer, Received, Server, Step};
pub use smtp::MailServer;
pub use temporal::TemporalServer;
pub use window::Meter;

/// One of the four wire formats.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wire {
    Anthropic,
    Chat,
    Responses,
    Gemini,
}

impl Wire {
    pub const ALL: [Self; 4] = [Self::Anthropic, Self::Chat, Self::Responses, Self::Gemini];

    /// The prefix of a model's name in a manifest.
    pub fn prefix(self) -> &'static str {
        ["anthropic", "openai-chat", "openai", "gemini"][self as usize]
    }
}

/// A path in the folder of outside data: `HAFT_SHARED`, or `shared` beside the checkout.
pub fn shared(path: &str) -> PathBuf {
    let beside = || PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../../shared");
    let path = std::env::var_os("HAFT_SHARED").map_or_else(beside, PathBuf::from).join(path);
    assert!(path.exists(), "{} is missing", path.display());
    path
}

/// The name and the listed tools of each real MCP server in the outside data.
pub fn catalogues() -> Vec<(String, Vec<serde_json::Value>)> {
    let read = |path: PathBuf| {
        let file: serde_json::Value =
            serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
        (path.file_stem().unwrap().display().to_string(), list(&file["tools"]).to_vec())
    };
    let mut all: Vec<_> =
        shared("catalogs").read_dir().unwrap().map(|file| read(file.unwrap().path())).collect();
    all.sort_by(|a, b| a.0.cmp(&b.0));
    all
}

/// The real tools, repeated under new names.
pub fn many_tools(count: usize) -> impl Iterator<Item = serde_json::Value> {
    let real: Vec<_> = catalogues().into_iter().flat_map(|(_, tools)| tools).collect();
    (0..count).map(move |at| {
        let mut tool = real[at % real.len()].clone();
        tool["name"] = format!("s{}_{}", at / real.len(), text(&tool["name"])).into();
        tool
    })
}

/// The address of a service that `.ci/run` starts.
pub fn service(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("set {variable}, as .ci/run does"))
}

/// The URL of a new, empty database on the server that `.ci/run` starts.
pub fn fresh_postgres() -> String {
    let server = service("HAFT_TEST_POSTGRES");
    let name = format!("test_{:x}", fastrand::u64(..));
    psql(&format!("{server}/postgres"), &format!("create database {name}"));
    format!("{server}/{name}")
}

/// Runs SQL with `psql`, and returns its rows without headers.
pub fn psql(url: &str, sql: &str) -> String {
    let output = std::process::Command::new("psql")
        .args(["-XAtq", "-v", "ON_ERROR_STOP=1", "-c", sql, url])
        .output();
    let output = output.expect("psql runs");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

/// Waits until `condition` holds. The bound only keeps a failing test from hanging.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Whether a process exists and is not a zombie.
pub fn is_running(pid: &str) -> bool {
    let listing = std::process::Command::new("ps").args(["-o", "stat=", "-p", pid.trim()]).output();
    listing.expect("ps runs").stdout.trim_ascii().first().is_some_and(|state| *state != b'Z')
}

/// Asserts that a text holds each of some pieces.
#[macro_export]
macro_rules! assert_has {
    ($text:expr, $($piece:expr),+ $(,)?) => {{
        let text = $text.to_string();
        $(assert!(text.contains($piece), "expected {:?} in:\n{text}", $piece);)+
    }};
}

pub fn list(value: &serde_json::Value) -> &[serde_json::Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &serde_json::Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

/// The start of a PNG file of this size, which is all that is read of one.
pub fn png(width: u32, height: u32) -> Vec<u8> {
    let start = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR";
    [&start[..], &width.to_be_bytes(), &height.to_be_bytes(), &[8, 0, 0, 0, 0, 0, 0, 0, 0]].concat()
}

/// `png(1, 1)` in base64.
pub const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAAAAAAA";
