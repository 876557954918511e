//! What `lint` and `check` report.

use std::fmt;

use serde::{Deserialize, Serialize};

/// One fault, where it is, and what to do about it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The rule's name.
    pub rule: &'static str,
    /// How bad it is.
    pub severity: Severity,
    /// What is wrong here.
    pub message: String,
    /// Why that matters.
    pub why: &'static str,
    /// What to do.
    pub fix: &'static str,
    /// Where it is in the input, as a JSON pointer. It may lead to something that is missing.
    pub pointer: String,
    /// The tool that it concerns.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    /// The kind of fault, in a conversation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub class: Option<Class>,
}

/// How bad a [`Finding`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// A provider refuses it, or no call can satisfy it.
    Error,
    /// It is accepted, but makes a model guess or go wrong.
    Warning,
}

/// The kinds of fault in a conversation. Each has its own remedy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Class {
    /// The call is malformed.
    Syntactic,
    /// The call is valid, but seems to be the wrong one.
    Semantic,
    /// The history breaks the provider's rules.
    Protocol,
    /// The call was right, and the tool failed.
    Execution,
}

impl Class {
    /// Every class.
    pub const ALL: [Self; 4] = [Self::Syntactic, Self::Semantic, Self::Protocol, Self::Execution];

    /// What cures faults of this class.
    pub fn remedy(self) -> &'static str {
        match self {
            Self::Syntactic => "tell the model what was wrong, and retry",
            Self::Semantic => "rewrite the description; a retry would make the same choice",
            Self::Protocol => "repair the history; a retry would be refused again",
            Self::Execution => {
                "report the failure to the model, and run again only what is safe to repeat"
            }
        }
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
