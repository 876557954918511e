use super::*;

pub const RULE: Rule = Rule {
    name: "costly-definition",
    severity: Severity::Warning,
    what: "One definition takes more than about 1,500 tokens, at four bytes to a token.",
    why: "It is paid for in every request, and crowds out the conversation.",
    fix: "Shorten it, drop unused `$defs`, or move reference text to a tool that looks it up.",
    example: None,
    check,
};

const MOST_TOKENS: usize = 1_500;

fn check(subject: &Subject, report: &mut Report) {
    let Listed { name, description, parameters, .. } = subject.tool;
    let tokens = (name.len() + description.len() + parameters.to_string().len()) / 4;
    if tokens > MOST_TOKENS {
        report.at(
            "/name",
            format!("the definition takes about {} tokens", tokens.next_multiple_of(100)),
        );
    }
}
