//! Reads `[[rules]]`.

use haft::{Rule, RuleAction};
use toml::Spanned;

use crate::{
    environment::shown_json,
    fault::{At, Fault, Span},
    format,
};

/// Each rule, with the place that declares it.
pub fn read_rules(tables: Vec<Spanned<format::Rule>>) -> Result<Vec<(Rule, Span)>, Fault> {
    tables.iter().map(read_rule).collect()
}

fn read_rule(table: &Spanned<format::Rule>) -> Result<(Rule, Span), Fault> {
    let format::Rule { allow, ask, deny, when, times, name } = table.get_ref();
    let (action, tools) = match (allow, ask, deny) {
        (Some(tools), None, None) => (RuleAction::Allow, tools),
        (None, Some(tools), None) => (RuleAction::Ask, tools),
        (None, None, Some(tools)) => (RuleAction::Deny, tools),
        _ => return Err("a rule needs `allow`, `ask` or `deny`, and only one").at(table),
    };
    let mut rule = Rule::new(action, tools.get_ref());
    rule.conditions = when.as_ref().map(shown_json).transpose()?.unwrap_or_default();
    rule.times = *times;
    rule.name.clone_from(name);
    Ok((rule, tools.span()))
}

/// Whether a rule may be about the tools of one of these servers.
pub fn names_a_server(rule: &Rule, servers: &[String]) -> bool {
    let mut names = rule.sources().map(|(_, source)| source).chain([rule.tools.as_str()]);
    names.any(|name| {
        name.starts_with('*') && !servers.is_empty()
            || servers.iter().any(|server| name.starts_with(&format!("{server}_")))
    })
}
