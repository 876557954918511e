use super::*;

pub const RULE: Rule = Rule {
    name: "unobtainable-id",
    severity: Severity::Warning,
    what: "Every tool declares its output, one requires an id, and no other returns such an id.",
    why: "Unless the user knows the id, the model has to make one up.",
    fix: "Return the id from a tool that lists or searches, or say in the parameter's \
        description where it comes from.",
    example: Some(
        r#"[{"name": "list_orders", "outputSchema": {}}, {"name": "refund", "outputSchema": {}, "inputSchema": {"properties": {"order_id": {}}, "required": ["order_id"]}}]"#,
    ),
    check,
};

fn check(subject: &Subject, report: &mut Report) {
    let Some(given) = &subject.catalog.ids_given else { return };
    let required = list(&subject.tool.parameters["required"]);
    let has_source = pattern!(
        r"\b(from the (user|customer)|(user|customer) (gives|provides|supplies)|ask the|printed on|you choose)"
    );
    for field in subject
        .fields
        .iter()
        .filter(|field| field.is_top_level && required.iter().any(|name| name == field.name))
    {
        let Some(thing) = identified_by(field.name) else { continue };
        let is_given = |thing: &String| {
            given.get(thing).is_some_and(|tools| tools.iter().any(|tool| *tool != subject.index))
        };
        if !thing.as_ref().map_or_else(|| subject.name.subject.iter().any(is_given), is_given)
            && !has_source.is_match(field.description())
        {
            report.in_parameters(
                &field.pointer,
                format!("no other tool returns the {} that this one needs", quoted([field.name])),
            );
        }
    }
}
