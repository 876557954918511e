use haft::schema;

use super::*;

pub const RULE: Rule = Rule {
    name: "root-not-object",
    severity: Severity::Error,
    what: "The schema of the arguments does not have the type `object`.",
    why: "Arguments are passed by name. Anthropic and MCP refuse a schema that does not say so.",
    fix: "Give the root `\"type\": \"object\"`, and put each argument under `properties`.",
    example: Some(r#"{"name": "get_order", "parameters": {"type": "string"}}"#),
    check,
};

fn check(subject: &Subject, report: &mut Report) {
    let Listed { parameters, parameters_key, .. } = subject.tool;
    let must_say_so = parameters_key.starts_with("input");
    if !schema::allows_objects(parameters) {
        report.in_parameters("/type", "the arguments are not described as an object");
    } else if must_say_so && parameters.get("type").is_none() {
        report.in_parameters("", "the schema's root has no `type`");
    }
}
