//! Ready tools for Haft. Each has a Cargo feature, and in each the model's arguments stay data.
//!
//! ```no_run
//! use haft::{Effect, Toolbox};
//! use haft_tools::{Files, Sandbox, Shell};
//!
//! let toolbox = Toolbox::builder()
//!     .tool(Shell::new(Sandbox::new("workspace")).into_tool(Effect::Read)?)
//!     .tools(Files::new("workspace").into_tools(Effect::Write)?)
//!     .build()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![cfg_attr(
    not(all(feature = "http", feature = "shell")),
    allow(dead_code, reason = "shared helpers")
)]

#[cfg(feature = "command")]
mod command;
#[cfg(feature = "email")]
mod email;
mod error;
#[cfg(feature = "files")]
mod files;
#[cfg(feature = "http")]
mod http;
#[cfg(any(feature = "command", feature = "files"))]
mod launcher;
mod links;
#[cfg(feature = "command")]
mod process;
#[cfg(any(feature = "command", feature = "files"))]
mod protected;
#[cfg(feature = "command")]
mod sandbox;
#[cfg(feature = "shell")]
mod shell;
#[cfg(feature = "sql")]
mod sql;
#[cfg(any(feature = "command", feature = "http", feature = "sql"))]
pub mod template;

#[cfg(feature = "command")]
pub use command::Command;
#[cfg(feature = "email")]
pub use email::Email;
pub use error::Error;
#[cfg(feature = "files")]
pub use files::Files;
#[cfg(feature = "http")]
pub use http::Http;
#[cfg(feature = "command")]
pub use links::link_within;
#[cfg(feature = "command")]
pub use process::Service;
#[cfg(any(feature = "command", feature = "files"))]
pub use protected::Protected;
#[cfg(feature = "command")]
pub use sandbox::{ResourceLimits, Sandbox};
#[cfg(feature = "shell")]
pub use shell::Shell;
#[cfg(feature = "sql")]
pub use sql::{Database, Sql};
