//! Why a model cannot be loaded or run.

use std::{fmt::Display, path::PathBuf};

/// Why a model cannot be loaded or run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The name is neither a path that exists nor a repository.
    #[error("`{0}` is not a folder, a .gguf file or a Hugging Face repository (OWNER/NAME)")]
    NotFound(String),
    /// A file could not be fetched.
    #[error("cannot download {file} of {repository}: {reason}")]
    Download {
        /// The repository.
        repository: String,
        /// The file in it.
        file: String,
        /// What went wrong.
        reason: String,
    },
    /// One of the model's files is missing or damaged.
    #[error("cannot read {}: {reason}", path.display())]
    File {
        /// Which one.
        path: PathBuf,
        /// What is wrong with it.
        reason: String,
    },
    /// The model is of a kind that cannot be run here.
    #[error("this model is not supported: {0}")]
    Unsupported(String),
    /// The conversation does not fit the model's context window.
    #[error("the conversation has {tokens} tokens, and the model's context holds {context}")]
    ContextFull {
        /// The conversation's size.
        tokens: usize,
        /// The window's size.
        context: usize,
    },
    /// The template, tokenizer, grammar or computation failed.
    #[error("the model failed: {0}")]
    Failed(String),
}

impl Error {
    pub(crate) fn unknown_family(family: &str) -> Self {
        Self::Unsupported(format!(
            "its family is `{family}`, and only granite, llama and qwen3 run here"
        ))
    }

    pub(crate) fn lacks(what: &str) -> Self {
        Self::Unsupported(format!("it does not state its {what}"))
    }

    pub(crate) fn unknown_scaling(kind: &str) -> Self {
        Self::Unsupported(format!("it scales positions with `{kind}`"))
    }

    pub(crate) fn failed(cause: impl Display) -> Self {
        Self::Failed(cause.to_string())
    }

    pub(crate) fn file<E: Display>(path: &std::path::Path) -> impl FnOnce(E) -> Self {
        move |cause| Self::File { path: path.into(), reason: cause.to_string() }
    }
}

impl From<candle_core::Error> for Error {
    fn from(error: candle_core::Error) -> Self {
        // The rest may be a backtrace.
        Self::failed(error.to_string().lines().next().unwrap_or_default())
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::failed(error)
    }
}
