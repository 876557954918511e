//! Lays a run's records over its conversation: times, tokens, approvals and what was discarded.

use std::{collections::BTreeMap, sync::Arc};

use haft::{Decision, Definition, Run, StopReason, provider::Api, run::Record};
use haft_diagnose::{
    Error,
    check::{Conversation, dialect_of, request_of},
};

use super::{Flow, Kind, Step};

impl Flow {
    pub fn of_run(run: Run, mut tools: Vec<Arc<Definition>>) -> Result<Self, Error> {
        // A reply joins the history only once all its calls have results.
        let mut closed = run.clone();
        closed.cancel();
        let dialect = dialect_of(&run).unwrap_or(Api::Anthropic);
        let body = request_of(&closed, dialect, "model", &tools)?;
        let mut flow = Self::of_conversation(Conversation::parse(&body, Some(dialect))?);
        flow.provenance = match run.attempts().next_back().and_then(|attempt| attempt.sent()) {
            Some(latest) => {
                tools = latest.request.tools.definitions().to_vec();
                format!(
                    "Requests are rebuilt in the dialect `{dialect}`, with the system prompt and tools of the run's latest one."
                )
            }
            None => "This run has recorded no request, and so no system prompt or tools.".into(),
        };
        flow.tools = tools.into_iter().map(Arc::unwrap_or_clone).collect();
        flow.add_records(&run);
        flow.run = Some(run);
        Ok(flow)
    }

    fn add_records(&mut self, run: &Run) {
        // By turn: the notes before its request, and those between its reply and the execution.
        let mut notes: BTreeMap<_, Vec<_>> = BTreeMap::new();
        let mut turns = 0;
        let mut since = 0;
        let mut finished = vec![Vec::new(); self.turns.len()];
        for (record, entry) in run.entries().iter().enumerate() {
            let latest = turns.max(1) - 1;
            let open = self.turns.get(latest).map_or(0..0, |turn| turn.calls.clone());
            let place = |call: &haft::CallId| open.clone().nth(call.position as usize - 1);
            let mut note = |before: (usize, u8), title, text: String, calls: Option<usize>| {
                let step = Step {
                    text,
                    records: vec![record],
                    calls: calls.into_iter().collect(),
                    ..Step::new(Kind::Note, title, before.0, 0..0)
                };
                notes.entry(before).or_default().push(step);
            };
            match &entry.record {
                Record::Replied { reply, usage, .. } | Record::Proposed { reply, usage, .. }
                    if !reply.is_empty() =>
                {
                    if let Some(turn) = self.turns.get_mut(turns) {
                        (turn.usage, turn.time, turn.record) =
                            (Some(*usage), since..entry.at, record);
                        let is_round = matches!(entry.record, Record::Replied { .. });
                        let calls = match &entry.record {
                            Record::Replied { resolved: Some(calls), .. } => &calls[..],
                            _ => &reply.calls,
                        };
                        for (call, made) in self.calls[turn.calls.clone()]
                            .iter_mut()
                            .zip(calls)
                            .filter(|_| is_round)
                        {
                            (call.made, call.result, call.is_error) =
                                ((**made).clone(), None, false);
                        }
                    }
                    turns += 1;
                }
                Record::Finished { call, result, execution } if let Some(at) = place(call) => {
                    let shown = &mut self.calls[at];
                    (shown.label, shown.execution) = (call.to_string(), Some(execution.clone()));
                    (shown.result, shown.is_error) =
                        (Some(result.text().into()), result.is_error());
                    finished[latest].push(record);
                }
                Record::Asked(pending) if let Some(at) = place(&pending.call) => {
                    self.calls[at].wait = Some(entry.at..entry.at);
                    note(
                        (latest, 1),
                        "Approval needed",
                        format!("Because {}.", pending.reason),
                        Some(at),
                    );
                }
                Record::Decided { call, decision, .. } if let Some(at) = place(call) => {
                    if let Some(wait) = &mut self.calls[at].wait {
                        wait.end = entry.at;
                    }
                    match decision {
                        Decision::Deny(why) => note((latest, 1), "Denied", why.clone(), Some(at)),
                        _ => note((latest, 1), "Approved", String::new(), Some(at)),
                    }
                }
                Record::Discarded { reason, .. } => {
                    note((turns, 0), "Reply discarded", reason.clone(), None)
                }
                Record::Stopped(stop)
                    if ![StopReason::Answered, StopReason::Waiting].contains(&stop.reason) =>
                {
                    note((turns, 0), "Stopped", stop.to_string(), None);
                }
                // The time of a reply includes that of the attempts before it.
                Record::Defined(_) | Record::Requested(_) | Record::Failed { .. } => continue,
                _ => {}
            }
            since = entry.at;
        }

        let has_model =
            run.entries().iter().any(|entry| matches!(entry.record, Record::Prompted(_)));
        for mut step in std::mem::take(&mut self.steps) {
            let is_open = self.turns.last().is_some_and(|last| {
                self.calls[last.calls.clone()].iter().any(|call| call.result.is_none())
            });
            let is_next = step.turn == self.turns.len();
            let before = match step.kind {
                Kind::Request => Some((step.turn, 0)),
                Kind::Execution => Some((step.turn, 1)),
                _ => None,
            };
            self.steps.extend(before.and_then(|key| notes.remove(&key)).into_iter().flatten());
            match step.kind {
                Kind::Request if !has_model || is_next && (is_open || run.stop().is_some()) => {
                    continue;
                }
                Kind::Results if is_open && step.turn + 1 == self.turns.len() => continue,
                Kind::Reply if !has_model => step.title = "Call",
                Kind::Execution => step.records = std::mem::take(&mut finished[step.turn]),
                _ => {}
            }
            if step.kind != Kind::Execution || !step.records.is_empty() || run.stop().is_none() {
                self.steps.push(step);
            }
        }
        self.steps.extend(notes.into_values().flatten());
        if let Some(call) = self.calls.first().filter(|_| !has_model) {
            self.title = format!("A call of {}", crate::show::one_line_preview(&call.made.name));
        }
    }
}
