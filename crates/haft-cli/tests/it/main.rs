//! The `haft` command, as a process.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod approval;
mod command_tools;
mod crashes;
mod diagnose;
mod docs;
mod inspector;
mod limits;
mod llama_server;
mod manifest;
mod mcp_client;
mod mcp_peers;
mod mcp_server;
mod ready_tools;
mod run;
mod secrets;
mod stored;
mod support;
#[cfg(feature = "temporal")]
mod temporal;
