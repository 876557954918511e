use super::*;

pub const RULE: Rule = Rule {
    name: "duplicate-name",
    severity: Severity::Error,
    what: "Two tools have one name.",
    why: "Providers refuse the request, and a call could not say which tool it means.",
    fix: "Rename one, or remove it.",
    example: Some(r#"[{"name": "get_order"}, {"name": "get_order"}]"#),
    check,
};

fn check(subject: &Subject, report: &mut Report) {
    let name = subject.tool.name.as_str();
    if !name.is_empty() && subject.catalog.first_named[name] != subject.index {
        report.at("/name", format!("an earlier tool is also named {}", quoted([name])));
    }
}
