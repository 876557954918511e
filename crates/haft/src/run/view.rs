//! The history as the model sees it, once it has been compacted. The log itself stays whole.

use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::Run;
use crate::{
    CallId, Content, Message, ToolResult, Usage,
    cut::{Handle, cut},
    model::{History, Transcript, size},
};

/// One change to what the model sees of the history.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Compaction {
    /// Results, each with about how many of its bytes are kept. With none it is cleared.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cuts: Vec<(CallId, u64)>,
    /// What stands for the start of the history.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub summary: Option<Summary>,
    /// The name of the tool that reads stored results.
    pub reader: String,
    /// About how many bytes the model's window was taken to hold.
    pub capacity: u64,
    /// What the summary cost.
    pub usage: Usage,
    /// Whether the model had only repeated earlier calls since the last time that room was made.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub follows_no_progress: bool,
}

/// Text in place of the first messages. The user's own words among them are kept.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Summary {
    /// How many messages it stands for.
    pub length: usize,
    /// What the model is told.
    pub text: String,
    /// The positions in the history of the prompts that are kept, unless all are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prompts: Option<Vec<usize>>,
    /// Whether the model gave no summary, so that the messages were only dropped.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_missing: bool,
}

#[derive(Clone, Debug, Default)]
pub(super) struct View {
    /// The size of its messages, by [`size`].
    pub size: u64,
    /// The positions of the user's prompts in the history.
    pub prompts: Vec<usize>,
    /// How many of the first messages were imported.
    pub imported: usize,
    pub compacted: Option<Box<Compacted>>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Compacted {
    pub applied: Vec<Applied>,
    /// How much is kept of each result that has been cut.
    pub kept: HashMap<CallId, u64>,
    messages: Transcript,
}

#[derive(Clone, Debug)]
pub(super) struct Applied {
    pub compaction: Arc<Compaction>,
    /// That of its record.
    position: usize,
    /// How many messages and rounds the run had.
    length: usize,
    pub rounds: u32,
    /// Whether it changed what an earlier reply had seen.
    pub changes_the_past: bool,
}

impl Run {
    /// The messages of the next request: [`messages`](Self::messages), as compaction left them.
    pub fn visible_messages(&self) -> &[Message] {
        self.visible()
    }

    pub(super) fn visible(&self) -> &Transcript {
        self.view.compacted.as_ref().map_or(&self.messages, |compacted| &compacted.messages)
    }

    pub(super) fn compactions(&self) -> &[Applied] {
        self.view.compacted.as_ref().map_or(&[], |compacted| &compacted.applied)
    }

    /// The position in the history of the first message that no summary stands for.
    pub(super) fn summarised_length(&self) -> usize {
        latest_summary(self.compactions()).map_or(0, |summary| summary.length)
    }

    pub(super) fn push_message(&mut self, message: Message) {
        self.view.size += size::of_message(&message);
        if let Some(compacted) = &mut self.view.compacted {
            compacted.messages.push(message.clone());
        }
        self.messages.push(message);
    }

    pub(super) fn push_prompt(&mut self, content: Arc<[Content]>) {
        self.view.prompts.push(self.messages.len());
        self.push_message(Message::User(content));
    }

    pub(super) fn compact(&mut self, compaction: &Arc<Compaction>) -> Result<(), &'static str> {
        let length = self.messages.len();
        if compaction.summary.as_ref().is_some_and(|summary| summary.length > length) {
            return Err("the summary stands for more than there is");
        }
        let latest_round = self.round_at(length.saturating_sub(1));
        let is_earlier = |(call, _): &(CallId, u64)| Some(call.round) != latest_round;
        let applied = Applied {
            changes_the_past: compaction.summary.is_some()
                || compaction.cuts.iter().any(is_earlier),
            compaction: compaction.clone(),
            position: self.entries.len(),
            length,
            rounds: self.rounds,
        };
        let compacted = self.view.compacted.get_or_insert_default();
        compacted.kept.extend(compaction.cuts.iter().copied());
        compacted.applied.push(applied);
        self.rebuild_view();
        Ok(())
    }

    pub(super) fn rebuild_view(&mut self) {
        if self.view.compacted.is_some() {
            let messages = self.apply_all(self.compactions(), self.messages.len());
            self.view.size = messages.iter().map(size::of_message).sum();
            self.view.compacted.get_or_insert_default().messages = messages.into();
        }
    }

    /// What was visible when the record at `position` was made, and the run had `length` messages.
    pub(super) fn visible_at(&self, position: usize, length: usize) -> Option<History> {
        let applied = self.compactions();
        let applied = &applied[..applied.partition_point(|it| it.position < position)];
        let is_possible = applied.last().is_none_or(|latest| latest.length <= length);
        (is_possible && length <= self.messages.len())
            .then(|| self.apply_all(applied, length).into())
    }

    /// The round whose reply and results are at this position in the history.
    pub(super) fn round_at(&self, position: usize) -> Option<u32> {
        let index = self.closed_rounds.binary_search_by_key(&position, |(_, at)| *at).ok()?;
        Some(index as u32 + 1)
    }

    fn apply_all(&self, applied: &[Applied], length: usize) -> Vec<Message> {
        let summary = latest_summary(applied);
        let start = summary.map_or(0, |summary| summary.length);
        let mut messages = Vec::new();
        if let Some(summary) = summary {
            let prompts =
                &self.view.prompts[..self.view.prompts.partition_point(|at| *at < length)];
            let kept = summary.prompts.as_deref().unwrap_or(prompts).iter();
            let kept = kept.filter(|at| **at < start);
            messages.extend(kept.map(|at| self.kept_prompt(*at, prompts.last() == Some(at))));
            messages.push(Message::User([summary.text.as_str().into()].into()));
        }

        let mut cuts = HashMap::default();
        for Applied { compaction, .. } in applied.iter().filter(|it| it.length > start) {
            let reader = compaction.reader.as_str();
            cuts.extend(compaction.cuts.iter().map(|(call, kept)| (*call, (*kept, reader))));
        }
        let changed_before =
            applied.iter().rfind(|it| it.changes_the_past).map_or(0, |it| it.length);
        for position in start..length {
            let mut message = self.messages[position].clone();
            if let Message::Model { reply, results } = &mut message {
                let round = self.round_at(position).unwrap_or_default();
                for (index, result) in results.iter_mut().enumerate() {
                    let call = CallId::at(round, index);
                    if let Some(&(kept, reader)) = cuts.get(&call) {
                        *result = self.shortened(result, kept, Handle { reader, call }).into();
                    }
                }
                // A vendor may tie thinking to all that came before it.
                if position < changed_before && reply.native.is_some() {
                    Arc::make_mut(reply).mark_thinking_stale();
                }
            }
            messages.push(message);
        }
        messages
    }

    /// A prompt as it stands beside a summary. Only the latest keeps its attachments.
    pub(super) fn kept_prompt(&self, position: usize, is_latest: bool) -> Message {
        let message = &self.messages[position];
        let Message::User(content) = message else { return message.clone() };
        // Any text of an imported prompt may be the user's own.
        let typed = if position < self.view.imported { content.len() } else { 1 };
        let texts = content.iter().filter(|piece| piece.as_text().is_some());
        let mut kept: Vec<_> = texts.take(typed).cloned().collect();
        if is_latest || content.len() == 1 || kept.len() == content.len() {
            return message.clone();
        }
        kept.push("[What was attached here is left out, to save room.]".into());
        Message::User(kept.into())
    }

    fn shortened(&self, result: &ToolResult, kept: u64, handle: Handle) -> ToolResult {
        let Handle { reader, call } = handle;
        let content = if kept == 0 {
            vec![format!("[Cleared to save room. {reader} with call \"{call}\" has it.]").into()]
        } else {
            let text = self.whole_text(call, result);
            let characters = kept * text.chars().count() as u64 / text.len().max(1) as u64;
            let mut text = cut(&text, characters as usize, 0, Some(handle));
            let attachments = result.content.iter().filter(|piece| piece.is_attachment());
            let attachments: Vec<_> = attachments.cloned().collect();
            let has_room = size::IMAGE * (attachments.len() as u64) < kept;
            if !has_room {
                let notice = format!("\n[{reader} with call \"{call}\" has what was attached.]");
                text.extend((!attachments.is_empty()).then_some(notice));
            }
            let text = Some(text).filter(|text| !text.is_empty()).map(Content::Text);
            text.into_iter().chain(attachments.into_iter().filter(|_| has_room)).collect()
        };
        ToolResult { content, outcome: result.outcome, cause: result.cause }
    }
}

fn latest_summary(applied: &[Applied]) -> Option<&Summary> {
    applied.iter().rev().find_map(|it| it.compaction.summary.as_ref())
}
