use super::*;

pub const RULE: Rule = Rule {
    name: "confusable-tools",
    severity: Severity::Warning,
    what: "Two tools have names and descriptions that say nearly the same.",
    why: "A model picks between them by chance.",
    fix: "Merge them, or make the names and descriptions say how they differ.",
    example: Some(
        r#"[{"name": "get_user", "description": "Gets a user."}, {"name": "fetch_user_info", "description": "Fetches the user's info."}]"#,
    ),
    check,
};

fn check(subject: &Subject, report: &mut Report) {
    let Subject { catalog, index, name, .. } = *subject;
    let said = &catalog.gists[index].1;
    let is_alike = |other: &&usize| {
        let (other_name, other_said) = &catalog.gists[**other];
        let writes = |gist: &Gist| gist.job.is_some_and(Job::writes);
        let same_job = name.job == other_name.job
            || !writes(name) && !writes(other_name) && said.job == other_said.job;
        let shares_half = || {
            let shared = said.subject.intersection(&other_said.subject).count();
            shared * 3 >= said.subject.len() + other_said.subject.len()
        };
        same_job
            && (name.subject == other_name.subject && shares_half()
                || said == other_said && !said.subject.is_empty())
    };
    if let Some(other) = subject.relatives.range(..index).find(is_alike) {
        report.at(
            "/name",
            format!(
                "{} is hard to tell from {}",
                quoted([&subject.tool.name]),
                quoted([&catalog.tools[*other].name])
            ),
        );
    }
}
