//! Asking a person whether a call may run.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{CallId, CallRef, Caller};

/// A call that waits for a person. A decision holds only for these arguments and this
/// definition of the tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Pending {
    /// The call's place in its run.
    pub call: CallId,
    /// The tool's name.
    pub name: String,
    /// The arguments as the tool would get them: repaired, with defaults, and valid.
    pub arguments: Value,
    /// Why a person is asked. Runs of format 1 have only the `reason`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<AskCause>,
    /// The same in words, with its particulars.
    pub reason: String,
    /// The tool's definition and binding when the question was put.
    pub tool: Value,
    /// The earlier call with these arguments whose outcome is unknown. Approval settles that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repeats: Option<CallRef>,
}

/// Why a call needs approval.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum AskCause {
    /// The tool is destructive.
    Destructive,
    /// It writes or sends data out, and the model has seen untrusted text.
    UntrustedText,
    /// It may repeat a call whose outcome is unknown.
    UnknownOutcome,
    /// The tool or the arguments have changed since they were approved.
    Changed,
    /// A hook asked for it.
    Hook,
}

/// A person's answer about one [`Pending`] call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    /// Run this call.
    Approve,
    /// Run this call, and later calls of this tool in this run, for as long as the tool stays
    /// the same. If the model has seen no untrusted text yet, it lasts only until it does.
    Always,
    /// Do not run it. The model is given the reason, which may be empty.
    Deny(String),
}

/// Decides about calls that need approval. Any `Fn(&Pending) -> Decision` is one.
#[async_trait]
pub trait Approver: Send + Sync + 'static {
    /// Returns the decision, or `None` to pause the run so that it can be given later.
    async fn decide(&self, pending: &Pending, caller: &Caller) -> Option<Decision>;
}

#[async_trait]
impl<F: Fn(&Pending) -> Decision + Send + Sync + 'static> Approver for F {
    async fn decide(&self, pending: &Pending, _: &Caller) -> Option<Decision> {
        Some(self(pending))
    }
}
