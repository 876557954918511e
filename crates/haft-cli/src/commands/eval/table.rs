//! An eval's report as text.

use std::cmp::Ordering;

use haft_diagnose::eval::{Confusion, Report, Side, Trial, Verdict};

use crate::terminal::{BOLD, DIM, ERROR, SUCCESS, one_line_preview};

/// `--json` and the inspector have them all.
const MAX_LISTED: usize = 20;

pub fn render(Report { sides, comparison, .. }: &Report) -> String {
    let row = |label: &str, cell: &dyn Fn(&Side) -> String| {
        let cells = sides
            .iter()
            .map(|side| format!("  {:>1$}", cell(side), side.name.chars().count().max(6)));
        format!("{label:17}{}\n", cells.collect::<String>())
    };
    let mut text =
        format!("{BOLD}{}{BOLD:#}", row("", &|side| one_line_preview(&side.name, usize::MAX)));
    text.extend(
        Verdict::ALL
            .map(|verdict| row(&verdict.to_string(), &|side| side.count(verdict).to_string())),
    );
    let rate = |side: &Side| {
        if side.count(Verdict::Failed) == side.trials.len() {
            "-".into()
        } else {
            format!("{:.1}%", side.pass_rate * 100.0)
        }
    };
    text += &format!("{BOLD}{}{BOLD:#}", row("pass rate", &rate));

    for side in sides {
        let name = one_line_preview(&side.name, usize::MAX);
        let confusion = |Confusion { expected, called, times }: &Confusion| {
            format!(
                "{times} × {} in place of {}",
                one_line_preview(called, 80),
                one_line_preview(expected, 80)
            )
        };
        text +=
            &section(&format!("Confused tools in {name}"), side.confusions.iter().map(confusion));
        let failures = side.trials.iter().filter(|trial| trial.verdict == Verdict::Failed);
        let reasons: indexmap::IndexSet<_> =
            failures.map(|trial| one_line_preview(&trial.text, 200)).collect();
        text += &section(&format!("Provider failures in {name}"), reasons.into_iter());
    }
    let (Some(comparison), [_, second]) = (comparison, sides.as_slice()) else {
        let wrong = sides
            .iter()
            .flat_map(|side| &side.trials)
            .filter(|trial| !matches!(trial.verdict, Verdict::Right | Verdict::Failed));
        return text
            + &section(
                "Wrong cases",
                wrong.map(|trial| {
                    format!(
                        "{}\n      {}\n      {}",
                        heading(trial),
                        outcome(trial),
                        expected(trial)
                    )
                }),
            );
    };
    let changes = comparison.changed.iter().filter_map(|change| {
        let mark = match change.direction() {
            Ordering::Greater => format!("{SUCCESS}+{SUCCESS:#}"),
            Ordering::Less => format!("{ERROR}-{ERROR:#}"),
            Ordering::Equal => "~".into(),
        };
        let [before, after] = [&change.before, &change.after]
            .map(|trials| trials.iter().max_by_key(|trial| trial.verdict));
        Some(format!(
            "{mark} {}\n      {}\n    → {}",
            heading(before?),
            outcome(before?),
            outcome(after?)
        ))
    });
    text + &section("Changed cases", changes)
        + "\n"
        + &comparison.summary(&one_line_preview(&second.name, usize::MAX))
        + "\n"
}

fn section(title: &str, lines: impl Iterator<Item = String>) -> String {
    let lines: Vec<_> = lines.collect();
    let more = lines.len().saturating_sub(MAX_LISTED);
    let listed = lines
        .iter()
        .take(MAX_LISTED)
        .cloned()
        .chain((more > 0).then(|| format!("and {more} more")));
    let body: String = listed.map(|line| format!("  {line}\n")).collect();
    if body.is_empty() { body } else { format!("\n{BOLD}{title}{BOLD:#}\n{body}") }
}

fn heading(trial: &Trial) -> String {
    format!("{}: {}", one_line_preview(&trial.case, 60), one_line_preview(&trial.prompt, 90))
}

fn outcome(trial: &Trial) -> String {
    let calls: Vec<_> =
        trial.calls.iter().map(|call| format!("{} {}", call.name, call.arguments)).collect();
    let did = if calls.is_empty() { trial.text.clone() } else { calls.join(", ") };
    let earlier: Vec<_> = trial.earlier.iter().flatten().map(|call| call.name.as_str()).collect();
    let after = match earlier.as_slice() {
        [] => String::new(),
        names => format!(" after {}", one_line_preview(&names.join(", "), 60)),
    };
    format!("{}{after} {DIM}{}{DIM:#}", trial.verdict, one_line_preview(&did, 90))
}

fn expected(trial: &Trial) -> String {
    let calls = trial.expected.as_array().into_iter().flatten();
    let calls: Vec<_> = calls
        .map(|call| format!("{} {}", call["name"].as_str().unwrap_or_default(), call["arguments"]))
        .collect();
    let calls = match &trial.expected_answer {
        Some(answer) => answer.clone(),
        None if calls.is_empty() => "no call".into(),
        None => calls.join(", "),
    };
    format!("expected {DIM}{}{DIM:#}", one_line_preview(&calls, 160))
}
