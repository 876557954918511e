//! Stores Haft's runs in SQLite or PostgreSQL, so that they survive a pause or a crash.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # use haft::{Agent, model::{Response, Scripted}};
//! # let agent = Agent::builder(Scripted::new([Response::text("Hello.")])).build()?;
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("runs.db");
//! use haft::{Run, Secrets, Value};
//! use haft_journal::{Location, Store};
//!
//! let store = Store::open(Location::File(path)).await?;
//! let mut run = Run::default();
//! run.prompt("Hi");
//! let mut journal = store.create(&run, &Value::Null, Secrets::default()).await?;
//! agent.drive(&mut run).journal(&mut journal).await;
//! journal.close().await;
//!
//! // In another process, on another day:
//! let (mut run, mut journal) = store.resume(run.id(), Secrets::default()).await?;
//! agent.drive(&mut run).journal(&mut journal).await;
//! assert_eq!(run.text(), "Hello.");
//! # Ok(()) }
//! ```

mod codec;
mod decide;
mod error;
mod location;
mod lock;
mod migrate;
mod prepared;
mod read;
mod recorder;
mod store;
mod summary;
mod writer;

pub use decide::{Decisions, local_user};
pub use error::Error;
pub use location::Location;
pub use prepared::Prepared;
pub use recorder::Recorder;
pub use store::Store;
pub use summary::{Filter, Summary};
pub use writer::Writer;
