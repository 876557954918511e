//! Runs on a pool of Temporal workers.

mod client;
mod worker;

pub use client::{cancel, decide, resume, submit};
pub use worker::worker;

use crate::failure::Failure;

impl From<haft_temporal::Error> for Failure {
    fn from(error: haft_temporal::Error) -> Self {
        match error {
            haft_temporal::Error::Journal(error) => error.into(),
            _ => Self::failed(error),
        }
    }
}
