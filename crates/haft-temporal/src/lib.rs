//! Runs Haft's agents on a pool of Temporal workers.
//!
//! Conversations live in a journal that all machines share. Each activity loads its run from
//! there and takes one [step](haft::Driver::step), so the workflow's history holds only ids.
//!
//! ```no_run
//! # async fn example(agent: haft::Agent) -> Result<(), Box<dyn std::error::Error>> {
//! use haft::{CancellationToken, Run, Value};
//! use haft_journal::{Location, Store};
//! use haft_temporal::{Pool, Worker};
//!
//! let store = Store::open(Location::parse("postgres://localhost/haft")).await?;
//! let pool = Pool::connect("localhost:7233", "support", store).await?;
//!
//! // Wherever runs begin:
//! let mut run = Run::default();
//! run.prompt("Where is order A-101?");
//! pool.submit(&run, agent.toolbox(), Value::Null, agent.toolbox().secrets().clone()).await?;
//!
//! // On each worker:
//! Worker::new(pool, agent).run(CancellationToken::new()).await?;
//! # Ok(()) }
//! ```

mod activities;
mod assignment;
mod error;
mod pool;
mod worker;
mod workflow;

pub use assignment::Assignment;
pub use error::Error;
pub use pool::Pool;
pub use worker::Worker;
pub use workflow::replay;
