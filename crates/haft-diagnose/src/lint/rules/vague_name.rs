use haft::search::words;

use super::*;

pub const RULE: Rule = Rule {
    name: "vague-name",
    severity: Severity::Warning,
    what: "The name does not say what the tool acts on.",
    why: "The name is the first thing that a model chooses by, and this one fits many jobs.",
    fix: "Name the action and its object, as in `search_orders`.",
    example: Some(r#"{"name": "search"}"#),
    check,
};

fn check(subject: &Subject, report: &mut Report) {
    let name = &subject.tool.name;
    let subject_words = &subject.name.subject;
    // As in "GitHub Actions", a capital within a sentence makes a word a name.
    let is_proper = |word: &str| {
        job_of(word).is_none()
            && words(subject.prose).skip(1).any(|said| {
                said != word
                    && said.eq_ignore_ascii_case(word)
                    && said.starts_with(char::is_uppercase)
            })
    };
    if !name.is_empty()
        && !name.ends_with("_me")
        && !words(name).any(is_proper)
        && subject_words.iter().all(|word| word.len() < 2 && word.is_ascii())
    {
        report
            .at("/name", format!("the name {} does not say what the tool acts on", quoted([name])));
    }
}
