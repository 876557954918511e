use super::*;

pub const RULE: Rule = Rule {
    name: "many-required",
    severity: Severity::Warning,
    what: "A tool has more than seven required parameters.",
    why: "A model makes up the values that it does not have.",
    fix: "Give defaults, let the tool look values up, or split the tool.",
    example: Some(
        r#"{"name": "ship_order", "parameters": {"required": ["a", "b", "c", "d", "e", "f", "g", "h"]}}"#,
    ),
    check,
};

const MOST: usize = 7;

fn check(subject: &Subject, report: &mut Report) {
    let count = list(&subject.tool.parameters["required"]).len();
    if count > MOST {
        report.in_parameters("/required", format!("{count} parameters are required"));
    }
}
