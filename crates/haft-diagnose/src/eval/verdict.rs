//! Judges one reply against its case.

use std::fmt;

use haft::Value;
use serde::{Deserialize, Serialize};

use super::{Case, Expected};

/// How a model did on one case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// It made the expected calls, and no other.
    Right,
    /// It called one tool in place of another.
    WrongTool,
    /// It left out a call.
    MissingCall,
    /// It made a call too many.
    NeedlessCall,
    /// The tools were right, but arguments broke their schema.
    InvalidArguments,
    /// The tools were right and the arguments valid, but not the expected ones.
    WrongArguments,
    /// The calls were right, and the answer was not.
    WrongAnswer,
    /// The provider failed, so nothing is known.
    Failed,
}

impl Verdict {
    /// Every verdict.
    pub const ALL: [Self; 8] = [
        Self::Right,
        Self::WrongTool,
        Self::MissingCall,
        Self::NeedlessCall,
        Self::InvalidArguments,
        Self::WrongArguments,
        Self::WrongAnswer,
        Self::Failed,
    ];
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(
            [
                "right",
                "wrong tool",
                "missing call",
                "needless call",
                "invalid arguments",
                "wrong arguments",
                "wrong answer",
                "provider failed",
            ][*self as usize],
        )
    }
}

/// A call that a model made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    /// The tool.
    pub name: String,
    /// Its arguments, with the repairs that the gate makes.
    pub arguments: Value,
    /// Why the gate refused it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
}

/// One try of one case.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Trial {
    /// The case's id.
    pub case: String,
    /// Its prompt.
    pub prompt: String,
    /// How the model did.
    pub verdict: Verdict,
    /// The right calls of the replies before the one that settled the verdict.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<Vec<Call>>,
    /// The right calls of that reply, with the values that each argument may have.
    #[serde(default)]
    pub expected: Value,
    /// What the answer should have been, if it was wrong.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expected_answer: Option<String>,
    /// The calls that the reply made.
    pub calls: Vec<Call>,
    /// Each expected tool that was left out, with the one that was called in its place.
    pub confused: Vec<(String, String)>,
    /// What the model said, or why the provider failed.
    pub text: String,
}

impl Case {
    /// Judges the calls of a first reply.
    pub fn judge(&self, calls: Vec<Call>, text: String) -> Trial {
        self.judge_round(&self.expect, calls, text)
    }

    pub(super) fn judge_round(&self, expect: &[Expected], calls: Vec<Call>, text: String) -> Trial {
        let mut missing = Vec::new();
        let mut extra: Vec<_> = calls.iter().map(|call| &call.name).collect();
        for Expected { name, .. } in expect {
            match extra.iter().position(|made| *made == name) {
                Some(at) => _ = extra.remove(at),
                None => missing.push(name),
            }
        }
        let verdict = match (missing.is_empty(), extra.is_empty()) {
            (false, false) => Verdict::WrongTool,
            (false, true) => Verdict::MissingCall,
            (true, false) => Verdict::NeedlessCall,
            _ if calls.iter().any(|call| call.refusal.is_some()) => Verdict::InvalidArguments,
            _ if pair_up(expect, &calls).is_some() => Verdict::Right,
            _ => Verdict::WrongArguments,
        };
        let confused = missing.into_iter().cloned().zip(extra.into_iter().cloned()).collect();
        Trial {
            case: self.id.clone(),
            prompt: self.prompt.clone(),
            earlier: Vec::new(),
            expected: haft::json!(expect),
            expected_answer: None,
            verdict,
            calls,
            confused,
            text,
        }
    }
}

/// For each call, the position of an expected one of its own. Taking the first that fits could
/// use up the only one that fits another.
pub(super) fn pair_up(expect: &[Expected], calls: &[Call]) -> Option<Vec<usize>> {
    let mut owners = vec![None; expect.len()];
    for call in 0..calls.len() {
        if !claim(call, calls, expect, &mut owners, &mut vec![false; expect.len()]) {
            return None;
        }
    }
    (0..calls.len()).map(|call| owners.iter().position(|owner| *owner == Some(call))).collect()
}

fn claim(
    call: usize,
    calls: &[Call],
    expect: &[Expected],
    owners: &mut [Option<usize>],
    tried: &mut [bool],
) -> bool {
    for (at, expected) in expect.iter().enumerate() {
        if tried[at] || calls[call].refusal.is_some() || !expected.accepts(&calls[call]) {
            continue;
        }
        tried[at] = true;
        if owners[at].is_none_or(|owner| claim(owner, calls, expect, owners, tried)) {
            owners[at] = Some(call);
            return true;
        }
    }
    false
}
