use super::*;

pub const RULE: Rule = Rule {
    name: "thin-description",
    severity: Severity::Warning,
    what: "The description is missing, or says hardly more than the name.",
    why: "The description is all that a model knows about what the tool does.",
    fix: "Say what it does, when to use it, when to use another tool, and what comes back.",
    example: Some(r#"{"name": "get_order", "description": "Gets an order."}"#),
    check,
};

fn check(subject: &Subject, report: &mut Report) {
    let name = subject.tool.name.to_lowercase();
    let said = &subject.catalog.gists[subject.index].1.subject;
    let news =
        said.iter().filter(|stem| !subject.name.subject.contains(*stem) && !name.contains(*stem));
    if subject.prose.is_empty() {
        report.in_description("the tool has no description");
    } else if news.count() <= 1 && subject.prose.split_whitespace().count() <= 8 {
        report.in_description("the description says hardly more than the name");
    }
}
