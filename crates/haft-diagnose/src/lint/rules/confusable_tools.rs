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
        let shared = said.subject.intersection(&other_said.subject).count();
        let all = said.subject.len() + other_said.subject.len() - shared;
        let writes = |gist: &Gist| gist.job.is_some_and(Job::writes);
        let same_job = name.job == other_name.job
            || !writes(name) && !writes(other_name) && said.job == other_said.job;
        same_job
            && (name.subject == other_name.subject && shared * 2 >= all
                || said == other_said && shared > 0)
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
