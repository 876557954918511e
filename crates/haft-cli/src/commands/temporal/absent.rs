//! Stands in for the Temporal commands in a build without them.

use haft::{CallId, Decision, Run};
use haft_journal::Store;

use crate::{
    arguments::{Format, Temporal, Worker},
    failure::{Failure, Result},
    manifest::Manifest,
    setup::Setup,
};

fn absent<T>() -> Result<T> {
    Err(Failure::usage(
        "this haft was built without Temporal; install it with `--features temporal`",
    ))
}

pub async fn submit(_: &Store, _: Temporal, _: Run, _: Setup, _: Manifest, _: Format) -> Result {
    absent()
}

pub async fn decide(
    _: &Store,
    _: &str,
    _: &Setup,
    _: Manifest,
    _: Vec<(CallId, Decision)>,
) -> Result<()> {
    absent()
}

pub async fn resume(
    _: &Store,
    _: &str,
    _: &Setup,
    _: Manifest,
    _: Vec<(CallId, Decision)>,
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
