//! What a run tells a watcher, while it goes on or afterwards.

mod publisher;
mod replay;

use std::{sync::Arc, time::Duration};

pub(crate) use publisher::{Listener, Publisher};
use serde::{Deserialize, Serialize};

use crate::{
    CallId, Decision, Pending, Progress, Stop, ToolCall, ToolResult, Usage, model::ModelError,
    run::Rejection,
};

/// Something that has happened in a run. As JSON it is an object with a `type`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// More of the reply's text.
    #[serde(with = "text_field")]
    Text(String),
    /// More of the model's thinking, where the provider shows it.
    #[serde(with = "text_field")]
    Thinking(String),
    /// The request failed and will be sent again. Its text and early calls no longer count.
    Retrying {
        /// What went wrong.
        error: ModelError,
        /// How long until the next attempt. In JSON, in seconds.
        #[serde(with = "seconds")]
        wait: Duration,
    },
    /// The reply cannot be used, and the model will be asked again. Its text and early calls no
    /// longer count.
    Discarded {
        /// What was wrong with it. Runs of format 1 have only the `reason`.
        rejection: Option<Rejection>,
        /// The same in words.
        reason: String,
    },
    /// The reply is whole, and is kept.
    Replied {
        /// What it cost.
        usage: Usage,
    },
    /// Room was made in the context window.
    Compacted {
        /// How many results were cut or cleared.
        results: usize,
        /// Whether the start of the history was summarised.
        summarised: bool,
        /// Whether it was dropped instead, since the model gave no summary.
        dropped: bool,
    },
    /// A call waits for a person.
    Asked(Arc<Pending>),
    /// A person answered.
    Decided {
        /// The call's place in the run.
        id: CallId,
        /// The answer.
        decision: Decision,
    },
    /// A tool began to run.
    CallStarted {
        /// The call's place in the run.
        id: CallId,
        /// The call.
        call: Arc<ToolCall>,
    },
    /// A running tool said how far it has got.
    Progress {
        /// The call's place in the run.
        id: CallId,
        /// What it said.
        progress: Progress,
    },
    /// A call has its result. One that never ran has no `CallStarted` before this.
    CallFinished {
        /// The call's place in the run.
        id: CallId,
        /// The call.
        call: Arc<ToolCall>,
        /// What the model will be told.
        result: Arc<ToolResult>,
        /// How long the tool ran. In JSON, in seconds.
        #[serde(with = "seconds")]
        took: Duration,
        /// Whether the result came from the cache.
        cached: bool,
    },
    /// The last event of a drive.
    Stopped(Stop),
}

/// An event and its place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NumberedEvent {
    /// Counts the events of one stream, from 0.
    pub seq: u64,
    /// How many of the run's records have been told in full. A watcher that has lost its stream
    /// gives this to [`Run::replay`](crate::Run::replay), and drops any text of an unfinished reply.
    pub cursor: usize,
    /// What happened.
    #[serde(flatten)]
    pub event: Event,
}

mod text_field {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    #[derive(Serialize, Deserialize)]
    struct Field<T> {
        text: T,
    }

    pub fn serialize<S: Serializer>(text: &str, serializer: S) -> Result<S::Ok, S::Error> {
        Field { text }.serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
        Field::deserialize(deserializer).map(|field| field.text)
    }
}

mod seconds {
    use std::time::Duration;

    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub fn serialize<S: Serializer>(time: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(time.as_secs_f64())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
        Duration::try_from_secs_f64(f64::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}
