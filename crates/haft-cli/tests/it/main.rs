//! The `haft` command, as a process.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod approval;
mod command_tools;
mod crashes;
mod diagnose;
mod docs;
mod foreign_servers;
mod inspector;
#[cfg(target_os = "linux")]
mod limits;
mod list_changed;
mod llama_server;
mod load;
mod long_runs;
mod manifest;
mod mcp_client;
mod mcp_peers;
mod mcp_server;
mod ready_tools;
mod recorded;
mod rules;
mod run;
mod secrets;
mod stored;
mod support;
#[cfg(feature = "temporal")]
mod temporal;
