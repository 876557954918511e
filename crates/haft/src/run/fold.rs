//! How each record changes a run.

use std::sync::Arc;

use super::{Entry, Record, Round, Run, Slot, Turn};
use crate::{
    CallId, Content, Decision, Message, Outcome, OutputFault, Reply, StopReason, ToolResult, Usage,
};

/// Why a record cannot follow those before it.
type Misfit = &'static str;

impl Run {
    pub(super) fn apply(&mut self, entry: Entry) -> Result<(), Misfit> {
        match &entry.record {
            Record::Started { .. } => return Err("the run has already started"),
            Record::Prompted(content) => {
                self.queued.push(content.clone());
                self.stop = None;
                self.clock_started_at = entry.at;
                self.take_up_prompts();
            }
            Record::Noted(note) => {
                self.between_rounds()?;
                self.messages.push(Message::User([note.into()].into()));
            }
            Record::Distrusted(source) => self.trust.distrust(|| source.clone()),
            Record::Replied { reply, usage, paused } => self.replied(reply, *usage, *paused)?,
            Record::Proposed { reply, usage, verdict } => {
                self.accept(reply, *usage)?;
                self.turn.output = verdict.as_ref().ok().cloned();
                self.answer_proposal(reply, verdict.as_ref().err());
            }
            Record::Discarded { text, usage, raised_budget, .. } => {
                self.spend(*usage);
                self.turn.discards_in_a_row += 1;
                self.turn.raised_budget = raised_budget.or(self.turn.raised_budget);
                self.turn.said = vec![Arc::new(Reply { text: text.clone(), ..Reply::default() })];
            }
            Record::Asked(pending) => {
                let slot = self.open_slot(pending.call)?;
                (slot.asked, slot.decision) = (Some(pending.clone()), None);
            }
            Record::Decided { call, decision } => {
                let slot = self.open_slot(*call)?;
                let asked = slot.asked.clone().ok_or("nobody was asked about this call")?;
                slot.decision = Some(decision.clone());
                if *decision == Decision::Always {
                    self.trust.always_approve(asked);
                }
            }
            Record::Began(call) => self.open_slot(*call)?.began = true,
            Record::Finished { call, result, execution } => {
                self.open_slot(*call)?.finish(result, execution);
                if let Some(round) = self.round.take_if(|round| round.one_more_finished()) {
                    self.close(round);
                }
            }
            Record::Warned { call, warning } => self.warn(*call, warning)?,
            Record::Resumed => {
                // Whoever resumes a run that hit a limit grants a new allowance.
                let reason = self.stop.take().ok_or("the run has not stopped")?.reason;
                if reason.is_limit() || reason == StopReason::InvalidOutput {
                    self.turn = Turn { met_choice: self.turn.met_choice, ..Turn::default() };
                }
                self.turn.discards_in_a_row = 0;
                self.clock_started_at = entry.at;
            }
            Record::Stopped(stop) => self.stop = Some(stop.clone()),
        }
        self.entries.push(entry);
        Ok(())
    }

    fn between_rounds(&self) -> Result<(), Misfit> {
        if self.round.is_none() { Ok(()) } else { Err("earlier calls have no results") }
    }

    fn open_slot(&mut self, call: CallId) -> Result<&mut Slot, Misfit> {
        let round = self.round.as_mut().filter(|round| round.number == call.round);
        let slot = round.and_then(|round| round.slots.get_mut(call.index()));
        slot.filter(|slot| slot.result().is_none()).ok_or("it names a call that is not open")
    }

    fn take_up_prompts(&mut self) {
        if self.round.is_none() && !self.queued.is_empty() {
            self.messages.extend(self.queued.drain(..).map(Message::User));
            self.turn = Turn::default();
        }
    }

    fn spend(&mut self, usage: Usage) {
        self.usage += usage;
        self.turn.tokens = self.turn.tokens.saturating_add(usage.total());
    }

    fn accept(&mut self, reply: &Arc<Reply>, usage: Usage) -> Result<(), Misfit> {
        self.between_rounds()?;
        self.spend(usage);
        if reply.untrusted {
            self.trust.distrust(|| "a result of one of the provider's own tools".into());
        }
        let turn = &mut self.turn;
        turn.discards_in_a_row = 0;
        self.proven_budget = self.proven_budget.max(turn.raised_budget.take());
        if !std::mem::take(&mut turn.paused) {
            turn.said.clear();
        }
        turn.said.push(reply.clone());
        Ok(())
    }

    fn replied(&mut self, reply: &Arc<Reply>, usage: Usage, paused: bool) -> Result<(), Misfit> {
        self.accept(reply, usage)?;
        self.turn.paused = paused;
        self.turn.pauses += u32::from(paused);
        if reply.calls.is_empty() {
            self.append(reply, Vec::new());
        } else {
            self.rounds += 1;
            self.turn.rounds += 1;
            self.turn.met_choice = true;
            self.round = Some(Round::new(self.rounds, reply.clone()));
        }
        Ok(())
    }

    fn append(&mut self, reply: &Arc<Reply>, results: Vec<Arc<ToolResult>>) {
        if !reply.is_empty() {
            self.messages.push(Message::Model { reply: reply.clone(), results });
        }
    }

    /// The verdict goes back as the output tool's result or, for a reply in text, as a note.
    fn answer_proposal(&mut self, reply: &Arc<Reply>, fault: Option<&OutputFault>) {
        let result = Arc::new(match fault {
            None => ToolResult::new(Outcome::Succeeded, "Accepted."),
            Some(fault) => ToolResult::new(Outcome::NotRun, fault.correction()),
        });
        self.append(reply, vec![result.clone(); reply.calls.len()]);
        self.turn.faults += u32::from(fault.is_some());
        self.turn.misshapen |= matches!(fault, Some(OutputFault::Syntactic(_)));
        if fault.is_some() && reply.calls.is_empty() {
            self.messages.push(Message::User(result.content.as_slice().into()));
        }
    }

    fn close(&mut self, round: Round) {
        // Only now can the model see the results, so only later calls are gated by them.
        self.trust.learn_from(&round);
        self.trust.doubts.close_round(&self.id, &round);
        self.turn.repeats.count(&round);
        let Round { reply, slots, .. } = round;
        let results: Vec<_> = slots.into_iter().filter_map(Slot::into_result).collect();
        let all_failed = results.iter().all(|result| result.is_error());
        self.turn.errors_in_a_row = if all_failed { self.turn.errors_in_a_row + 1 } else { 0 };
        self.round_messages.push(self.messages.len());
        self.append(&reply, results);
        self.take_up_prompts();
    }

    fn warn(&mut self, call: CallId, warning: &str) -> Result<(), Misfit> {
        let result = match self.messages.last_mut() {
            Some(Message::Model { results, .. }) => results.get_mut(call.index()),
            _ => None,
        };
        let result = result.ok_or("it names a call that did not just finish")?;
        Arc::make_mut(result).content.push(Content::from(warning));
        self.turn.repeats.forget_latest(call);
        Ok(())
    }
}
