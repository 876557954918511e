//! The faults that can be injected.

use serde::{Deserialize, Serialize};

use crate::Class;

/// Something that goes wrong between a model and its tools.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "`description` says what each is")]
pub enum Fault {
    InvalidArguments,
    CutOff,
    UnknownTool,
    ToolFails,
    ToolHangs,
    WrongTool,
    MissingResult,
    WrongId,
}

impl Fault {
    /// Every fault.
    pub const ALL: [Self; 8] = [
        Self::InvalidArguments,
        Self::CutOff,
        Self::UnknownTool,
        Self::ToolFails,
        Self::ToolHangs,
        Self::WrongTool,
        Self::MissingResult,
        Self::WrongId,
    ];

    /// What happens, in words that do not give its class away.
    pub fn description(self) -> &'static str {
        match self {
            Self::InvalidArguments => "The arguments break the schema",
            Self::CutOff => "The token limit cuts the reply off",
            Self::UnknownTool => "The model calls an unknown tool",
            Self::ToolFails => "The tool fails",
            Self::ToolHangs => "The tool hangs",
            Self::WrongTool => "A valid call goes to the wrong tool",
            Self::MissingResult => "A result is missing",
            Self::WrongId => "A result has the wrong id",
        }
    }

    /// Its class, which gives the remedy.
    pub fn class(self) -> Class {
        match self {
            Self::InvalidArguments | Self::CutOff | Self::UnknownTool => Class::Syntactic,
            Self::ToolFails | Self::ToolHangs => Class::Execution,
            Self::WrongTool => Class::Semantic,
            Self::MissingResult | Self::WrongId => Class::Protocol,
        }
    }
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}
