//! `haft.toml` as a library: the same tools, model and stored runs as the `haft` command has.
//!
//! [`Manifest::read`] parses and starts nothing. [`Manifest::connect`] reaches the databases and
//! MCP servers, and gives a [`Project`]. Nothing here prints.
//!
//! ```no_run
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! use haft::{Decision, Run, StopReason};
//! use haft_journal::{Decisions, Store};
//! use haft_manifest::{Manifest, RunOptions, Setup, StoredRun, journal_location};
//!
//! let project = Manifest::read("haft.toml")?.connect().await?;
//! let store = Store::open(journal_location()?).await?;
//! let setup = Setup::new(&project, RunOptions::default())?;
//! let mut run = Run::default();
//! run.prompt("Refund order A-101.");
//! let id = run.id().to_owned();
//!
//! let mut stored = StoredRun::start(&store, &setup, setup.prepare(project)?, run).await?;
//! let stop = stored.drive().await;
//! stored.close().await;
//!
//! if stop.reason == StopReason::Waiting {
//!     // Later, perhaps in another process:
//!     let setup = Setup::load(&store, &id).await?;
//!     let prepared = setup.prepare(setup.manifest()?.connect().await?)?;
//!     let approval = Decisions::new([("1.1".parse()?, Decision::Approve)]);
//!     let mut stored = StoredRun::resume(&store, &id, prepared, approval).await?;
//!     stored.drive().await;
//!     stored.close().await;
//! }
//! # Ok(()) }
//! ```

mod confined;
mod connection;
mod credentials;
mod environment;
mod error;
mod fault;
pub mod files;
mod format;
mod imported;
mod lint;
mod loader;
mod location;
mod manifest;
mod mcp;
mod models;
mod options;
mod project;
mod protected;
mod rules;
mod selection;
mod serve;
mod services;
mod setup;
mod stored;
mod tool;
mod values;

use environment::Environment;
pub use error::Error;
use loader::Loader;
pub use location::{data_folder, journal_location};
pub use manifest::Manifest;
pub use options::RunOptions;
pub use project::Project;
pub use setup::Setup;
pub use stored::StoredRun;
