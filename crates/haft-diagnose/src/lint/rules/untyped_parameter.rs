use super::*;

pub const RULE: Rule = Rule {
    name: "untyped-parameter",
    severity: Severity::Warning,
    what: "A parameter has no type.",
    why: "A model guesses between a string, a number and an object, and nothing checks its \
        guess.",
    fix: "Add a `type`, or an `enum`.",
    example: Some(
        r#"{"name": "get_order", "parameters": {"type": "object", "properties": {"id": {"description": "The order."}}}}"#,
    ),
    check,
};

fn check(subject: &Subject, report: &mut Report) {
    let typed = ["type", "enum", "const", "$ref", "anyOf", "oneOf", "allOf", "$dynamicRef"];
    let constrains_only = |field: &Field| {
        pattern!(r"/(allOf|anyOf|oneOf|if|then|else|not)/").is_match(&field.pointer)
    };
    for field in subject.fields.iter().filter(|field| !field.has(&typed) && !constrains_only(field))
    {
        report.in_parameters(
            &field.pointer,
            format!("the parameter {} has no type", quoted([field.name])),
        );
    }
}
