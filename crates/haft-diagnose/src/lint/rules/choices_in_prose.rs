use super::*;

pub const RULE: Rule = Rule {
    name: "choices-in-prose",
    severity: Severity::Warning,
    what: "A description lists the allowed values, and the schema has no `enum`.",
    why: "Nothing holds the model to the list, so it can send a value that is not in it.",
    fix: "Put the values in `enum`.",
    example: Some(
        r#"{"name": "get_order", "parameters": {"type": "object", "properties": {"unit": {"type": "string", "description": "One of kg or lb."}}}}"#,
    ),
    check,
};

fn check(subject: &Subject, report: &mut Report) {
    let lists = pattern!(
        r#"\b(one of|(allowed|valid|possible|accepted|supported|available|permitted) (\w+ )?(\w+s(:| are| include))|(options|choices|values)( are|:))"#
        r#"|['"`][\w.-]+['"`]( \([^)]*\)| for [\w ]+)?,? or ['"`][\w.-]+['"`]"#
        r"|(^|[:(]|\b(either|be|use|is|accepts|choose( from)?|only)) ?[\w-]+(, [\w-]+)*,? or [\w-]+ ?([.)]|$)"
        r"|\w+ ?\| ?\w+ ?\| ?\w+|[:(] ?[\w-]+(( ?/ ?|, )[\w-]+){2,} ?([.)]|$)"
    );
    let only_examples = pattern!(
        r"\b(e\.g|for (example|instance)|such as|like|etc|examples?|including|separated|iso|yyyy|returned by|for checkbox|if the field|if not)\b|\.\.\."
    );
    for field in subject.fields.iter().filter(|field| {
        field.may_be("string")
            && !field.may_be("object")
            && !field.has(&["enum", "const", "pattern", "format"])
    }) {
        let text = field.description();
        // "(username or organization)" names kinds of value, and not values.
        let names_kinds = |found: &str| {
            pattern!(r"\b(\w*name|id|url|path|number|email|sha|organi[sz]ation|branch|slug|file|directory)s?\b").is_match(found)
        };
        if lists.find(text).is_some_and(|found| !names_kinds(found.as_str()))
            && !only_examples.is_match(text)
        {
            report.in_parameters(
                &format!("{}/description", field.pointer),
                format!("the choices of {} are only in its description", quoted([field.name])),
            );
        }
    }
}
