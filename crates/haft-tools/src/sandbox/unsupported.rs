//! Where there is no Landlock, nothing pretends to confine.

use std::{ffi::OsString, io, process::Command};

use haft::CancellationToken;

use super::Sandbox;
use crate::{
    Error,
    process::{Ended, Streams},
};

pub enum Confinement {}

impl Confinement {
    pub fn new(sandbox: &Sandbox, _writes: bool) -> Result<Self, Error> {
        let _ = (&sandbox.protected, sandbox.limits);
        Err(Error::NoSandbox(format!("it needs Linux, and this is {}", std::env::consts::OS)))
    }

    pub fn allows_metadata(&self) -> bool {
        match *self {}
    }

    pub async fn run(
        &self,
        _: Command,
        _: &[(OsString, OsString)],
        _: Streams<'_>,
        _: &CancellationToken,
    ) -> io::Result<Ended> {
        match *self {}
    }
}
