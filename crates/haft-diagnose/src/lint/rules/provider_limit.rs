use super::*;

pub const RULE: Rule = Rule {
    name: "provider-limit",
    severity: Severity::Error,
    what: "With `--provider`: the definition breaks one of that provider's limits. Haft itself \
        rewrites such a definition before it sends it.",
    why: "The provider refuses the whole request.",
    fix: "Change what the message names.",
    example: Some(r#"{"name": "orders.get"}"#),
    check,
};

fn check(subject: &Subject, report: &mut Report) {
    let Some(api) = subject.catalog.provider else { return };
    let rules = api.rules();
    let tool = subject.tool;
    if !rules.accepts_name(&tool.name) {
        let length = rules.max_name_length;
        let punctuation = rules.name_punctuation;
        let start = if rules.name_starts_with_letter { ", starting with a letter" } else { "" };
        report.at(
            "/name",
            format!(
                "{api} takes names of up to {length} letters, digits and `{punctuation}`{start}"
            ),
        );
    }
    if subject.catalog.tools.get(rules.max_tools).is_some_and(|it| std::ptr::eq(it, tool)) {
        report.at("/name", format!("{api} takes {} tools, and this is one more", rules.max_tools));
    }
    for keyword in
        rules.refused_at_root.iter().filter(|keyword| tool.parameters.get(keyword).is_some())
    {
        report.in_parameters(
            &format!("/{keyword}"),
            format!("{api} refuses `{keyword}` at the root"),
        );
    }
    for field in subject
        .fields
        .iter()
        .filter(|field| field.is_top_level && !rules.accepts_argument_name(field.name))
    {
        report.in_parameters(
            &field.pointer,
            format!("{api} refuses {} as an argument's name", quoted([field.name])),
        );
    }
    let strict = rules.strict.as_ref().filter(|_| tool.strict);
    for (pointer, schema) in &subject.schemas {
        let is = |kind: &str| {
            schema
                .get("type")
                .is_some_and(|own| own == kind || list(own).iter().any(|one| one == kind))
        };
        let count = |keyword| {
            schema.get(keyword).map_or(0, |held: &Value| {
                held.as_object().map_or(list(held).len(), |map| map.len())
            })
        };
        let refusals = [
            (
                rules.arrays_need_items && is("array") && !schema.contains_key("items"),
                "an array without `items`",
            ),
            (
                rules.root_needs_properties
                    && pointer.is_empty()
                    && !schema.contains_key("properties"),
                "an object without `properties` at the root",
            ),
            (
                schema.get("items").is_some_and(Value::is_array),
                "a list under `items`; use `prefixItems`",
            ),
            (
                schema.get("pattern").is_some_and(|pattern| nests_brackets(text(pattern))),
                "a pattern with a bare `[` inside a class; write `\\[`",
            ),
            (
                rules.ref_stands_alone && schema.contains_key("$ref") && schema.len() > 1,
                "other keywords beside `$ref`",
            ),
            (
                strict.is_some()
                    && is("object")
                    && schema.get("additionalProperties").is_none_or(|others| others != false),
                "a strict object without `\"additionalProperties\": false`",
            ),
            (
                strict.is_some_and(|strict| strict.max_optional == 0)
                    && count("required") < count("properties"),
                "optional properties in strict mode",
            ),
            (strict.is_some() && schema.contains_key("oneOf"), "`oneOf` in strict mode"),
        ];
        for (_, refused) in refusals.iter().filter(|(found, _)| *found) {
            report.in_parameters(pointer, format!("{api} refuses {refused}"));
        }
    }
}

/// JavaScript takes it for the character, and providers' engines for the start of another class.
fn nests_brackets(pattern: &str) -> bool {
    let mut in_class = false;
    let mut characters = pattern.chars();
    while let Some(c) = characters.next() {
        match c {
            '\\' => _ = characters.next(),
            '[' if in_class => return true,
            '[' | ']' => in_class = c == '[',
            _ => {}
        }
    }
    false
}
