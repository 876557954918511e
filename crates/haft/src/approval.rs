//! Asking a person whether a call may run.

use std::{fmt, sync::Arc};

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
    /// The `ask` rule that matched, if one did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rule: Option<Arc<str>>,
    /// The start of the user's latest prompt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prompt: Option<String>,
    /// What the call would do, if its tool can say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preview: Option<Preview>,
    /// What [`Decision::AlwaysThere`] would cover.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub destinations: Vec<Destination>,
    /// The tool's definition and binding when the question was put.
    pub tool: Value,
    /// The earlier call with these arguments whose outcome is unknown. Approval settles that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repeats: Option<CallRef>,
}

impl Pending {
    /// The first sentence of the tool's description.
    pub fn purpose(&self) -> &str {
        let description = self.tool["description"].as_str().unwrap_or_default().trim();
        let paragraph = description.split("\n\n").next().unwrap_or_default();
        paragraph.find(". ").map_or(paragraph, |end| &paragraph[..=end])
    }

    /// Each argument that the preview does not stand for, as a person reads it. A text has quotes
    /// only where it would be mistaken without them. Pass both through an escape for the screen.
    pub fn readable_arguments(&self) -> impl Iterator<Item = (&str, String)> {
        let is_previewed =
            |name: &str| self.preview.iter().flat_map(|it| &it.in_place_of).any(|it| it == name);
        let arguments = self.arguments.as_object().into_iter().flatten();
        let shown = arguments.filter(move |(name, _)| !is_previewed(name));
        shown.map(|(name, value)| (name.as_str(), readable(value)))
    }
}

fn readable(value: &Value) -> String {
    let is_clear = |text: &str| {
        let is_padded = text.trim_matches('\n') != text.trim();
        !text.is_empty() && !is_padded && serde_json::from_str::<Value>(text).is_err()
    };
    match value {
        Value::String(text) if is_clear(text) => text.clone(),
        Value::Array(items) if items.iter().all(|item| !item.is_object() && !item.is_array()) => {
            format!("[{}]", Vec::from_iter(items.iter().map(Value::to_string)).join(", "))
        }
        value => format!("{value:#}"),
    }
}

/// What a call would do, for the person who is asked about it. See [`Tool::preview`](crate::Tool::preview).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Preview {
    /// What to show.
    pub text: String,
    /// Whether it is a unified diff, to be shown in colour.
    pub is_diff: bool,
    /// The arguments that it shows in full, so that they need not be shown again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub in_place_of: Vec<String>,
}

impl Preview {
    /// Plain text, such as "Refunds $39.00 to the card that ends in 4242."
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), is_diff: false, in_place_of: Vec::new() }
    }

    /// A unified diff.
    pub fn diff(diff: impl Into<String>) -> Self {
        Self { is_diff: true, ..Self::text(diff) }
    }

    /// Says that it shows these arguments in full.
    #[must_use]
    pub fn in_place_of<S: Into<String>>(self, arguments: impl IntoIterator<Item = S>) -> Self {
        Self { in_place_of: arguments.into_iter().map(Into::into).collect(), ..self }
    }
}

/// A place that a call sends to or writes in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Destination {
    /// The argument that names it.
    pub argument: String,
    /// What kind of place it is.
    pub kind: DestinationKind,
    /// The recipient, host or folder.
    pub value: String,
}

/// The kinds of [`Destination`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DestinationKind {
    /// An email address, or any value of an argument named `to`, `recipient` or `recipients`.
    Recipient,
    /// That of a URL, with any port.
    Host,
    /// That of a tool's [path argument](crate::Tool::path_argument), with all below it.
    Folder,
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.kind.serialize(&mut *f)?;
        write!(f, " {}", self.value)
    }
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
    /// An `ask` rule matched.
    Rule,
    /// It sends data out, and the model has seen both untrusted text and private data.
    PrivateData,
}

/// A person's answer about one [`Pending`] call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Decision {
    /// Run this call.
    Approve,
    /// Run this call, and later calls of this tool in this run, for as long as the tool stays
    /// the same. If the model has seen no untrusted text yet, it lasts only until it does.
    Always,
    /// The same, but only for later calls that go to this one's
    /// [destinations](Pending::destinations), and hold no other link than the prompt's.
    AlwaysThere,
    /// Do not run it. The model is given the reason, which may be empty.
    Deny(String),
}

impl Decision {
    /// Whether the call may run.
    pub fn approves(&self) -> bool {
        !matches!(self, Self::Deny(_))
    }

    /// Says who decided, for the run's record.
    pub fn by(self, name: impl Into<String>) -> SignedDecision {
        SignedDecision { by: Some(name.into()), ..self.into() }
    }
}

/// A decision, with who made it and why.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SignedDecision {
    /// The answer.
    pub decision: Decision,
    /// Who gave it.
    pub by: Option<String>,
    /// Why. Unlike the reason in a [denial](Decision::Deny), the model is not told.
    pub reason: Option<String>,
}

impl SignedDecision {
    /// Says why, for the run's record.
    #[must_use]
    pub fn because(self, reason: impl Into<String>) -> Self {
        Self { reason: Some(reason.into()), ..self }
    }
}

impl From<Decision> for SignedDecision {
    fn from(decision: Decision) -> Self {
        Self { decision, by: None, reason: None }
    }
}

/// Decides about calls that need approval. Any `Fn(&Pending) -> Decision` is one.
#[async_trait]
pub trait Approver: Send + Sync + 'static {
    /// Returns the decision, or `None` to pause the run so that it can be given later.
    async fn decide(&self, pending: &Pending, caller: &Caller) -> Option<Decision>;

    /// Who decides, for the run's record.
    fn name(&self) -> Option<String> {
        None
    }
}

#[async_trait]
impl<F: Fn(&Pending) -> Decision + Send + Sync + 'static> Approver for F {
    async fn decide(&self, pending: &Pending, _: &Caller) -> Option<Decision> {
        Some(self(pending))
    }
}
