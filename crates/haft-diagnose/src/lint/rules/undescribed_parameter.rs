use super::*;

pub const RULE: Rule = Rule {
    name: "undescribed-parameter",
    severity: Severity::Warning,
    what: "A parameter has no description.",
    why: "A model guesses its meaning, unit and format from the name.",
    fix: "Say what it is, and its unit or source, as in \"The order's number, as the customer gave \
          it.\" Give no sample value: a small model copies it into its calls.",
    example: Some(
        r#"{"name": "get_order", "parameters": {"type": "object", "properties": {"q": {"type": "string"}}}}"#,
    ),
    check,
};

fn check(subject: &Subject, report: &mut Report) {
    // The tool's own description may explain it, as a docstring does.
    let explained = |name: &str| {
        [format!("`{name}`"), format!("'{name}'"), format!("{name}:")]
            .iter()
            .any(|mention| subject.prose.contains(mention))
    };
    for field in
        subject.fields.iter().filter(|field| field.is_top_level && field.description().is_empty())
    {
        if !field.has(&["const"]) && !explained(field.name) {
            report.in_parameters(
                &field.pointer,
                format!("the parameter {} has no description", quoted([field.name])),
            );
        }
    }
}
