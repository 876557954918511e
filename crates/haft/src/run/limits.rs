//! When a run has done too much.

use std::time::Duration;

use super::{Record, Run, Stop, StopReason, variation};
use crate::text::shorten;

/// Bounds on one user turn. Each ends the run with its own [`StopReason`].
#[derive(Clone, Debug, PartialEq)]
pub struct Limits {
    /// Replies with calls. After the last, the model may still answer. The default is 25.
    pub max_rounds: u32,
    /// Rounds in which every call failed. The default is 5.
    pub max_errors_in_a_row: u32,
    /// How often the same call may give the same result. The model is warned the last time,
    /// and stopped if it goes on. A new, successful write starts the count again. The default
    /// is 3.
    pub max_repeats: u32,
    /// Input and output tokens together, checked before each request. None by default.
    pub max_total_tokens: Option<u64>,
    /// Time in one [`drive`](crate::Agent::drive) or, for a run that is driven a step at a time,
    /// since it was prompted or resumed. It interrupts what is running. None by default.
    pub max_time: Option<Duration>,
    /// Dollars, checked before each request. Unlike the others this bounds the whole run, and
    /// resuming it grants no more. None by default.
    pub max_cost: Option<f64>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_rounds: 25,
            max_errors_in_a_row: 5,
            max_repeats: 3,
            max_total_tokens: None,
            max_time: None,
            max_cost: None,
        }
    }
}

impl Run {
    /// Lets a run that stopped short of an answer go on. After a limit, this grants a new
    /// allowance. After any other stop, awaiting a driver does it by itself.
    pub fn resume(&mut self) {
        if self.stop.as_ref().is_some_and(|stop| stop.reason != StopReason::Answered) {
            self.record(Record::Resumed);
        }
    }

    /// Between rounds, warns the model or stops the run if it has done too much.
    pub(crate) fn enforce(&mut self, limits: &Limits) {
        if self.stop.is_none()
            && self.round.is_none()
            && let Some(stop) = self
                .reached_limit(limits)
                .or_else(|| self.reached_cost(limits))
                .or_else(|| self.warn_of_repeats(limits))
        {
            self.halt(stop);
        }
    }

    /// How long ago it was last prompted or resumed, in whichever process.
    pub(crate) fn running_for(&self) -> Duration {
        Duration::from_micros(super::now().saturating_sub(self.clock_started_at))
    }

    pub(super) fn has_rounds_left(&self, limits: &Limits) -> bool {
        self.turn.rounds + self.turn.pauses < limits.max_rounds
    }

    pub(super) fn describe_round_limit(&self, limits: &Limits) -> String {
        let this_turn = |round: u32| round > self.rounds - self.turn.rounds;
        let calls = self.calls().filter(|(id, ..)| this_turn(id.round)).map(|(_, call, _)| call);
        format!(
            "the model wanted more rounds than the limit of {}{}",
            limits.max_rounds,
            variation::describe(calls).map(|calls| format!(". {calls}")).unwrap_or_default()
        )
    }

    fn reached_limit(&self, limits: &Limits) -> Option<Stop> {
        let turn = &self.turn;
        if self.messages.is_empty() {
            return Some(Stop::new(StopReason::SetupError, "the run has no prompt"));
        }
        if turn.errors_in_a_row >= limits.max_errors_in_a_row.max(1) {
            let (_, call, result) = self.calls().last()?;
            let detail = format!(
                "every call failed in {} rounds in a row. The last, `{}`, gave: {}",
                turn.errors_in_a_row,
                shorten(&call.name, 80),
                shorten(&result?.text(), 300),
            );
            return Some(Stop::new(StopReason::MaxErrors, detail));
        }
        let limit = limits.max_total_tokens.filter(|limit| turn.tokens >= *limit)?;
        let detail = format!("the turn used {} tokens, and the limit is {limit}", turn.tokens);
        Some(Stop::new(StopReason::MaxTokens, detail))
    }

    fn reached_cost(&mut self, limits: &Limits) -> Option<Stop> {
        let limit = limits.max_cost?;
        let detail = match self.settle_bill() {
            Some(cost) if cost < limit => return None,
            Some(cost) => format!("the run has cost ${cost:.4}, and the limit is ${limit}"),
            None => {
                format!(
                    "the limit is ${limit}, and an earlier request had no price or no count of tokens"
                )
            }
        };
        Some(Stop::new(StopReason::MaxCost, detail))
    }

    fn warn_of_repeats(&mut self, limits: &Limits) -> Option<Stop> {
        let allowed = limits.max_repeats.max(2);
        while let Some((call, times)) = self.turn.repeats.worst().filter(|(_, n)| *n >= allowed) {
            if times > allowed {
                let repeated = self.call(call)?;
                let detail = format!(
                    "the model called `{}` with {} and got the same result {times} times",
                    shorten(&repeated.name, 80),
                    crate::text::preview(&repeated.arguments),
                );
                return Some(Stop::new(StopReason::MaxRepeats, detail));
            }
            let warning = format!(
                "[Warning: you have made this same call {times} times, with the same result. Do \
                 not repeat it, or the run will stop. Use this result, try something else, or answer.]"
            );
            self.record(Record::Warned { call, warning });
        }
        None
    }
}
