//! The facts that a run is made of. Their serialised form is the stored format.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Compaction, Input, Rejection, Requested, Stop};
use crate::{
    CallId, Caller, Content, Decision, Effect, Message, OutputFault, Payload, Pending, Reply,
    ToolCall, ToolResult, Usage, model::ModelError,
};

/// A record and its time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// Microseconds since 1970.
    pub at: u64,
    /// What happened.
    pub record: Record,
}

/// One thing that happened in a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Record {
    /// Always first.
    Started {
        /// The run's id.
        run: Arc<str>,
        /// Whom it acts for.
        caller: Arc<Caller>,
    },
    /// The user began a turn.
    Prompted(Arc<[Content]>),
    /// Haft or a hook told the model something, within a turn.
    Noted(String),
    /// The application said that the model has seen untrusted text, from this source.
    Distrusted(String),
    /// Haft or a hook showed the model untrusted text, from this source.
    SawUntrusted(String),
    /// The application said that the model has seen private data, from this source.
    SawPrivate(String),
    /// A message of a conversation that took place elsewhere.
    Imported(Message),
    /// A part of a request that this run has not used before.
    Defined(Input),
    /// A message that a model's wrapper has sent, and that is not in the history.
    Rewritten(Message),
    /// A request was sent. The next record says how the attempt ended.
    Requested(Requested),
    /// An attempt at a request failed.
    Failed {
        /// Why.
        error: Box<ModelError>,
        /// What it cost.
        usage: Usage,
        /// The wait before the next attempt, in microseconds, if the same model made one.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        retry_in: Option<u64>,
    },
    /// The model replied. If it made calls, a round begins.
    Replied {
        /// The reply.
        reply: Arc<Reply>,
        /// The calls that the reply's own stand for, if any was made through another tool.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        resolved: Option<Arc<[Arc<ToolCall>]>>,
        /// What it cost.
        usage: Usage,
        /// Whether the next reply continues this one.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        paused: bool,
    },
    /// The model proposed a structured output.
    Proposed {
        /// The reply that held it.
        reply: Arc<Reply>,
        /// What it cost.
        usage: Usage,
        /// The valid output, or what is wrong with it.
        verdict: Result<Value, OutputFault>,
    },
    /// A request gave no usable reply.
    Discarded {
        /// Why not. Runs of format 1 have only the `reason`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        rejection: Option<Rejection>,
        /// The same in words, with its particulars.
        reason: String,
        /// The text that came, which stays out of the history.
        text: String,
        /// What it cost.
        usage: Usage,
        /// A larger budget for the next reply.
        raised_budget: Option<u32>,
    },
    /// A request did not fit the model's context window.
    Overflowed {
        /// About how many bytes would.
        capacity: u64,
    },
    /// The model sees less of the history from now on.
    Compacted(Arc<Compaction>),
    /// A call waits for a person.
    Asked(Arc<Pending>),
    /// A person answered the latest question about a call.
    Decided {
        /// The call.
        call: CallId,
        /// The answer.
        decision: Decision,
        /// Who gave it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        by: Option<String>,
        /// Why, besides any reason in the answer.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
    },
    /// A rule or an earlier "always" let a call run, or a rule denied it.
    Ruled {
        /// The call.
        call: CallId,
        /// What the rule is called.
        rule: Arc<str>,
    },
    /// A write is about to run. Without a `Finished` after this, its outcome is unknown.
    Began(CallId),
    /// A call has its result.
    Finished {
        /// The call.
        call: CallId,
        /// What the model is told.
        result: Arc<ToolResult>,
        /// What it is not told.
        execution: Execution,
    },
    /// The model repeats itself, so a warning joins a result of the round that just ended.
    Warned {
        /// The repeated call.
        call: CallId,
        /// What the model is told.
        warning: String,
    },
    /// A stopped run goes on.
    Resumed,
    /// The run stopped.
    Stopped(Stop),
}

impl Record {
    /// The tokens that this record accounts for.
    pub fn usage(&self) -> Usage {
        match self {
            Self::Failed { usage, .. }
            | Self::Replied { usage, .. }
            | Self::Proposed { usage, .. }
            | Self::Discarded { usage, .. } => *usage,
            Self::Compacted(compaction) => compaction.usage,
            _ => Usage::default(),
        }
    }

    /// The reply that this record keeps.
    pub fn reply(&self) -> Option<&Reply> {
        match self {
            Self::Replied { reply, .. } | Self::Proposed { reply, .. } => Some(reply),
            _ => None,
        }
    }
}

/// How a call was handled.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Execution {
    /// The tool's effect, if there was such a tool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effect: Option<Effect>,
    /// When the tool began, in microseconds since 1970, or 0 if it did not run.
    pub started_at: u64,
    /// How long it ran, in microseconds.
    pub took: u64,
    /// Whether the result came from the cache.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub cached: bool,
    /// Whether a stranger may have written the result.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub untrusted: bool,
    /// Whether the result must not be carried out.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub private: bool,
    /// What was changed in the arguments before they were checked.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub repairs: Vec<String>,
    /// The text before the output cap cut it, up to two million characters.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uncut: Option<Arc<str>>,
    /// The result as a program takes it, if the tool gave one.
    #[serde(skip)]
    pub payload: Option<Arc<Payload>>,
}
