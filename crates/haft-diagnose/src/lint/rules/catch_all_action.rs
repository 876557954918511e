use std::collections::HashSet;

use haft::search::words;

use super::*;

pub const RULE: Rule = Rule {
    name: "catch-all-action",
    severity: Severity::Warning,
    what: "One tool does several jobs, chosen by a parameter such as `action`.",
    why: "The schema cannot say which arguments each job needs, and one approval or annotation \
        covers them all.",
    fix: "Make one tool for each job.",
    example: Some(
        r#"{"name": "get_order", "parameters": {"type": "object", "properties": {"action": {"enum": ["create", "delete"]}}}}"#,
    ),
    check,
};

fn check(subject: &Subject, report: &mut Report) {
    let selects = pattern!(
        r"^(\w+_)?(action|operation|op|method|command|cmd|mode|verb|task|subcommand|function|do)(_?(type|name))?$"
    );
    for field in
        subject.fields.iter().filter(|field| field.is_top_level && selects.is_match(field.name))
    {
        let choices: Vec<_> =
            field.forms.iter().flat_map(|form| list(&form["enum"])).map(text).collect();
        let named = if choices.is_empty() { vec![field.description()] } else { choices.clone() };
        let jobs: HashSet<_> = named.into_iter().flat_map(words).filter_map(job_of).collect();
        let says_so = pattern!(r"action|^op(eration)?$").is_match(field.name)
            && (choices.len() > 3 || choices.is_empty() && field.may_be("string"));
        if jobs.len() > 1 || says_so {
            report.in_parameters(
                &field.pointer,
                format!("{} chooses between different jobs", quoted([field.name])),
            );
        }
    }
}
