use super::*;

pub const RULE: Rule = Rule {
    name: "missing-empty-case",
    severity: Severity::Warning,
    what: "A tool that searches or filters does not say what happens when nothing matches.",
    why: "A model may take an empty result for a failure and call again, or make up an answer.",
    fix: "Add words such as \"or an empty list if none match\".",
    example: Some(
        r#"{"name": "search_orders", "description": "Finds orders by their text. Returns their ids."}"#,
    ),
    check,
};

fn check(subject: &Subject, report: &mut Report) {
    let tells = pattern!(
        r"\b(empty|none|nothing|nobody|null|zero|(if|when|where|means|with|or) (there (is|are) )?no|no (\w+ ){0,3}(match\w*|results?|rows?|hits?|found|exists?)|not found)\b|\[\]"
    );
    if subject.job() == Some(Job::Find) && !tells.is_match(subject.prose) {
        report.in_description("the description does not say what comes back when nothing matches");
    }
}
