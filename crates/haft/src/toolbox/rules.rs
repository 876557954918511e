//! Checks a toolbox's rules, and finds those that match a call.

use std::{collections::HashSet, sync::Arc};

use globset::{Glob, GlobMatcher};
use serde_json::Value;

use super::condition::{Condition, Reading};
use crate::{
    BuildError, CallId, Definition, Effect, Rule, RuleAction, Run, Tool,
    run::Known,
    schema,
    text::{
        links::{is_address, links},
        near_names,
        phrases::comparable,
        quoted,
    },
};

/// A question names at most this many rules that did not allow its call.
const MAX_EXPLAINED: usize = 3;

pub(super) struct Rules {
    all: Vec<Arc<CompiledRule>>,
    /// Those of every `from`.
    sources: Arc<[Arc<str>]>,
}

pub(super) struct CompiledRule {
    pub label: Arc<str>,
    written: Rule,
    tools: GlobMatcher,
    conditions: Vec<Condition>,
}

impl Rules {
    pub fn new(rules: Vec<Rule>) -> Result<Self, BuildError> {
        let mut all: Vec<Arc<CompiledRule>> = Vec::new();
        let mut sources: Vec<Arc<str>> = Vec::new();
        for (index, rule) in rules.into_iter().enumerate() {
            let label = rule.label(index + 1);
            let refuse = |reason| BuildError::Rule { index, label: label.clone(), reason };
            if all.iter().any(|earlier| *earlier.label == label) {
                return Err(refuse("another rule has this name".into()));
            }
            sources.extend(rule.sources().map(|(_, source)| source.into()));
            all.push(CompiledRule::new(rule, &label).map_err(refuse)?.into());
        }
        sources.sort_unstable();
        sources.dedup();
        Ok(Self { all, sources: sources.into() })
    }

    /// Refuses a rule that names a tool or an argument which is not among these.
    pub fn check_names(&self, tools: &[&Definition]) -> Result<(), BuildError> {
        for (index, rule) in self.all.iter().enumerate() {
            let refuse = |reason| BuildError::Rule { index, label: rule.label.to_string(), reason };
            rule.check_names(tools).map_err(refuse)?;
        }
        Ok(())
    }

    pub fn for_tool(&self, tool: &Tool) -> Vec<Arc<CompiledRule>> {
        let applies = |rule: &&Arc<CompiledRule>| {
            // A tool that came later may lack the argument, which would satisfy a `from`.
            let is_void = || {
                rule.written.action == RuleAction::Allow
                    && rule.missing_argument(&tool.definition).is_some()
            };
            !tool.auxiliary && rule.tools.is_match(&tool.definition.name) && !is_void()
        };
        self.all.iter().filter(applies).cloned().collect()
    }

    pub fn consult<T>(&self, run: &Run, consult: impl FnOnce(&mut Known) -> T) -> T {
        run.consult_evidence(&self.sources, consult)
    }

    /// Reads a run's new records now, so that judging a call need not.
    pub fn learn_from(&self, run: &Run) {
        if !self.all.is_empty() {
            self.consult(run, |_| {});
        }
    }
}

impl CompiledRule {
    fn new(written: Rule, label: &str) -> Result<Self, String> {
        let allows = written.action == RuleAction::Allow;
        match written.times {
            Some(_) if !allows => return Err("only an `allow` rule has `times`".into()),
            Some(0) => return Err("`times` must be at least 1".into()),
            _ => {}
        }
        let reading = if allows { Reading::Strict } else { Reading::Loose };
        let mut conditions = Vec::new();
        for (argument, condition) in &written.conditions {
            let condition = Condition::new(argument, condition, reading);
            conditions.push(condition.map_err(|why| format!("for `{argument}`: {why}"))?);
        }
        // A schema is quicker to check than a source.
        conditions.sort_by_key(|condition| condition.sources.is_some());
        let tools = Glob::new(&written.tools).map_err(|error| error.to_string())?.compile_matcher();
        Ok(Self { label: label.into(), written, tools, conditions })
    }

    fn check_names(&self, tools: &[&Definition]) -> Result<(), String> {
        let no_such_tool = |name: &str| {
            let near = near_names(name, tools.iter().map(|tool| tool.name.as_str()));
            let advice = near.first().map(|near| format!("; did you mean `{near}`?"));
            format!("there is no tool `{name}`{}", advice.unwrap_or_default())
        };
        let matched: Vec<_> = tools.iter().filter(|tool| self.tools.is_match(&tool.name)).collect();
        for tool in &matched {
            if let Some(argument) = self.missing_argument(tool) {
                let known = quoted(schema::fields(&tool.parameters).map(|(name, _)| name));
                let known = if known.is_empty() { "none".into() } else { known };
                return Err(format!(
                    "`{}` has no argument `{argument}`; it has {known}",
                    tool.name
                ));
            }
        }
        if self.written.is_optional {
            return Ok(());
        }
        if matched.is_empty() {
            return Err(no_such_tool(&self.written.tools));
        }
        for (argument, source) in self.written.sources() {
            let is_of = |tool: &&Definition| Rule::field_of(source, &tool.name).is_some();
            if source != Rule::PROMPT && !tools.iter().any(is_of) {
                let missing = no_such_tool(source.split('.').next().unwrap_or(source));
                return Err(format!(
                    "for `{argument}`: `{source}` is not `prompt`, `TOOL` or `TOOL.field`{}",
                    if source.matches('.').count() > 1 {
                        String::new()
                    } else {
                        format!(": {missing}")
                    }
                ));
            }
        }
        Ok(())
    }

    fn missing_argument(&self, tool: &Definition) -> Option<&str> {
        let fields = || schema::fields(&tool.parameters).map(|(name, _)| name);
        let is_open = tool.parameters.get("additionalProperties").is_some_and(|it| it != false);
        if is_open && fields().next().is_none() {
            return None;
        }
        self.arguments().find(|argument| fields().all(|field| field != *argument))
    }

    fn holds(&self, arguments: &Value, known: &Known) -> bool {
        self.conditions.iter().all(|condition| condition.holds(arguments, known))
    }

    pub fn limit(&self, effect: Effect) -> Option<usize> {
        let default = (effect == Effect::Destructive).then_some(1);
        self.written.times.or(default).map(|times| times as usize)
    }

    /// The arguments that it has conditions for.
    pub fn arguments(&self) -> impl Iterator<Item = &str> {
        self.conditions.iter().map(|condition| condition.argument.as_str())
    }

    /// Under a `from`, the first link in another argument that did not come from the prompt. An
    /// email address may also come from the rule's sources, or fit a condition of its own.
    fn find_foreign_link<'a>(
        &self,
        arguments: &'a Value,
        known: &Known,
    ) -> Option<(&'a str, &'a str)> {
        if self.conditions.iter().all(|condition| condition.sources.is_none()) {
            return None;
        }
        let sources = || self.conditions.iter().flat_map(|it| it.sources.iter().flatten());
        arguments.as_object()?.iter().find_map(|(name, value)| {
            let own = self.conditions.iter().find(|condition| condition.argument == *name);
            if own.is_some_and(|condition| condition.sources.is_some()) {
                return None;
            }
            let link = find_link(value, &|link| {
                let is_address = is_address(link);
                let link = comparable(link);
                let is_vouched = || own.is_some() || sources().any(|it| known.has(it, &link));
                !(known.has(Rule::PROMPT, &link) || is_address && is_vouched())
            })?;
            Some((name.as_str(), link))
        })
    }
}

/// The first link in any of a value's texts or keys that `is_wanted`.
pub(super) fn find_link<'a>(
    value: &'a Value,
    is_wanted: &impl Fn(&str) -> bool,
) -> Option<&'a str> {
    let mut seen = HashSet::new();
    let mut left = vec![value];
    let mut texts = Vec::new();
    while let Some(value) = left.pop() {
        match value {
            Value::String(text) => texts.push(text),
            Value::Array(items) => left.extend(items.iter().rev()),
            Value::Object(fields) => {
                texts.extend(fields.keys());
                left.extend(fields.values().rev());
            }
            _ => {}
        }
    }
    let mut all = texts.into_iter().flat_map(|text| links(text));
    all.find(|link| seen.insert(*link) && is_wanted(link))
}

/// One valid call, before the rules of its tool.
pub(super) struct Judge<'a> {
    pub rules: &'a [Arc<CompiledRule>],
    pub effect: Effect,
    pub run: &'a Arc<str>,
    pub call: CallId,
    pub arguments: &'a Value,
    /// The same with paths as the tool resolves them.
    pub resolved: &'a Value,
}

impl<'a> Judge<'a> {
    fn with_action(&self, action: RuleAction) -> impl Iterator<Item = &'a Arc<CompiledRule>> {
        self.rules.iter().filter(move |rule| rule.written.action == action)
    }

    /// The `ask` or `deny` rules that match.
    pub fn matching(
        &self,
        action: RuleAction,
        known: &Known,
    ) -> impl Iterator<Item = &'a Arc<CompiledRule>> {
        let differs = !std::ptr::eq(self.resolved, self.arguments);
        self.with_action(action).filter(move |rule| {
            rule.holds(self.resolved, known) || differs && rule.holds(self.arguments, known)
        })
    }

    /// The first `allow` rule that matches, and has a call left in this turn.
    pub fn allowing(&self, known: &Known) -> Option<&'a Arc<CompiledRule>> {
        self.with_action(RuleAction::Allow).find(|rule| {
            rule.holds(self.resolved, known)
                && has_room(rule, self.effect, self.run, self.call, known)
                && rule.find_foreign_link(self.arguments, known).is_none()
        })
    }

    /// Why each `allow` rule does not match, the nearest first.
    pub fn explain_misses(&self, known: &Known) -> Vec<String> {
        let failures = |rule: &'a CompiledRule| {
            rule.conditions.iter().filter(|condition| !condition.holds(self.resolved, known))
        };
        let mut rules: Vec<_> = self.with_action(RuleAction::Allow).collect();
        rules.sort_by_cached_key(|rule| failures(rule).count());
        let explain = |rule: &'a Arc<CompiledRule>| {
            let why = if let Some(condition) = failures(rule).next() {
                condition.explain(self.resolved, known)
            } else if let Some((name, link)) = rule.find_foreign_link(self.arguments, known) {
                format!("{} holds {}, which is not in your prompt", quoted([name]), quoted([link]))
            } else {
                match rule.limit(self.effect).unwrap_or_default() {
                    1 => "its one call in this turn is used".into(),
                    limit => format!("its {limit} calls in this turn are used"),
                }
            };
            format!("{} does not allow it: {why}", rule.label)
        };
        rules.into_iter().take(MAX_EXPLAINED).map(explain).collect()
    }
}

/// Whether the rule may allow this call without going over its `times`.
pub(super) fn has_room(
    rule: &CompiledRule,
    effect: Effect,
    run: &Arc<str>,
    call: CallId,
    known: &Known,
) -> bool {
    rule.limit(effect).is_none_or(|limit| known.other_uses(&rule.label, run, call) < limit)
}
