use haft::{
    json,
    schema::{self, Problem, Schema},
};

use super::*;

pub const RULE: Rule = Rule {
    name: "invalid-schema",
    severity: Severity::Error,
    what: "The schema of the arguments or of the output is not valid JSON Schema.",
    why: "Providers refuse the whole request, so every tool fails with this one.",
    fix: "Correct the keyword. The types are string, number, integer, boolean, array, object and \
        null.",
    example: Some(
        r#"{"name": "get_order", "parameters": {"type": "object", "properties": {"id": {"type": "int"}}}}"#,
    ),
    check,
};

fn check(subject: &Subject, report: &mut Report) {
    let tool = subject.tool;
    for (key, schema) in
        [(tool.parameters_key, Some(&tool.parameters)), (tool.returns_key, tool.returns.as_ref())]
    {
        if let Some(Problem { pointer, message }) = schema.and_then(schema::find_fault) {
            report.at(
                &format!("/{key}{pointer}"),
                format!("this is not valid JSON Schema: {message}"),
            );
        }
    }
    for (pointer, schema) in &subject.schemas {
        if let Some(Value::String(pattern)) = schema.get("pattern")
            && Schema::new(json!({"pattern": pattern})).is_err()
        {
            report.in_parameters(
                &format!("{pointer}/pattern"),
                "this is not a valid regular expression",
            );
        }
    }
}
