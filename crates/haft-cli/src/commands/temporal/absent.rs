//! Stands in for the Temporal commands in a build without them.

use haft::Run;
use haft_journal::{Decisions, Store};
use haft_manifest::{Project, Setup};

use crate::{
    arguments::{Format, Temporal, Worker},
    failure::{Failure, Result},
};

fn absent<T>() -> Result<T> {
    Err(Failure::usage(
        "this haft was built without Temporal; install it with `--features temporal`",
    ))
}

pub async fn submit(_: &Store, _: Temporal, _: Run, _: Setup, _: Project, _: Format) -> Result {
    absent()
}

pub async fn decide(_: &Store, _: &str, _: &Setup, _: Project, _: Decisions) -> Result<()> {
    absent()
}

pub async fn resume(
    _: &Store,
    _: &str,
    _: &Setup,
    _: Project,
    _: Decisions,
    _: bool,
    _: Format,
) -> Result {
    absent()
}

pub async fn cancel(_: &Store, _: &str) -> Result {
    absent()
}

pub async fn worker(_: &Store, _: Worker) -> Result {
    absent()
}
