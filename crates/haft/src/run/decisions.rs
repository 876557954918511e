//! Who decided about each call, when and why.

use std::collections::HashMap;

use super::{Record, Run};
use crate::{CallId, Decision};

/// What let a call run, or kept it from running, other than its tool's effect.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PastDecision<'a> {
    /// A person's answer.
    Person {
        /// The answer.
        decision: &'a Decision,
        /// Their name, if it was given.
        by: Option<&'a str>,
        /// Microseconds since 1970.
        at: u64,
        /// Why, if they said.
        reason: Option<&'a str>,
    },
    /// The name of a rule, or of an earlier "always".
    Rule(&'a str),
}

impl Run {
    /// The last decision about each call that had one.
    pub fn decisions(&self) -> HashMap<CallId, PastDecision<'_>> {
        let mut decisions = HashMap::new();
        for entry in &self.entries {
            match &entry.record {
                Record::Decided { call, decision, by, reason } => {
                    let reason = match decision {
                        Decision::Deny(reason) if !reason.is_empty() => Some(reason.as_str()),
                        _ => reason.as_deref(),
                    };
                    let by = by.as_deref();
                    decisions
                        .insert(*call, PastDecision::Person { decision, by, at: entry.at, reason });
                }
                Record::Ruled { call, rule } => {
                    _ = decisions.insert(*call, PastDecision::Rule(rule))
                }
                // It has lapsed.
                Record::Asked(pending) => _ = decisions.remove(&pending.call),
                _ => {}
            }
        }
        decisions
    }
}
