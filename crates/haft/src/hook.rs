//! The application's own code around each request and call.

use async_trait::async_trait;
use serde_json::Value;

use crate::{CallId, Definition, Reply, Run, Scope, ToolChoice, ToolError, ToolResult};

/// Watches and steers runs. Every method does nothing by default.
///
/// Hooks run in the order in which they were added. The call hooks see only calls that passed
/// the gate, and have the same deadline as the tool.
#[async_trait]
#[expect(unused_variables, reason = "the names document the methods")]
pub trait Hook: Send + Sync + 'static {
    /// Runs before each request to the model, and may change it.
    async fn before_request(&self, run: &Run, next: &mut NextRequest) {}

    /// Runs after a reply has been kept, and before any of its writes. An error stops the run,
    /// with that as the reason, and the reply's calls get no other result.
    async fn after_reply(&self, run: &Run, reply: &Reply) -> Result<(), String> {
        Ok(())
    }

    /// Gives a reason to ask a person about a valid call that would otherwise run unasked. It may
    /// be consulted more than once for one call.
    fn reason_to_ask(&self, call: &CheckedCall<'_>) -> Option<String> {
        None
    }

    /// Runs before a tool does. An error keeps it from running, and becomes the result.
    async fn before_call(&self, call: &CheckedCall<'_>) -> Result<(), ToolError> {
        Ok(())
    }

    /// Runs after a tool did, before secrets are masked and the output is capped.
    async fn after_call(&self, call: &CheckedCall<'_>, result: &mut ToolResult) {}
}

/// What a hook may change about the next request, and that request alone.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NextRequest {
    /// Whether the model may, must or must not call a tool.
    pub tool_choice: ToolChoice,
    /// The most tokens that the reply may have.
    pub max_tokens: Option<u32>,
    /// A message to add to the history first, after any results.
    pub note: Option<String>,
    /// Whether a stranger may have written any of the note, as with retrieved documents.
    pub note_is_untrusted: bool,
    /// Names other untrusted text that the model will see. See [`Run::mark_untrusted`].
    pub untrusted_source: Option<String>,
    /// Stops the run in place of the request, with this as the reason.
    pub stop: Option<String>,
}

/// A call whose arguments are valid.
#[derive(Debug)]
#[non_exhaustive]
pub struct CheckedCall<'a> {
    /// The call's place in its run.
    pub id: CallId,
    /// The tool.
    pub tool: &'a Definition,
    /// The valid arguments.
    pub arguments: &'a Value,
    /// The run, its caller and its state.
    pub scope: &'a Scope,
}
