//! Shows findings at their places in the source, as a compiler would.

use std::{fmt::Write, io, ops::Range};

use haft_diagnose::{Finding, Severity};
use serde::Serialize;

use super::{BOLD, DIM, ERROR, WARNING, print, print_data, progress, visible};

/// How much of a long line is shown before and from the place, in bytes.
const BEFORE: usize = 60;
const AFTER: usize = 100;
const PRINTED_AT_ONCE: usize = 128;

/// The findings of one command, from any number of files.
#[derive(Default)]
pub struct Findings(Vec<Placed>);

#[derive(Serialize)]
struct Placed {
    #[serde(flatten)]
    finding: Finding,
    #[serde(skip_serializing_if = "Option::is_none")]
    remedy: Option<&'static str>,
    file: String,
    line: usize,
    column: usize,
    /// The line before the place, at it, and after it.
    #[serde(skip)]
    excerpt: [String; 3],
}

impl Findings {
    pub fn add(
        &mut self,
        file: &str,
        text: &str,
        found: impl IntoIterator<Item = (Finding, Range<usize>)>,
    ) {
        let mut found: Vec<_> = found.into_iter().collect();
        found.sort_by_key(|(_, span)| span.start);
        // Counted on from the last place, so that the text is read once.
        let mut at = 0;
        let mut line = 1;
        let mut column = 1;
        let mut line_start = 0;
        for (finding, Range { start, end }) in found {
            let passed = &text[at..start];
            if let Some(last_break) = passed.rfind('\n') {
                (line, column, line_start) =
                    (line + passed.matches('\n').count(), 1, at + last_break + 1);
            }
            (column, at) = (column + text[at.max(line_start)..start].chars().count(), start);

            let from = text.ceil_char_boundary(start.saturating_sub(BEFORE).max(line_start));
            let rest = &text[start..text.floor_char_boundary(start + AFTER)];
            let shown = rest.lines().next().unwrap_or_default();
            let (marked, after) = shown.split_at(shown.len().min(end - start));
            let cut = |is_cut| if is_cut { "…" } else { "" };
            let is_longer = shown.len() == rest.len() && start + rest.len() < text.len();
            let excerpt = [
                [cut(from > line_start), text[from..start].trim_start()].concat(),
                marked.into(),
                [after, cut(is_longer)].concat(),
            ];
            let remedy = finding.class.map(|class| class.remedy());
            self.0.push(Placed { finding, remedy, file: file.into(), line, column, excerpt });
        }
    }

    pub fn count(&self, severity: Severity) -> usize {
        self.0.iter().filter(|placed| placed.finding.severity == severity).count()
    }

    pub fn text(&self) -> String {
        text_of(&self.0)
    }

    /// Prints them, then their numbers, and says how the command ends.
    /// Returns the worst severity among them.
    pub fn print(&self, json: bool) -> io::Result<Option<Severity>> {
        let errors = self.count(Severity::Error);
        let warnings = self.count(Severity::Warning);
        if json {
            print_data(&visible(&serde_json::to_string(&self.0)?))?;
        } else {
            self.0.chunks(PRINTED_AT_ONCE).try_for_each(|some| print(&text_of(some)))?;
            let plural = |count| if count == 1 { "" } else { "s" };
            progress(format_args!(
                "{errors} error{}, {warnings} warning{}\n",
                plural(errors),
                plural(warnings)
            ));
        }
        Ok(match (errors, warnings) {
            (0, 0) => None,
            (0, _) => Some(Severity::Warning),
            _ => Some(Severity::Error),
        })
    }
}

fn text_of(findings: &[Placed]) -> String {
    findings.iter().fold(String::new(), |mut text, placed| {
        let _ = placed.write(&mut text);
        text
    })
}

impl Placed {
    fn write(&self, out: &mut String) -> std::fmt::Result {
        let Self {
            finding: Finding { rule, severity, message, why, fix, tool, class, .. },
            file,
            line,
            column,
            ..
        } = self;
        let style = if *severity == Severity::Error { ERROR } else { WARNING };
        let one_line = |text: &str| visible(text).replace(['\t', '\n'], " ");
        let [before, marked, after] = self.excerpt.each_ref().map(|piece| one_line(piece));
        let gap = " ".repeat(line.ilog10() as usize + 1);
        let indent = " ".repeat(before.chars().count());
        let carets = "^".repeat(marked.chars().count().max(1));
        let tool =
            tool.as_ref().map(|tool| format!(", in `{}`", one_line(tool))).unwrap_or_default();
        writeln!(out, "{style}{severity}[{rule}]{style:#}{BOLD}: {}{BOLD:#}", one_line(message))?;
        writeln!(out, "{gap}{DIM}-->{DIM:#} {}:{line}:{column}{tool}", one_line(file))?;
        writeln!(
            out,
            "{DIM}{line} |{DIM:#} {before}{marked}{after}\n{gap} {DIM}|{DIM:#} {indent}{style}{carets}{style:#}"
        )?;
        writeln!(out, "{gap} = why: {why}\n{gap} = fix: {fix}")?;
        class.iter().try_for_each(|class| writeln!(out, "{gap} = {class}: {}", class.remedy()))?;
        writeln!(out)
    }
}
