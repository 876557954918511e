//! Where there is no Landlock, nothing pretends to confine.

use std::{ffi::OsString, io, process::Command};

use haft::CancellationToken;

use super::Sandbox;
use crate::{
    Error,
    process::{Finished, Streams},
};

pub enum Confinement {}

impl Confinement {
    pub fn read_only(_network: bool) -> Result<Self, Error> {
        Err(Error::NoSandbox(format!("it needs Linux, and this is {}", std::env::consts::OS)))
    }

    pub fn narrow(sandbox: &Sandbox, _writes: bool) -> Result<Self, Error> {
        let _ = (&sandbox.protected, sandbox.limits);
        Self::read_only(sandbox.network)
    }

    pub fn has_own_environment(&self) -> bool {
        match *self {}
    }

    pub async fn run(
        &self,
        _: Command,
        _: &[(OsString, OsString)],
        _: Streams<'_>,
        _: &CancellationToken,
    ) -> io::Result<Finished> {
        match *self {}
    }
}
