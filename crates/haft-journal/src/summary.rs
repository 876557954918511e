//! The little of a run that a list shows.

use std::time::{Duration, SystemTime};

use haft::{Content, Message, Run, Secrets, StopReason, Usage, text::shorten};
use serde::{Deserialize, Serialize};
use sqlx::{Row, any::AnyRow};

use crate::Error;

const SUMMARY_PROMPT: usize = 200;

/// What a list shows of a run, as it stood when it last stopped or resumed.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Summary {
    /// The run's id.
    pub id: String,
    /// When it began.
    pub started_at: SystemTime,
    /// The start of its first prompt or, without one, of its first call.
    pub prompt: String,
    /// The id of whom it acts for. It is empty if they have none, and `None` for a run of format 1,
    /// unless [`Store::list_where`](crate::Store::list_where) has looked it up.
    #[serde(default)]
    pub caller: Option<String>,
    /// Why it stopped, or `None` if it is running or has crashed.
    pub stop: Option<StopReason>,
    /// Its replies with calls.
    pub rounds: u32,
    /// Its tokens.
    pub usage: Usage,
    /// Lets [`Store::doubts`](crate::Store::doubts) pass over all other runs.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    changes_doubts: bool,
}

impl Summary {
    /// From a row of the summary and the id. A damaged one must not hide the other runs.
    pub(crate) fn decode(row: &AnyRow) -> Result<Self, Error> {
        let id = row.try_get(1)?;
        let read = row.try_get(0).ok().and_then(|json| serde_json::from_str(json).ok());
        Ok(read.unwrap_or_else(|| Self {
            id,
            started_at: SystemTime::UNIX_EPOCH,
            prompt: "(its summary is damaged)".into(),
            caller: None,
            stop: None,
            rounds: 0,
            usage: Usage::default(),
            changes_doubts: false,
        }))
    }

    pub(crate) fn encode(run: &Run, secrets: &Secrets) -> serde_json::Result<String> {
        let prompt = match run.messages().first() {
            Some(Message::User(content)) => Content::join_text(content),
            // Calls that were submitted without a model.
            _ => run
                .calls()
                .next()
                .map(|(_, call, _)| format!("{} {}", call.name, call.arguments))
                .unwrap_or_default()
                .into(),
        };
        serde_json::to_string(&Self {
            id: run.id().to_owned(),
            started_at: SystemTime::UNIX_EPOCH + Duration::from_micros(started_at(run)),
            prompt: shorten(&secrets.mask(&prompt), SUMMARY_PROMPT),
            caller: Some(secrets.mask(run.caller().id.as_deref().unwrap_or_default()).into()),
            stop: run.stop().map(|stop| stop.reason),
            rounds: run.rounds(),
            usage: run.usage(),
            changes_doubts: run.changes_doubts(),
        })
    }
}

pub(crate) fn started_at(run: &Run) -> u64 {
    run.entries().first().map_or(0, |entry| entry.at)
}

/// Which runs to list. The default is all.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Filter {
    /// Only those of the caller with this id.
    pub caller: Option<String>,
    /// Only those that stopped for this reason or, with `Some(None)`, have not stopped.
    pub stop: Option<Option<StopReason>>,
}
