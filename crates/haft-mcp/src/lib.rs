//! MCP for Haft, in every revision of the protocol, over stdio and Streamable HTTP.
//!
//! A [`Client`] turns a server's tools into Haft's, so that they pass the same gate as any
//! other. A [`Server`] offers a toolbox to any MCP client.
//!
//! ```no_run
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! use haft::{Caller, Toolbox};
//! use haft_mcp::{Client, Command, Server};
//!
//! let git = Client::stdio("git", Command::new(["mcp-server-git"])).trust_annotations(true);
//! let toolbox = Toolbox::builder().tools(git.connect().await?.tools).build()?;
//! Server::new(toolbox).stdio(Caller::default()).await?;
//! # Ok(()) }
//! ```

mod client;
mod error;
mod lines;
mod log;
mod server;

pub use client::{Client, Connected, LiveTools, SetAside};
pub use error::Error;
pub use haft_tools::Command;
pub use rmcp;
pub use server::{Access, Peer, Server};

use rmcp::model::Implementation;

/// The most that one message may have, in either direction.
const MAX_MESSAGE_BYTES: usize = 32 << 20;
/// Marks an error result in its `_meta`, so that one Haft behind another hears of the doubt.
const OUTCOME_UNKNOWN: &str = "haft/outcomeUnknown";

fn implementation() -> Implementation {
    Implementation::new("haft", env!("CARGO_PKG_VERSION"))
}
