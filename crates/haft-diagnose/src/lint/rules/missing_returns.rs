use super::*;

pub const RULE: Rule = Rule {
    name: "missing-returns",
    severity: Severity::Warning,
    what: "A tool that looks something up declares no output, and its description does not say \
        what comes back.",
    why: "A model cannot tell whether the result will hold what it needs, so it calls more tools \
        than it must.",
    fix: "Add a sentence such as \"Returns the order's id, date and status.\", or declare an \
        output schema.",
    example: Some(r#"{"name": "get_order", "description": "Looks up an order by its number."}"#),
    check,
};

fn check(subject: &Subject, report: &mut Report) {
    let tells = pattern!(
        r"\b(return|give|yield|respon|repl(y|ies) with|answers? (with|is)|output|result|includ|contain|show|provid|report|tell|"
        r"comes? (back|as|with)|(get|hands?) back|receive|with (its|their|each)\b|contents?\b|\w*names\b|pairs\b|such as|as (json|text|markdown|a list))"
        // Or it lists the fields.
        r"|, [^,.]+,? and "
    );
    let looks_up = matches!(subject.job(), Some(Job::Get | Job::Find));
    if looks_up && subject.tool.returns.is_none() && !tells.is_match(subject.prose) {
        report.in_description("the description does not say what the result holds");
    }
}
