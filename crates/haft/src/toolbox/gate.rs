//! Decides whether a call may run: offered? valid? approved?

use jsonschema::json::cmp::equal;
use serde_json::Value;

use super::{Compiled, Toolbox};
use crate::{
    CallId, Decision, Effect, Outcome, Pending, Run, Scope, Tool, ToolCall, ToolResult,
    run::{CallRef, Trust},
    text::{near_names, preview, quoted},
};

/// Up to this many tools are listed when no name is near.
const MAX_LISTED_TOOLS: usize = 20;

pub(super) enum Verdict<'a> {
    Run(Admitted<'a>),
    Ask(Pending, Effect),
    /// With the tool's effect, if there is such a tool.
    Refuse(ToolResult, Option<Effect>),
}

/// A call that may run. Only the gate makes one.
pub(super) struct Admitted<'a> {
    pub compiled: &'a Compiled,
    pub arguments: Value,
    pub repairs: Vec<String>,
}

impl Toolbox {
    /// Judges a call of the open round or, for an early start, of the reply that is streaming.
    pub(super) fn admit(
        &self,
        id: CallId,
        call: &ToolCall,
        run: &Run,
        scope: &Scope,
    ) -> Verdict<'_> {
        let slot = run.slot(id);
        let compiled = self.find(&call.name, scope);
        let effect = compiled.map(|compiled| compiled.tool.definition.effect);
        let refuse = |outcome, text| Verdict::Refuse(ToolResult::new(outcome, text), effect);

        if slot.is_some_and(|slot| slot.began) {
            let result = ToolResult::unknown("The program stopped during this call.");
            return Verdict::Refuse(result, effect);
        }
        if let Some(Decision::Deny(reason)) = slot.and_then(|slot| slot.decision.as_ref()) {
            return refuse(Outcome::Denied, denial(reason));
        }
        let Some(compiled) = compiled else {
            return refuse(Outcome::NotRun, self.unknown_tool(&call.name, scope));
        };
        let admitted = match validate(compiled, call) {
            Ok(admitted) => admitted,
            Err(text) => return refuse(Outcome::NotRun, text),
        };
        let tool = compiled.tool.definition();
        if tool.writes()
            && let Some(failed) = run.round.as_ref().and_then(|round| round.failed_write_before(id))
        {
            return refuse(Outcome::NotRun, skipped_after(failed));
        }
        if tool.writes()
            && let Some(mask) = self.0.secrets.find_mask(&admitted.arguments)
        {
            return refuse(Outcome::NotRun, holds_a_mask(&mask));
        }

        let repeats = repeated_call(compiled, &admitted.arguments, &run.trust);
        let reason = match (slot.and_then(|slot| slot.approved()), repeats) {
            (Some(approved), _) => {
                changes_since(approved, &compiled.tool, Some(&admitted.arguments))
            }
            (None, Some(earlier)) => Some(repeat_of(earlier, run)),
            (None, None) => reason_to_ask(compiled, &run.trust),
        };
        let Some(reason) = reason else { return Verdict::Run(admitted) };
        let mut pending = Pending {
            call: id,
            name: tool.name.clone(),
            arguments: admitted.arguments,
            reason,
            tool: compiled.tool.identity(),
            repeats: repeats.cloned(),
        };
        // A question that is still open stays as it was put, since it may say what has changed.
        if let Some(open) = slot.and_then(|slot| slot.pending())
            && changes_since(open, &compiled.tool, Some(&pending.arguments)).is_none()
        {
            pending.reason.clone_from(&open.reason);
        }
        Verdict::Ask(pending, tool.effect)
    }

    fn unknown_tool(&self, name: &str, scope: &Scope) -> String {
        let offer = self.offer(scope);
        let names = || offer.definitions().iter().map(|tool| tool.name.as_str());
        let existing = self.0.catalog.tools.iter().filter(|tool| tool.exists_in(scope));
        let near = near_names(name, existing.map(|tool| tool.definition.name.as_str()));
        let advice = match offer.definitions().len() {
            0 => "No tools are available, so answer without one.".into(),
            _ if !near.is_empty() => format!("Did you mean {}?", quoted(near)),
            1..=MAX_LISTED_TOOLS => format!("The tools are {}.", quoted(names())),
            _ => "Use one of the tools that you were given.".into(),
        };
        format!("There is no tool named {}. {advice}", quoted([name]))
    }
}

fn validate<'a>(compiled: &'a Compiled, call: &ToolCall) -> Result<Admitted<'a>, String> {
    let invalid = |problems: &dyn std::fmt::Display| {
        let name = &call.name;
        format!(
            "Invalid arguments for `{name}`, so it did not run:\n{problems}\nCorrect them and call it again."
        )
    };
    if let Some(reason) = &call.malformed {
        return Err(invalid(&format_args!("- {reason}")));
    }
    let mut arguments = call.arguments.clone();
    let repairs = match compiled.tool.definition.literal {
        true => compiled.parameters.accept_literally(&mut arguments),
        false => compiled.parameters.accept(&mut arguments),
    };
    let repairs = repairs.map_err(|problems| invalid(&problems))?;
    Ok(Admitted { compiled, arguments, repairs })
}

/// The call with an unknown outcome that these arguments would repeat.
fn repeated_call<'a>(
    compiled: &'a Compiled,
    arguments: &Value,
    trust: &'a Trust,
) -> Option<&'a CallRef> {
    let is_same = |earlier: &ToolCall| {
        validate(compiled, earlier).is_ok_and(|earlier| equal(&earlier.arguments, arguments))
    };
    let mut doubts = trust.doubts.about(&compiled.tool.definition.name);
    doubts.find(|doubt| is_same(&doubt.call)).map(|doubt| &doubt.place)
}

fn repeat_of(earlier: &CallRef, run: &Run) -> String {
    if earlier.run == run.id {
        format!("it repeats call {}, which has an unknown outcome", earlier.call)
    } else {
        format!("it repeats a call of run {}, which has an unknown outcome", earlier.run)
    }
}

fn reason_to_ask(compiled: &Compiled, trust: &Trust) -> Option<String> {
    let tool = compiled.tool.definition();
    if !tool.has_consequences() {
        return None;
    }
    if let Some(doubt) = trust.doubts.about(&tool.name).find(|doubt| doubt.holds_whole_tool) {
        return Some(format!("call {} of this tool has an unknown outcome", doubt.place.call));
    }
    if compiled.allowed {
        return None;
    }
    if let Some(standing) = trust.standing_approval(&tool.name) {
        return changes_since(standing, &compiled.tool, None);
    }
    let seen = trust
        .untrusted_source()
        .map(|source| format!("the model had seen untrusted text: {source}"));
    match (tool.effect, seen) {
        (Effect::Destructive, None) => Some("the tool is destructive".into()),
        (Effect::Destructive, Some(seen)) => Some(format!("the tool is destructive, and {seen}")),
        (Effect::Write, seen) => seen.map(|seen| format!("the tool writes, and {seen}")),
        (Effect::Read, seen) => seen.map(|seen| format!("the tool can send data out, and {seen}")),
    }
}

/// Says what is no longer as a person approved it, if anything is.
fn changes_since(approved: &Pending, tool: &Tool, arguments: Option<&Value>) -> Option<String> {
    let identity = tool.identity();
    let parts = identity.as_object().into_iter().flatten();
    let parts = parts.map(|(part, now)| (part.as_str(), &approved.tool[part], now));
    let changes: Vec<_> = parts
        .chain(arguments.map(|now| ("arguments", &approved.arguments, now)))
        .filter(|(_, then, now)| then != now)
        .map(|(part, then, now)| match (preview(then), preview(now)) {
            (then, now) if then == now => part.to_owned(),
            (then, now) => format!("{part} (from {then} to {now})"),
        })
        .collect();
    (!changes.is_empty()).then(|| format!("changed since it was approved: {}", changes.join(", ")))
}

fn denial(reason: &str) -> String {
    match reason.trim() {
        "" => {
            "The user denied this call, so it did not run. Do not try it again unless asked.".into()
        }
        reason => format!("The user denied this call, so it did not run. Their reason: {reason}"),
    }
}

fn skipped_after(failed: &ToolCall) -> String {
    format!(
        "Not run, because an earlier call in this reply ({}) did not succeed. Make this call \
         again if it still makes sense.",
        quoted([&failed.name])
    )
}

fn holds_a_mask(mask: &str) -> String {
    format!(
        "Not run: the arguments hold {mask}, which only stands for a secret, and would be written \
         in its place. Leave that part as it is, and change only the text around it."
    )
}
