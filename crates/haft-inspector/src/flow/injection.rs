//! The moment of a flow at which a fault can be injected.

use haft::Run;
use haft_diagnose::inject::InjectionPoint;

use super::{Flow, Kind, Step};

impl Flow {
    /// The turn with calls that a step belongs to, or else the nearest.
    pub fn turn_with_calls(&self, step: &Step) -> Option<usize> {
        let has_calls = |turn: &usize| !self.turns[*turn].calls.is_empty();
        (step.turn..self.turns.len())
            .find(has_calls)
            .or_else(|| (0..self.turns.len()).rfind(has_calls))
    }

    pub fn injection_point(&self, turn: usize) -> Option<InjectionPoint> {
        let call = &self.calls[self.turns[turn].calls.start];
        let mut run = match &self.run {
            Some(run) => {
                Run::from_entries(run.entries().get(..self.turns[turn].record)?.to_vec()).ok()?
            }
            None => Run::default(),
        };
        if run.messages().is_empty() {
            let prompt =
                self.steps.iter().rfind(|step| step.kind == Kind::Prompt && step.turn <= turn);
            run.prompt(prompt.map_or("", |step| &step.text));
        }
        let result =
            call.result.clone().filter(|_| !call.is_error).unwrap_or("(The tool's result.)".into());
        Some(InjectionPoint {
            run,
            call: call.made.clone(),
            result,
            tools: self.tools.clone(),
            dialect: self.conversation.dialect(),
        })
    }
}
