use haft::schema::Schema;

use super::*;

pub const RULE: Rule = Rule {
    name: "invalid-default",
    severity: Severity::Error,
    what: "A `default` breaks the constraints beside it. `null`, which often means \"none\", is \
        let pass.",
    why: "A model that copies the default makes an invalid call.",
    fix: "Change the default or the constraint.",
    example: Some(
        r#"{"name": "get_order", "parameters": {"type": "object", "properties": {"limit": {"maximum": 10, "default": 50}}}}"#,
    ),
    check,
};

fn check(subject: &Subject, report: &mut Report) {
    let root = &subject.tool.parameters;
    for (pointer, schema) in &subject.schemas {
        let Some(default) = schema.get("default").filter(|default| !default.is_null()) else {
            continue;
        };
        let mut alone = Value::Object((*schema).clone());
        let refers = alone.to_string().contains("$ref");
        for key in
            ["$schema"].into_iter().chain(["$defs", "definitions"].into_iter().filter(|_| refers))
        {
            if let Some(shared) = root.get(key) {
                alone[key] = shared.clone();
            }
        }
        if let Ok(Err(problems)) = Schema::new(alone).map(|schema| schema.check(default))
            && let Some(problem) = problems.0.first()
        {
            report.in_parameters(
                &format!("{pointer}/default"),
                format!("the default is not valid: {}", problem.message),
            );
        }
    }
}
