use haft::provider::Api;

use super::*;

pub const RULE: Rule = Rule {
    name: "bad-name",
    severity: Severity::Error,
    what: "The name is missing, or no provider takes it.",
    why: "Providers refuse the whole request.",
    fix: "Use up to 64 ASCII letters, digits, `_` and `-`, which every provider takes.",
    example: Some(r#"{"name": "get order"}"#),
    check,
};

fn check(subject: &Subject, report: &mut Report) {
    let name = &subject.tool.name;
    if name.is_empty() {
        report.at("/name", "the tool has no name");
    } else if !Api::ALL.iter().any(|api| api.rules().accepts_name(name)) {
        report.at("/name", format!("no provider takes the name {}", quoted([name])));
    }
}
