//! Decides whether a call may run: offered? valid? approved?

use std::sync::Arc;

use jsonschema::json::cmp::equal;
use serde_json::Value;

use super::{
    Toolbox,
    compile::Compiled,
    policy::{Permit, Policy, Question, changes_since},
    rules::CompiledRule,
};
use crate::{
    AskCause, CallId, CallRef, CheckedCall, Decision, Effect, NotRunCause, Outcome, Pending, Run,
    Scope, Tool, ToolCall, ToolResult,
    run::Trust,
    text::{near_names, quoted},
};

/// Up to this many tools are listed when no name is near.
const MAX_LISTED_TOOLS: usize = 20;

pub(super) enum Admission {
    Run(Admitted),
    Ask(Box<Pending>, Effect),
    /// By the rule of this name.
    Deny(ToolResult, Effect, Arc<str>),
    /// With the tool's effect, if there is such a tool.
    Refuse(ToolResult, Option<Effect>),
}

/// A call that may run. Only the gate makes one.
pub(super) struct Admitted {
    pub compiled: Arc<Compiled>,
    pub arguments: Value,
    pub repairs: Vec<String>,
    pub permit: Option<Permit>,
}

impl Toolbox {
    /// Judges a call of the open round or, for an early start, of the reply that is streaming.
    pub(super) fn admit(&self, id: CallId, call: &ToolCall, run: &Run, scope: &Scope) -> Admission {
        let slot = run.slot(id);
        let compiled = self.find(&call.name, scope);
        let effect = compiled.as_ref().map(|compiled| compiled.tool.definition.effect);
        let refuse = |cause, text| Admission::Refuse(ToolResult::not_run(cause, text), effect);

        if slot.is_some_and(|slot| slot.began) {
            let result = ToolResult::unknown("The program stopped during this call.");
            return Admission::Refuse(result, effect);
        }
        if let Some(Decision::Deny(reason)) = slot.and_then(|slot| slot.decision.as_ref()) {
            return Admission::Refuse(ToolResult::new(Outcome::Denied, denial(reason)), effect);
        }
        let Some(compiled) = compiled else {
            return refuse(NotRunCause::UnknownTool, self.unknown_tool(&call.name, scope));
        };
        let (arguments, repairs) = match validate(&compiled, call) {
            Ok(valid) => valid,
            Err(text) => return refuse(NotRunCause::InvalidArguments, text),
        };
        let tool = compiled.tool.definition();
        if tool.writes() {
            if let Some(failed) = run.failed_write_before(id) {
                return refuse(NotRunCause::EarlierWriteFailed, skipped_after(failed));
            }
            if let Some(mask) = self.0.secrets.find_mask(&arguments) {
                return refuse(NotRunCause::MaskedArguments, holds_a_mask(&mask));
            }
        }

        let checked = CheckedCall { id, tool, arguments: &arguments, scope };
        let policy = Policy::new(self, &compiled, &checked, run);
        if let Some(rule) = policy.denying_rule() {
            let result = ToolResult::new(Outcome::Denied, forbidden_by(&rule, &arguments));
            return Admission::Deny(result, tool.effect, rule.label.clone());
        }
        let repeats = repeated_call(&compiled, &arguments, run.trust());
        let verdict = match (slot.and_then(|slot| slot.approved()), repeats) {
            (Some(approved), _) => {
                changes_since(approved, &compiled.tool, Some(&arguments)).map_or(Ok(None), Err)
            }
            (None, Some(earlier)) => {
                Err(Question::new(AskCause::UnknownOutcome, repeat_of(earlier, run)))
            }
            (None, None) => policy.weigh(),
        };
        let mut pending = match verdict {
            Ok(permit) => {
                drop(policy);
                return Admission::Run(Admitted { compiled, arguments, repairs, permit });
            }
            Err(question) => Pending { repeats: repeats.cloned(), ..policy.put(question) },
        };
        // A question that is still open stays as it was put, since it may say what has changed.
        if let Some(open) = slot.and_then(|slot| slot.pending())
            && changes_since(open, &compiled.tool, Some(&pending.arguments)).is_none()
        {
            pending.cause = open.cause;
            pending.reason.clone_from(&open.reason);
        }
        Admission::Ask(Box::new(pending), tool.effect)
    }

    /// Whether refusing this call may quote a stranger's names or schema.
    pub(super) fn refusal_is_untrusted(&self, call: &ToolCall, scope: &Scope) -> bool {
        let is_foreign = |tool: &Tool| tool.definition.untrusted_definition;
        if let Some(compiled) = self.find(&call.name, scope) {
            return is_foreign(&compiled.tool);
        }
        self.0.tools.inventory().tools().any(|tool| is_foreign(tool) && tool.exists_in(scope))
    }

    fn find(&self, name: &str, scope: &Scope) -> Option<Arc<Compiled>> {
        self.0.tools.inventory().get(name).filter(|it| it.tool.exists_in(scope)).cloned()
    }

    fn unknown_tool(&self, name: &str, scope: &Scope) -> String {
        let offer = self.offer(scope);
        let names = || offer.definitions().iter().map(|tool| tool.name.as_str());
        let inventory = self.0.tools.inventory();
        let existing = inventory.tools().filter(|tool| tool.exists_in(scope));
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

/// The arguments as the tool would get them, and what was repaired in them.
fn validate(compiled: &Compiled, call: &ToolCall) -> Result<(Value, Vec<String>), String> {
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
    let repairs = if compiled.tool.definition.literal {
        compiled.parameters.accept_literally(&mut arguments)
    } else {
        compiled.parameters.accept(&mut arguments)
    };
    let repairs = repairs.map_err(|problems| invalid(&problems))?;
    Ok((arguments, repairs))
}

/// The call with an unknown outcome that these arguments would repeat.
fn repeated_call<'a>(
    compiled: &Compiled,
    arguments: &Value,
    trust: &'a Trust,
) -> Option<&'a CallRef> {
    let is_same = |earlier: &ToolCall| {
        validate(compiled, earlier).is_ok_and(|(earlier, _)| equal(&earlier, arguments))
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

fn forbidden_by(rule: &CompiledRule, arguments: &Value) -> String {
    let label = &rule.label;
    let absent = quoted(rule.arguments().filter(|name| arguments[name].is_null()));
    if !absent.is_empty() {
        return format!(
            "Not run: {label} forbids this call without {absent}. Give a value for it."
        );
    }
    let names = quoted(rule.arguments());
    let about = if names.is_empty() { names } else { format!(", because of its {names}") };
    format!("Not run: {label} forbids this call{about}. Do not try it another way; tell the user.")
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
