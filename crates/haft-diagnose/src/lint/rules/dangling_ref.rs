use haft::schema;

use super::*;

pub const RULE: Rule = Rule {
    name: "dangling-ref",
    severity: Severity::Error,
    what: "A `$ref` points at nothing in the schema.",
    why: "Providers fetch no other document, so the field has no schema, and most refuse it.",
    fix: "Put the definition under `$defs` in the same schema, or write it in place.",
    example: Some(
        r##"{"name": "get_order", "parameters": {"type": "object", "properties": {"to": {"$ref": "#/$defs/Address"}}}}"##,
    ),
    check,
};

fn check(subject: &Subject, report: &mut Report) {
    let declares = |keyword: &str, name: &str| {
        subject.schemas.iter().any(|(_, schema)| schema.get(keyword).is_some_and(|own| own == name))
    };
    for (pointer, schema) in &subject.schemas {
        let Some(reference @ Value::String(target)) = schema.get("$ref") else { continue };
        let (document, anchor) = target.split_once('#').unwrap_or((target, ""));
        let found = schema::resolve(&subject.tool.parameters, reference).is_some()
            || if document.is_empty() {
                declares("$anchor", anchor) || declares("$id", target)
            } else {
                declares("$id", document)
            };
        if !found {
            report.in_parameters(
                &format!("{pointer}/$ref"),
                format!("{} points at nothing", quoted([target])),
            );
        }
    }
}
