//! Errors of setting up.

use crate::{
    schema::{Problems, SchemaError},
    text::SecretsError,
};

/// Why a toolbox, agent or provider could not be built.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BuildError {
    /// One tool cannot be used.
    #[error("tool `{name}`: {fault}")]
    Tool {
        /// The tool's name.
        name: String,
        /// What is wrong with it.
        fault: ToolFault,
    },
    /// One rule cannot be used.
    #[error("{label}: {reason}")]
    Rule {
        /// Its position among the rules, from 0.
        index: usize,
        /// What it is called.
        label: String,
        /// What is wrong with it.
        reason: String,
    },
    /// A limit on cost cannot be kept.
    #[error("max_cost is set, and the price of `{model}` is unknown")]
    UnknownPrice {
        /// The model's id.
        model: String,
    },
    /// A vendor's own address needs a key.
    #[error("no API key: set {variable}")]
    MissingKey {
        /// The environment variable that should hold it.
        variable: &'static str,
    },
    /// The secrets cannot be masked.
    #[error(transparent)]
    Secrets(#[from] SecretsError),
    /// Any other setting is wrong.
    #[error("{0}")]
    Setting(String),
}

/// What is wrong with a tool's definition.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ToolFault {
    /// Another tool has the same name.
    #[error("another tool has this name")]
    DuplicateName,
    /// The name is empty or too long, or has a control character.
    #[error("a name needs 1 to 256 characters, and no control characters")]
    InvalidName,
    /// `parameters` is not a JSON Schema.
    #[error("`parameters` is not a valid JSON Schema: {0}")]
    InvalidParameters(SchemaError),
    /// `parameters` describes something other than an object.
    #[error("`parameters` must have the type `object`, because arguments are passed by name")]
    NotAnObject,
    /// `returns` is not a JSON Schema.
    #[error("`returns` is not a valid JSON Schema: {0}")]
    InvalidReturns(SchemaError),
    /// An example breaks the schema.
    #[error("example {number} does not fit `parameters`:\n{problems}")]
    InvalidExample {
        /// Which example, counted from 1.
        number: usize,
        /// Its wrong fields.
        problems: Problems,
    },
    /// A write has `cache` or `retries`.
    #[error("only a read may have `{0}`, because a write runs exactly as often as it is called")]
    OnlyForReads(&'static str),
    /// `timeout` or `max_output` is zero.
    #[error("`{0}` must be more than zero")]
    Zero(&'static str),
}
