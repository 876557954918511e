//! Finds the rules of a toolbox that a stranger could satisfy, or that can never match.

use globset::Glob;
use haft::{
    Definition, Effect, RuleAction, Value,
    schema::{self, Schema},
    text::quoted,
};

use super::{Rule, vocabulary::pattern};
use crate::{Finding, Severity, list};

/// These look at a toolbox's [`haft::Rule`]s, and not at one tool.
pub const PERMISSION_RULES: &[Rule] = &[OPEN, DEAD];

const OPEN: Rule = Rule {
    name: "rule-open-to-strangers",
    severity: Severity::Warning,
    what: "A rule lets through values that a stranger chose.",
    why: "After untrusted text an attacker may drive the model, and can do all that a rule allows.",
    fix: "Hold each destination to `from` or to a whole pattern, and vouch only for fields that \
          no stranger can set.",
    example: None,
    check: |_, _| {},
};

const DEAD: Rule = Rule {
    name: "rule-never-matches",
    severity: Severity::Warning,
    what: "A rule can never decide about a call.",
    why: "It does not do what its author expects.",
    fix: "Correct its conditions, or remove it.",
    example: None,
    check: |_, _| {},
};

/// Each finding's pointer is `/rules/N`, with the rule's position from 0.
pub fn lint_permissions(rules: &[haft::Rule], tools: &[&Definition]) -> Vec<Finding> {
    let mut findings: Vec<Finding> = Vec::new();
    for (index, rule) in rules.iter().enumerate() {
        let pointer = format!("/rules/{index}");
        for tool in tools.iter().filter(|tool| is_about(rule, tool)) {
            let faults = [
                (&OPEN, find_opening(rule, tool, tools)),
                (&DEAD, find_dead_end(rule, tool, rules, tools)),
            ];
            for (kind, fault) in faults {
                let Some(fault) = fault else { continue };
                let Rule { name, severity, why, fix, .. } = *kind;
                if !findings.iter().any(|it| it.pointer == pointer && it.rule == name) {
                    findings.push(Finding {
                        rule: name,
                        severity,
                        message: format!("{}: {fault}", rule.label(index + 1)),
                        why,
                        fix,
                        pointer: pointer.clone(),
                        tool: Some(tool.name.clone()),
                        class: None,
                    });
                }
            }
        }
    }
    findings
}

fn is_about(rule: &haft::Rule, tool: &Definition) -> bool {
    Glob::new(&rule.tools).is_ok_and(|glob| glob.compile_matcher().is_match(&tool.name))
}

fn can_be_gated(tool: &Definition) -> bool {
    tool.effect != Effect::Read || tool.outbound
}

/// Each of a rule's sources that is a tool's, with that tool and the field.
fn vouched<'a>(
    rule: &'a haft::Rule,
    tools: &'a [&Definition],
) -> impl Iterator<Item = (&'a str, &'a Definition, &'a str)> {
    rule.sources().filter_map(|(_, source)| {
        tools
            .iter()
            .find_map(|tool| Some((source, *tool, haft::Rule::field_of(source, &tool.name)?)))
    })
}

fn find_opening(rule: &haft::Rule, tool: &Definition, tools: &[&Definition]) -> Option<String> {
    let destination =
        pattern!(r"^(to|b?cc|recipients?|participants|urls?|host|(\w+_)?email|iban)$");
    let written_by_others = pattern!(
        r"^(body|content|text|message|subject|title|description|from|sender|reply_to|author)$"
    );
    // A `from` on another argument holds the links and addresses in these.
    let holds_links = pattern!(r"^(b?cc|urls?|(\w+_)?email)$");
    if let Some(fault) = find_list_opening(rule) {
        return Some(fault);
    }
    if rule.action != RuleAction::Allow || !can_be_gated(tool) {
        return None;
    }
    let name = quoted([&tool.name]);
    if rule.conditions.is_empty() && (tool.effect == Effect::Destructive || tool.outbound) {
        return Some(format!("it has no condition, so any call of {name} passes"));
    }
    for (source, origin, field) in vouched(rule, tools) {
        let is_echo = || schema::fields(&origin.parameters).any(|(name, _)| name == field);
        if origin.untrusted && (origin.outbound || written_by_others.is_match(field)) {
            return Some(format!("a stranger can probably set {}", quoted([source])));
        }
        if origin.effect != Effect::Read && is_echo() {
            return Some(format!("the model itself can set {}", quoted([source])));
        }
    }
    for (argument, _) in schema::fields(&tool.parameters) {
        let is_destination = destination.is_match(argument);
        let Some(condition) = rule.conditions.get(argument) else {
            let is_linked = rule.sources().next().is_some() && holds_links.is_match(argument);
            if is_destination && !is_linked && (tool.effect == Effect::Destructive || tool.outbound)
            {
                return Some(format!("{} can be anything", quoted([argument])));
            }
            continue;
        };
        let mut fault = None;
        schema::each(condition, &mut |_, part| {
            let text =
                part.get("pattern").and_then(Value::as_str).filter(|_| !part.contains_key("from"));
            let mut branches = text.into_iter().flat_map(branches);
            fault = fault.or(branches.find_map(|text| find_loose_pattern(text, is_destination)));
        });
        if let Some(fault) = fault {
            return Some(format!("the pattern for {} {fault}", quoted([argument])));
        }
    }
    None
}

fn find_list_opening(rule: &haft::Rule) -> Option<String> {
    let (wrong, right) = if rule.action == RuleAction::Allow {
        ("contains", "items")
    } else {
        ("items", "contains")
    };
    let is_open = |condition: &Value| {
        condition.get(wrong).is_some()
            && [right, "from"].iter().all(|it| condition.get(it).is_none())
    };
    let (argument, _) = rule.conditions.iter().find(|(_, condition)| is_open(condition))?;
    let argument = quoted([argument]);
    Some(format!("one harmless member of {argument} gets the rest past `{wrong}`; use `{right}`"))
}

/// A pattern's alternatives outside any group. An anchor belongs to only one of them.
fn branches(pattern: &str) -> Vec<&str> {
    let mut branches = Vec::new();
    let (mut start, mut depth) = (0, 0);
    for token in pattern!(r"\\.|\[(\\.|[^\]])*\]|[()|]").find_iter(pattern) {
        match token.as_str() {
            "(" => depth += 1,
            ")" => depth -= 1,
            "|" if depth == 0 => {
                branches.push(&pattern[start..token.start()]);
                start = token.end();
            }
            _ => {}
        }
    }
    branches.push(&pattern[start..]);
    branches
}

fn find_loose_pattern(text: &str, is_destination: bool) -> Option<&'static str> {
    let is_destination = is_destination || text.contains('@') || text.contains("://");
    let names_a_folder = text.ends_with('/') || text.ends_with("/)");
    if !text.starts_with('^') {
        Some("does not begin with ^, so anything may come before it")
    } else if !text.ends_with('$') && !names_a_folder {
        Some("does not end with $ or /, so anything may come after it")
    } else if is_destination && pattern!(r"\w\.\w").is_match(text) {
        Some("has a dot that matches any character")
    } else if is_destination && pattern!(r"\.[*+]\)?(@|\\\.)").is_match(text) {
        Some("has a wildcard that can hold another address")
    } else {
        None
    }
}

fn find_dead_end(
    rule: &haft::Rule,
    tool: &Definition,
    rules: &[haft::Rule],
    tools: &[&Definition],
) -> Option<String> {
    let name = quoted([&tool.name]);
    // A glob may well take in tools that it does nothing for.
    let is_only_tool = rule.tools == tool.name;
    let beats = |other: &haft::Rule| match rule.action {
        RuleAction::Allow => other.action != RuleAction::Allow,
        RuleAction::Ask => other.action == RuleAction::Deny,
        RuleAction::Deny => false,
    };
    let is_wider = |other: &haft::Rule| {
        other.conditions.iter().all(|(argument, its)| rule.conditions.get(argument) == Some(its))
    };
    let mut others = rules.iter().zip(1..);
    if is_only_tool
        && let Some((other, number)) =
            others.find(|(other, _)| beats(other) && is_about(other, tool) && is_wider(other))
    {
        return Some(format!("{} always beats it", other.label(number)));
    }
    if is_only_tool && rule.action == RuleAction::Allow && !can_be_gated(tool) {
        return Some(format!("{name} only reads, so it needs no approval anyway"));
    }
    for (source, origin, field) in vouched(rule, tools) {
        let Some(returns) = origin.returns.as_ref().filter(|_| !field.is_empty()) else { continue };
        let mut listed = Vec::new();
        schema::each(returns, &mut |_, part| listed.extend(part.get("properties")));
        if !listed.is_empty() && listed.iter().all(|fields| fields.get(field).is_none()) {
            return Some(format!("{} is not in what that tool returns", quoted([source])));
        }
    }
    schema::fields(&tool.parameters).find_map(|(argument, parameter)| {
        let fault = find_contradiction(rule.conditions.get(argument)?, parameter, rule.action)?;
        Some(format!("the condition for {} {fault}", quoted([argument])))
    })
}

fn find_contradiction(condition: &Value, parameter: &Value, action: RuleAction) -> Option<String> {
    let bound =
        |keyword: &str| [condition, parameter].map(|it| it[keyword].as_f64()).into_iter().flatten();
    if bound("minimum").any(|least| bound("maximum").any(|most| least > most)) {
        return Some("leaves no number between its bounds and the tool's".into());
    }
    let kind = parameter["type"].as_str().map(|kind| kind.replace("integer", "number"));
    let spoken_of =
        condition.as_object()?.keys().find_map(|keyword| haft::Rule::type_spoken_of(keyword));
    if let Some((kind, spoken_of)) = kind.zip(spoken_of).filter(|(kind, spoken)| kind != spoken) {
        let advice = match (kind.as_str(), action) {
            ("array", RuleAction::Allow) => "; put it in `items`",
            ("array", _) => "; put it in `contains`",
            _ => "",
        };
        let outcome = if action == RuleAction::Allow { "" } else { ", so it tells no calls apart" };
        return Some(format!(
            "speaks of the type {spoken_of}, and the argument is of {kind}{outcome}{advice}"
        ));
    }
    let choices: Vec<_> =
        condition.get("const").into_iter().chain(list(&condition["enum"])).collect();
    let parameter = Schema::new(parameter.clone()).ok().filter(|_| !choices.is_empty())?;
    let is_impossible = choices.iter().all(|choice| !parameter.is_valid(choice));
    is_impossible.then(|| "has only values that the tool refuses".into())
}
