//! How the command ends.

use std::{fmt::Display, io};

use haft::{BuildError, StopReason};

use crate::terminal::{self, ERROR, visible};

#[derive(Clone, Copy, PartialEq)]
pub enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    Waiting = 3,
    Limit = 4,
    Interrupted = 130,
}

impl From<StopReason> for Exit {
    fn from(reason: StopReason) -> Self {
        match reason {
            StopReason::Answered => Self::Done,
            StopReason::Waiting => Self::Waiting,
            StopReason::Cancelled => Self::Interrupted,
            StopReason::SetupError => Self::Usage,
            reason if reason.is_limit() => Self::Limit,
            _ => Self::Failed,
        }
    }
}

pub type Result<T = Exit> = std::result::Result<T, Failure>;

/// Why a command could not do its job.
pub struct Failure {
    exit: Exit,
    message: String,
}

impl Failure {
    pub fn usage(message: impl Display) -> Self {
        Self { exit: Exit::Usage, message: message.to_string() }
    }

    pub fn failed(message: impl Display) -> Self {
        Self { exit: Exit::Failed, message: message.to_string() }
    }

    pub fn report(self) -> Exit {
        terminal::progress(format_args!(
            "{ERROR}error:{ERROR:#} {}\n",
            visible(self.message.trim_end())
        ));
        self.exit
    }
}

impl From<Failure> for String {
    fn from(failure: Failure) -> Self {
        failure.message
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::failed(error)
    }
}

impl From<BuildError> for Failure {
    fn from(error: BuildError) -> Self {
        Self::usage(error)
    }
}

impl From<haft_mcp::Error> for Failure {
    fn from(error: haft_mcp::Error) -> Self {
        match error {
            haft_mcp::Error::Setting(_) => Self::usage(error),
            _ => Self::failed(error),
        }
    }
}

impl From<haft_journal::Error> for Failure {
    fn from(error: haft_journal::Error) -> Self {
        use haft_journal::Error::*;
        match error {
            NotFound(_) | Ambiguous(_) => Self::usage(format!("{error}; `haft runs` lists them")),
            NotPending { .. } => Self::usage(error),
            File { .. } | Database(_) => {
                Self::failed(format!("{error} (HAFT_JOURNAL says where runs are stored)"))
            }
            _ => Self::failed(error),
        }
    }
}

impl From<haft_manifest::Error> for Failure {
    fn from(error: haft_manifest::Error) -> Self {
        use haft_manifest::Error::*;
        match error {
            Journal(error) => error.into(),
            Invalid(_) | Build(_) => Self::usage(error),
            _ => Self::failed(error),
        }
    }
}
