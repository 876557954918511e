use haft::schema;

use super::*;

pub const RULE: Rule = Rule {
    name: "required-absent",
    severity: Severity::Error,
    what: "`required` names a property that the schema does not have.",
    why: "The model must send a field that it is told nothing about, and a closed object can \
        never be valid.",
    fix: "Add the property, or correct the name in `required`.",
    example: Some(
        r#"{"name": "get_order", "parameters": {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["order_id"]}}"#,
    ),
    check,
};

fn check(subject: &Subject, report: &mut Report) {
    let root = &subject.tool.parameters;
    for (pointer, schema) in &subject.schemas {
        let Some(Value::Array(required)) = schema.get("required") else { continue };
        // A branch may require what the schema around it lists, and a map lists nothing.
        let is_branch =
            pattern!(r"/(allOf|anyOf|oneOf)/\d+$|/(if|then|else|not)$|/dependentSchemas/[^/]*$")
                .is_match(pointer);
        let is_map = schema.contains_key("patternProperties")
            || schema.get("additionalProperties").is_some_and(|others| others != false);
        let Some(here) = root.pointer(pointer).filter(|_| !is_branch && !is_map) else { continue };
        let is_listed = |name: &str| {
            schema::forms(root, here).any(|form| form["properties"].get(name).is_some())
        };
        for (at, name) in
            required.iter().enumerate().filter_map(|(at, name)| Some((at, name.as_str()?)))
        {
            if here["properties"].get(name).is_none() && !is_listed(name) {
                report.in_parameters(
                    &format!("{pointer}/required/{at}"),
                    format!("{} is required, but is not a property", quoted([name])),
                );
            }
        }
    }
}
