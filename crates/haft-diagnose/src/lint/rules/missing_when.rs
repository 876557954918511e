use super::*;

pub const RULE: Rule = Rule {
    name: "missing-when",
    severity: Severity::Warning,
    what: "The description is a few words, and does not say when to use the tool.",
    why: "A model then calls it when it should not, or answers from memory when it should call \
        it.",
    fix: "Add a sentence such as \"Use it when the user asks where an order is.\"",
    example: Some(r#"{"name": "get_order", "description": "Order status lookup."}"#),
    check,
};

/// A longer description usually shows its occasion, even without one of the words for it.
const TERSE: usize = 6;

fn check(subject: &Subject, report: &mut Report) {
    let gives_occasion = pattern!(
        r"\b(use[ds]?|useful|helpful|when(ever)?|if|before|after|so that|in order|call)\b"
    );
    if subject.prose.is_ascii()
        && subject.prose.split_whitespace().count() <= TERSE
        && !gives_occasion.is_match(subject.prose)
    {
        report.in_description("the description does not say when to use the tool");
    }
}
