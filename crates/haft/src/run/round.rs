//! One reply's calls on their way to results.

use std::{ops::Deref, sync::Arc};

use super::Execution;
use crate::{CallId, Decision, Effect, Pending, Reply, ToolCall, ToolResult};

/// A reply's calls as the gate sees them.
#[derive(Clone, Debug)]
pub(super) struct Calls {
    pub reply: Arc<Reply>,
    pub resolved: Option<Arc<[Arc<ToolCall>]>>,
}

impl Deref for Calls {
    type Target = [Arc<ToolCall>];

    fn deref(&self) -> &Self::Target {
        self.resolved.as_deref().unwrap_or(&self.reply.calls)
    }
}

#[derive(Clone, Debug)]
pub(super) struct Round {
    pub number: u32,
    pub calls: Calls,
    /// One for each call.
    pub slots: Vec<Slot>,
    unfinished: usize,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Slot {
    /// The latest question to a person, and its answer.
    pub asked: Option<Arc<Pending>>,
    pub decision: Option<Decision>,
    /// Whether the intent to write was recorded.
    pub began: bool,
    pub writes: bool,
    pub untrusted: bool,
    pub private: bool,
    result: Option<Arc<ToolResult>>,
}

impl Round {
    pub fn new(number: u32, calls: Calls) -> Self {
        let unfinished = calls.len();
        Self { number, slots: vec![Slot::default(); unfinished], calls, unfinished }
    }

    pub fn slot(&self, call: CallId) -> Option<&Slot> {
        self.slots.get(call.index()).filter(|_| call.round == self.number)
    }

    pub fn calls(&self) -> impl Iterator<Item = (CallId, &Arc<ToolCall>, &Slot)> {
        let pairs = self.calls.iter().zip(&self.slots).enumerate();
        pairs.map(|(index, (call, slot))| (CallId::at(self.number, index), call, slot))
    }

    pub fn open_calls(&self) -> impl Iterator<Item = (CallId, &Arc<ToolCall>, &Slot)> {
        self.calls().filter(|(_, _, slot)| slot.result.is_none())
    }

    /// The first write before `call` that did not succeed.
    pub fn failed_write_before(&self, call: CallId) -> Option<&ToolCall> {
        let failed = |slot: &Slot| slot.writes && slot.result().is_some_and(ToolResult::is_error);
        let mut earlier = self.calls().take(call.index());
        earlier.find(|(_, _, slot)| failed(slot)).map(|(_, call, _)| &**call)
    }

    pub fn count_result(&mut self) {
        self.unfinished -= 1;
    }

    pub fn is_finished(&self) -> bool {
        self.unfinished == 0
    }
}

impl Slot {
    pub fn result(&self) -> Option<&ToolResult> {
        self.result.as_deref()
    }

    pub fn pending(&self) -> Option<&Pending> {
        let open = self.decision.is_none() && self.result.is_none() && !self.began;
        self.asked.as_deref().filter(|_| open)
    }

    /// The question that a person said yes to, if one did.
    pub fn approved(&self) -> Option<&Pending> {
        let said_yes = self.decision.as_ref().is_some_and(Decision::approves);
        self.asked.as_deref().filter(|_| said_yes)
    }

    pub(super) fn finish(&mut self, result: &Arc<ToolResult>, execution: &Execution) {
        self.result = Some(result.clone());
        // A name that is no tool's may have been meant for a write.
        self.writes = self.began || execution.effect != Some(Effect::Read);
        self.untrusted = execution.untrusted;
        self.private = execution.private;
    }

    pub(super) fn into_result(self) -> Option<Arc<ToolResult>> {
        self.result
    }
}
