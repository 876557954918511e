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
    /// The provider failed, so nothing is known.
    Failed,
}

impl Verdict {
    /// Every verdict.
    pub const ALL: [Self; 7] = [
        Self::Right,
        Self::WrongTool,
        Self::MissingCall,
        Self::NeedlessCall,
        Self::InvalidArguments,
        Self::WrongArguments,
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
    /// The right calls, with the values that each argument may have.
    #[serde(default)]
    pub expected: Value,
    /// The calls of its reply.
    pub calls: Vec<Call>,
    /// Each expected tool that was left out, with the one that was called in its place.
    pub confused: Vec<(String, String)>,
    /// What the model said, or why the provider failed.
    pub text: String,
}

impl Case {
    /// Judges the calls of a reply.
    pub fn judge(&self, calls: Vec<Call>, text: String) -> Trial {
        let (mut missing, mut extra): (Vec<_>, Vec<_>) =
            (Vec::new(), calls.iter().map(|call| &call.name).collect());
        for Expected { name, .. } in &self.expect {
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
            _ if self.can_match(&calls) => Verdict::Right,
            _ => Verdict::WrongArguments,
        };
        let confused = missing.into_iter().cloned().zip(extra.into_iter().cloned()).collect();
        Trial {
            case: self.id.clone(),
            prompt: self.prompt.clone(),
            expected: haft::json!(self.expect),
            verdict,
            calls,
            confused,
            text,
        }
    }

    /// Whether each expected call can have a call of its own. Taking the first that fits could
    /// use up the only one that fits another.
    fn can_match(&self, calls: &[Call]) -> bool {
        let mut owners = vec![None; calls.len()];
        (0..self.expect.len())
            .all(|expected| self.claim(expected, calls, &mut owners, &mut vec![false; calls.len()]))
    }

    fn claim(
        &self,
        expected: usize,
        calls: &[Call],
        owners: &mut [Option<usize>],
        tried: &mut [bool],
    ) -> bool {
        (0..calls.len()).any(|at| {
            let fits = !tried[at] && self.expect[expected].accepts(&calls[at]);
            tried[at] |= fits;
            let is_free =
                fits && owners[at].is_none_or(|owner| self.claim(owner, calls, owners, tried));
            if is_free {
                owners[at] = Some(expected);
            }
            is_free
        })
    }
}
