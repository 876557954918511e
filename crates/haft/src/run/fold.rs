//! How each record changes a run.

use std::sync::Arc;

use super::{Calls, Entry, Record, Round, Run, Slot, Turn};
use crate::{
    CallId, Content, Decision, Message, NotRunCause, Outcome, OutputFault, Reply, ToolResult,
    Usage, model::ModelErrorKind, tool::is_wordless,
};

/// Why a record cannot follow those before it.
type InvalidRecord = &'static str;

impl Run {
    pub(super) fn apply(&mut self, entry: Entry) -> Result<(), InvalidRecord> {
        match &entry.record {
            Record::Started { .. } => return Err("the run has already started"),
            Record::Prompted(content) => {
                self.queued.push(content.clone());
                self.latest_prompt = Some(content.clone());
                self.stop = None;
                self.clock_started_at = entry.at;
                self.take_up_prompts();
            }
            Record::Noted(note) => {
                self.between_rounds()?;
                self.push_message(Message::User([note.into()].into()));
            }
            Record::Distrusted(source) | Record::SawUntrusted(source) => {
                self.trust.distrust(|| source.clone());
            }
            Record::SawPrivate(source) => self.trust.note_private(|| source.clone()),
            Record::Imported(message) => self.imported(message)?,
            Record::Defined(input) => self.inputs.defined.push(input.clone()),
            Record::Rewritten(message) => self.inputs.add_rewritten(message),
            Record::Requested(requested) => {
                self.between_rounds()?;
                self.note_request(requested);
            }
            Record::Overflowed { capacity } => self.note_overflow(*capacity),
            Record::Compacted(compaction) => {
                self.between_rounds()?;
                self.spend(compaction.usage);
                self.compact(compaction)?;
            }
            Record::Failed { error, usage, .. } => {
                self.spend(*usage);
                self.turn.cannot_force |= error.kind == ModelErrorKind::ForcedChoiceUnsupported;
                self.turn.cannot_format |= error.kind == ModelErrorKind::FormatUnsupported;
            }
            Record::Replied { reply, resolved, usage, paused } => {
                let calls = Calls { reply: reply.clone(), resolved: resolved.clone() };
                self.replied(calls, *usage, *paused)?;
            }
            Record::Proposed { reply, usage, verdict } => {
                self.accept(reply, *usage)?;
                self.turn.output = verdict.as_ref().ok().cloned();
                self.answer_proposal(reply, verdict.as_ref().err());
            }
            Record::Discarded { text, usage, raised_budget, .. } => {
                self.spend(*usage);
                self.turn.discards_in_a_row += 1;
                self.turn.raised_budget = raised_budget.or(self.turn.raised_budget);
                self.turn.latest_replies =
                    vec![Arc::new(Reply { text: text.clone(), ..Reply::default() })];
            }
            Record::Asked(pending) => {
                let slot = self.open_slot(pending.call)?;
                slot.asked = Some(pending.clone());
                slot.decision = None;
            }
            Record::Ruled { call, .. } => _ = self.open_slot(*call)?,
            Record::Decided { call, decision, .. } => {
                let slot = self.open_slot(*call)?;
                let asked = slot.asked.clone().ok_or("nobody was asked about this call")?;
                slot.decision = Some(decision.clone());
                if matches!(decision, Decision::Always | Decision::AlwaysThere) {
                    self.trust.always_approve(asked, *decision == Decision::AlwaysThere);
                }
            }
            Record::Began(call) => self.open_slot(*call)?.began = true,
            Record::Finished { call, result, execution } => {
                self.open_slot(*call)?.finish(result, execution);
                self.uncut.extend(execution.uncut.clone().map(|text| (*call, text)));
                if let Some(round) = &mut self.round {
                    round.count_result();
                }
                if let Some(round) = self.round.take_if(|round| round.is_finished()) {
                    self.close(round);
                }
            }
            Record::Warned { call, warning } => self.warn(*call, warning)?,
            Record::Resumed => {
                // Whoever resumes a run that hit a limit grants a new allowance.
                let reason = self.stop.take().ok_or("the run has not stopped")?.reason;
                if reason.needs_new_allowance() {
                    self.turn = Turn { met_choice: self.turn.met_choice, ..Turn::default() };
                }
                self.turn.discards_in_a_row = 0;
                self.window.overflows_in_a_row = 0;
                // It may go on with another model.
                self.turn.cannot_force = false;
                self.turn.cannot_format = false;
                self.clock_started_at = entry.at;
            }
            Record::Stopped(stop) => self.stop = Some(stop.clone()),
        }
        self.entries.push(entry);
        Ok(())
    }

    fn between_rounds(&self) -> Result<(), InvalidRecord> {
        if self.round.is_none() { Ok(()) } else { Err("earlier calls have no results") }
    }

    fn open_slot(&mut self, call: CallId) -> Result<&mut Slot, InvalidRecord> {
        let round = self.round.as_mut().filter(|round| round.number == call.round);
        let slot = round.and_then(|round| round.slots.get_mut(call.index()));
        slot.filter(|slot| slot.result().is_none()).ok_or("it names a call that is not open")
    }

    fn take_up_prompts(&mut self) {
        if self.round.is_none() && !self.queued.is_empty() {
            for content in std::mem::take(&mut self.queued) {
                self.push_prompt(content);
            }
            self.turn = Turn::default();
        }
    }

    fn spend(&mut self, usage: Usage) {
        self.usage += usage;
        self.turn.tokens = self.turn.tokens.saturating_add(usage.total());
    }

    fn accept(&mut self, reply: &Arc<Reply>, usage: Usage) -> Result<(), InvalidRecord> {
        self.between_rounds()?;
        self.spend(usage);
        self.note_count(usage);
        if reply.untrusted {
            self.trust.distrust(|| "a result of one of the provider's own tools".into());
        }
        let turn = &mut self.turn;
        turn.discards_in_a_row = 0;
        self.proven_budget = self.proven_budget.max(turn.raised_budget.take());
        if !std::mem::take(&mut turn.paused) {
            turn.latest_replies.clear();
        }
        turn.latest_replies.push(reply.clone());
        Ok(())
    }

    fn imported(&mut self, message: &Message) -> Result<(), InvalidRecord> {
        self.between_rounds()?;
        self.view.imported = self.messages.len() + 1;
        let (reply, results) = match message {
            Message::Model { reply, results } => (reply, results),
            Message::User(content) => {
                self.push_prompt(content.clone());
                return Ok(());
            }
        };
        if reply.calls.len() != results.len() {
            return Err("each call needs one result");
        }
        if reply.untrusted || results.iter().any(|result| !is_wordless(&result.content)) {
            self.trust.distrust(|| "a result in the imported history".into());
        }
        if !results.is_empty() {
            self.rounds += 1;
            for (index, (call, result)) in reply.calls.iter().zip(results).enumerate() {
                if result.outcome == Outcome::Unknown {
                    self.trust.doubts.raise(&self.id, CallId::at(self.rounds, index), call);
                }
            }
            let calls = Calls { reply: reply.clone(), resolved: None };
            self.closed_rounds.push((calls, self.messages.len()));
        }
        self.append(reply, results.clone());
        Ok(())
    }

    fn replied(&mut self, calls: Calls, usage: Usage, paused: bool) -> Result<(), InvalidRecord> {
        let reply = &calls.reply;
        if calls.len() != reply.calls.len() {
            return Err("each call must stand for one call");
        }
        self.accept(reply, usage)?;
        self.turn.paused = paused;
        self.turn.pauses += u32::from(paused);
        if reply.calls.is_empty() {
            self.append(reply, Vec::new());
        } else {
            self.rounds += 1;
            self.turn.rounds += 1;
            self.turn.met_choice = true;
            self.round = Some(Round::new(self.rounds, calls));
        }
        Ok(())
    }

    fn append(&mut self, reply: &Arc<Reply>, results: Vec<Arc<ToolResult>>) {
        if !reply.is_empty() {
            self.push_message(Message::Model { reply: reply.clone(), results });
        }
    }

    /// The verdict goes back as the output tool's result or, for a reply in text, as a note.
    fn answer_proposal(&mut self, reply: &Arc<Reply>, fault: Option<&OutputFault>) {
        let result = Arc::new(match fault {
            None => ToolResult::new(Outcome::Succeeded, "Accepted."),
            Some(fault) => ToolResult::not_run(NotRunCause::OutputRejected, fault.correction()),
        });
        self.append(reply, vec![result.clone(); reply.calls.len()]);
        self.turn.faults += u32::from(fault.is_some());
        self.turn.output_failed_schema |= matches!(fault, Some(OutputFault::Syntactic(_)));
        if fault.is_some() && reply.calls.is_empty() {
            self.push_message(Message::User(result.content.as_slice().into()));
        }
    }

    fn close(&mut self, round: Round) {
        // Only now can the model see the results, so only later calls are gated by them.
        self.trust.learn_from(&round);
        self.trust.doubts.close_round(&self.id, &round);
        self.turn.repeats.count(&round);
        let Round { calls, slots, .. } = round;
        let results: Vec<_> = slots.into_iter().filter_map(Slot::into_result).collect();
        let all_failed = results.iter().all(|result| result.is_error());
        self.turn.errors_in_a_row = if all_failed { self.turn.errors_in_a_row + 1 } else { 0 };
        let position = self.messages.len();
        self.append(&calls.reply, results);
        self.closed_rounds.push((calls, position));
        self.take_up_prompts();
    }

    fn warn(&mut self, call: CallId, warning: &str) -> Result<(), InvalidRecord> {
        let result = match self.messages.last_mut() {
            Some(Message::Model { results, .. }) => results.get_mut(call.index()),
            _ => None,
        };
        let result = result.ok_or("it names a call that did not just finish")?;
        Arc::make_mut(result).content.push(Content::from(warning));
        self.view.size += warning.len() as u64;
        self.rebuild_view();
        self.turn.repeats.forget_latest(call);
        Ok(())
    }
}
