use haft::search::words;

use super::*;

pub const RULE: Rule = Rule {
    name: "missing-alternative",
    severity: Severity::Warning,
    what: "Another tool does the same kind of job on the same thing, and the description does not \
        say when to use that one.",
    why: "A model picks between the two by chance.",
    fix: "Add a sentence such as \"To find orders by their text, use `search_orders`.\"",
    example: Some(
        r#"[{"name": "list_orders", "description": "Lists orders."}, {"name": "search_orders", "description": "Searches orders."}]"#,
    ),
    check,
};

/// Words that make a variant of a job, and not another job.
const VARIANTS: &[&str] = &[
    "quick", "fast", "full", "simpl", "basic", "advanc", "batch", "bulk", "multipl", "mani",
    "singl", "soft", "hard", "perman", "forc", "raw", "text", "fuzzi", "exact", "semant",
    "keyword", "summari", "current", "latest", "recent", "live", "cach", "id", "name",
];

fn check(subject: &Subject, report: &mut Report) {
    let points_elsewhere = pattern!(
        r"\b(instead|rather than|unlike|prefer|otherwise|not for|(do not|don't|never) use|only (use|when|if|for))\b"
    );
    let Subject { catalog, prose, name, tool, .. } = subject;
    let is_variant = |word: &String| VARIANTS.contains(&word.as_str());
    let is_sibling = |other: &&usize| {
        let other_name = &catalog.tools[**other].name;
        let other_gist = &catalog.gists[**other].0;
        let differences =
            name.subject.symmetric_difference(&other_gist.subject).filter(|word| !is_variant(word));
        // `get_hourly_forecast` is a kind of `get_forecast`, and `get_forecast_sources` is not.
        let has_same_head = || {
            words(&tool.name).last().filter(|head| job_of(head).is_none())
                == words(other_name).last()
        };
        other_gist.job == name.job
            && match differences.take(2).count() {
                0 => true,
                1 => name.job.is_some_and(|job| !job.writes()) && has_same_head(),
                _ => false,
            }
            && !pattern!(r"deprecated").is_match(&catalog.tools[**other].description)
    };
    // A server's description knows the other tool by its name without a client's prefix.
    let is_named = |other: &&usize| {
        let name = &catalog.tools[**other].name;
        prose.contains(
            name.split_once('_')
                .map(|(_, own)| own)
                .filter(|own| own.contains('_'))
                .unwrap_or(name),
        )
    };
    if let Some(sibling) = subject.relatives.iter().find(is_sibling)
        && !points_elsewhere.is_match(prose)
        && !subject.relatives.iter().filter(is_named).any(|other| is_sibling(&other))
    {
        report.in_description(format!(
            "the description does not say when to use {} instead",
            quoted([&catalog.tools[*sibling].name])
        ));
    }
}
