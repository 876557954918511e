use super::*;

pub const RULE: Rule = Rule {
    name: "bounds-in-prose",
    severity: Severity::Warning,
    what: "A description states a limit that the schema lacks.",
    why: "Nothing holds the model to the limit, so a call beyond it reaches the tool.",
    fix: "Add `minimum` and `maximum`, `minLength` and `maxLength`, or `minItems` and \
        `maxItems`.",
    example: Some(
        r#"{"name": "get_order", "parameters": {"type": "object", "properties": {"limit": {"type": "integer", "description": "At most 100."}}}}"#,
    ),
    check,
};

fn check(subject: &Subject, report: &mut Report) {
    let range = pattern!(
        r"\bbetween -?[\d.,]+ and -?\d|(^|[\s(\[])-?[\d.]+ ?(-|–|to|through|\.\.) ?-?[\d.]+([\s),\]]|$)|\bexactly \d"
    );
    let upper = pattern!(
        r"\b(max(imum)?( \w+){0,3}( is| of|:|\.)?|at most|up to|(no|not be|not) (more|longer|greater|larger|higher) than|(not|cannot|can't) exceed|limit(ed)? (is|of|to)|capped at|under|below|(less|fewer) than) \$?\d|\d( \w+)? (or (less|fewer)|max(imum)?\b)"
    );
    let lower = pattern!(
        r"\b(min(imum)?( \w+){0,2}( is| of|:|\.)?|at least|no (less|fewer|shorter) than|be greater than) \$?\d|\d( \w+)? or more|\b(be (a )?positive|non-negative)"
    );
    for field in &subject.fields {
        let text = field.description();
        if !text.contains(|c: char| c.is_ascii_digit()) && !text.contains("tive")
            || field.has(&["enum", "const", "pattern"])
        {
            continue;
        }
        let (least, most): (&[_], &[_]) = if field.may_be("integer") || field.may_be("number") {
            (&["minimum", "exclusiveMinimum"], &["maximum", "exclusiveMaximum"])
        } else if field.may_be("array") {
            (&["minItems"], &["maxItems"])
        } else if pattern!(r"\d[ -](char|letter|digit)|length").is_match(text) {
            (&["minLength"], &["maxLength"])
        } else {
            continue;
        };
        let lacking = [(range, most), (upper, most), (lower, least)]
            .into_iter()
            .filter(|(_, keywords)| !field.has(keywords));
        if let Some(keyword) = lacking
            .filter(|(phrase, _)| phrase.is_match(text))
            .map(|(_, keywords)| keywords[0])
            .next()
        {
            report.in_parameters(
                &format!("{}/description", field.pointer),
                format!(
                    "the description of {} states a limit, and the schema has no `{keyword}`",
                    quoted([field.name])
                ),
            );
        }
    }
}
