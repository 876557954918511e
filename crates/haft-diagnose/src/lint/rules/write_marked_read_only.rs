use haft::search::words;

use super::*;

pub const RULE: Rule = Rule {
    name: "write-marked-read-only",
    severity: Severity::Warning,
    what: "The name suggests a write, and the tool is marked as read-only.",
    why: "A read runs without approval, beside other calls, and again after a failure.",
    fix: "Mark it as a write, or rename it if it changes nothing.",
    example: Some(r#"{"name": "delete_order", "annotations": {"readOnlyHint": true}}"#),
    check,
};

fn check(subject: &Subject, report: &mut Report) {
    let verbs: Vec<_> =
        words(&subject.tool.name).filter_map(|word| Some((word, job_of(word)?))).collect();
    // In `get_post` and `post_list` the word is a noun, but not in `get_or_create`.
    let joined =
        words(&subject.tool.name).any(|word| ["and", "or"].contains(&&*word.to_lowercase()));
    let write = verbs.iter().find(|(word, job)| job.writes() && !word.ends_with('s'));
    if let Some((verb, _)) = write
        .filter(|_| subject.tool.read_only && (joined || verbs.iter().all(|(_, job)| job.writes())))
    {
        report
            .at("/name", format!("`{verb}` suggests a write, and the tool is marked as read-only"));
    }
}
