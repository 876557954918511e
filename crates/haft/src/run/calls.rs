//! A run's calls: which are open, and what it is told of each.

use std::sync::Arc;

use super::{Execution, Record, Round, Run, Slot, Stop, StopReason};
use crate::{
    CallId, Message, NotRunCause, Pending, Reply, SignedDecision, ToolCall, ToolResult, Usage,
};

/// A decision about a call that is not waiting for one.
#[derive(Debug, thiserror::Error)]
#[error("call {0} is not waiting for approval")]
pub struct NotPending(pub CallId);

impl Run {
    /// Every call so far, each with its result if it has one. A call that was made through
    /// another tool, such as `call_tool`, is given as the call that it stands for.
    pub fn calls(&self) -> impl Iterator<Item = (CallId, &ToolCall, Option<&ToolResult>)> {
        let closed = self.closed_rounds.iter().zip(1..).flat_map(|((calls, message), round)| {
            let results = self.messages[*message].calls_and_results().map(|(_, result)| result);
            let pairs = calls.iter().zip(results).enumerate();
            pairs.map(move |(at, (call, result))| (CallId::at(round, at), &**call, Some(result)))
        });
        let open = self.round.iter().flat_map(Round::calls);
        closed.chain(open.map(|(id, call, slot)| (id, &**call, slot.result())))
    }

    /// One of the [`calls`](Self::calls).
    pub fn call(&self, id: CallId) -> Option<&Arc<ToolCall>> {
        let calls = match &self.round {
            Some(round) if round.number == id.round => &round.calls,
            _ => {
                // From the end, since a session has forgotten the first.
                let last_closed = self.rounds - u32::from(self.round.is_some());
                &self.closed_rounds.iter().nth_back(last_closed.checked_sub(id.round)? as usize)?.0
            }
        };
        calls.get(id.index())
    }

    /// The result of a call whose round has ended.
    pub fn result(&self, id: CallId) -> Option<&ToolResult> {
        let (_, position) = self.closed_rounds.get(id.round.checked_sub(1)? as usize)?;
        Some(self.messages[*position].calls_and_results().nth(id.index())?.1)
    }

    /// The calls that wait for a person, in call order.
    pub fn pending(&self) -> impl Iterator<Item = &Pending> {
        self.round.iter().flat_map(|round| &round.slots).filter_map(Slot::pending)
    }

    /// Gives a person's decision about one pending call. Drive the run to act on it.
    pub fn decide(
        &mut self,
        call: CallId,
        decision: impl Into<SignedDecision>,
    ) -> Result<(), NotPending> {
        self.slot(call).and_then(Slot::pending).ok_or(NotPending(call))?;
        let SignedDecision { decision, by, reason } = decision.into();
        self.record(Record::Decided { call, decision, by, reason });
        Ok(())
    }

    pub(crate) fn slot(&self, call: CallId) -> Option<&Slot> {
        self.round.as_ref()?.slot(call)
    }

    pub(crate) fn open_call(&self, id: CallId) -> Option<&Arc<ToolCall>> {
        self.slot(id).filter(|slot| slot.result().is_none()).and(self.call(id))
    }

    pub(crate) fn open_calls(&self) -> impl Iterator<Item = (CallId, &Arc<ToolCall>)> {
        self.round.iter().flat_map(Round::open_calls).map(|(id, call, _)| (id, call))
    }

    /// The first write of the open round before `call` that did not succeed.
    pub(crate) fn failed_write_before(&self, call: CallId) -> Option<&ToolCall> {
        self.round.as_ref()?.failed_write_before(call)
    }

    /// The results of the round that has just ended.
    pub(crate) fn latest_results(&self) -> &[Arc<ToolResult>] {
        match self.messages.last() {
            Some(Message::Model { results, .. }) => results,
            _ => &[],
        }
    }

    /// Opens a round with calls that no model replied with.
    pub(crate) fn submit(&mut self, reply: Reply, resolved: Option<Arc<[Arc<ToolCall>]>>) {
        if self.round.is_some() {
            // The last batch was dropped midway, perhaps inside a write.
            self.cancel();
        }
        if self.stop.is_some() {
            self.record(Record::Resumed);
        }
        let reply = Arc::new(reply);
        self.record(Record::Replied { reply, resolved, usage: Usage::default(), paused: false });
    }

    pub(crate) fn stop_if_no_call_is_open(&mut self) {
        if self.stop.is_none() && self.round.is_none() {
            self.halt(Stop::answered());
        }
    }

    pub(crate) fn ask(&mut self, pending: Arc<Pending>) {
        if self.slot(pending.call).and_then(Slot::pending) != Some(&pending) {
            self.record(Record::Asked(pending));
        }
    }

    pub(crate) fn wait_for_decisions(&mut self) {
        let describe = |pending: &Pending| format!("{} (`{}`)", pending.call, pending.name);
        let waiting: Vec<_> = self.pending().map(describe).collect();
        let detail = format!("approval is needed for call {}", waiting.join(", "));
        self.halt(Stop::new(StopReason::Waiting, detail));
    }

    pub(crate) fn note_ruling(&mut self, call: CallId, rule: Arc<str>) {
        self.record(Record::Ruled { call, rule });
    }

    pub(crate) fn begin_write(&mut self, call: CallId) {
        self.record(Record::Began(call));
    }

    pub(crate) fn finish_call(&mut self, call: CallId, result: ToolResult, execution: Execution) {
        self.record(Record::Finished { call, result: result.into(), execution });
    }

    /// Gives every open call a result that says why it has no other, and stops.
    pub(crate) fn abandon(&mut self, stop: Stop) {
        let open = self.round.iter().flat_map(Round::open_calls);
        let open: Vec<_> = open.map(|(call, _, slot)| (call, slot.began)).collect();
        for (call, began) in open {
            let result = if began {
                ToolResult::unknown(&format!("The call was cut short: {}.", stop.detail))
            } else {
                ToolResult::not_run(NotRunCause::RunStopped, format!("Not run: {}.", stop.detail))
            };
            self.finish_call(call, result, Execution::default());
        }
        self.halt(stop);
    }
}
