//! Finds what a provider would refuse in tool definitions, and what makes a model guess.

mod catalog;
mod ignore;
mod permissions;
mod rules;
mod subject;
mod vocabulary;

use haft::{provider::Api, text::near_names};
pub use ignore::Ignore;
pub use permissions::{PERMISSION_RULES, lint_permissions};
pub use rules::RULES;

use crate::{Error, Finding, Listed, Severity};
use catalog::Catalog;
use subject::{Report, Subject};

/// Fewer tools than this are not worth a thread.
const TOOLS_PER_THREAD: usize = 256;

/// One thing that the linter looks for.
#[derive(Debug)]
pub struct Rule {
    /// It names the fault, so that "ignore NAME" reads well.
    pub name: &'static str,
    /// How bad the fault is.
    pub severity: Severity,
    /// What it finds.
    pub what: &'static str,
    /// Why that matters.
    pub why: &'static str,
    /// What to do.
    pub fix: &'static str,
    /// Definitions that have the fault, as JSON, unless they would be too long to show.
    pub example: Option<&'static str>,
    check: fn(&Subject, &mut Report),
}

impl Rule {
    /// Those for tools, and then those for a toolbox's rules.
    pub fn all() -> impl Iterator<Item = &'static Self> {
        RULES.iter().chain(PERMISSION_RULES)
    }

    /// The rule of this name.
    pub fn named(name: &str) -> Result<&'static Self, Error> {
        let name = name.trim().to_lowercase().replace('_', "-");
        Self::all().find(|rule| rule.name == name).ok_or_else(|| {
            let all = || Self::all().map(|rule| rule.name);
            Error::Setting(match near_names(&name, all()).first() {
                Some(near) => format!("there is no rule `{name}`; did you mean `{near}`?"),
                None => format!(
                    "there is no rule `{name}`; the rules are {}",
                    haft::text::quoted(all())
                ),
            })
        })
    }

    /// All about it, in Markdown.
    pub fn explain(&self) -> String {
        let Self { name, severity, what, why, fix, .. } = self;
        let example =
            self.example.map(|json| format!("\n```json\n{json}\n```\n")).unwrap_or_default();
        format!("## {name} ({severity})\n\n{what}\n\n- Why: {why}\n- Fix: {fix}\n{example}")
    }
}

/// The faults of these tools, in their order. With a provider, also what breaks its limits.
pub fn lint(tools: &[Listed], provider: Option<Api>) -> Vec<Finding> {
    let catalog = Catalog::new(tools, provider);
    let check_one = |index| {
        let subject = Subject::new(&catalog, index);
        let mut findings = Vec::new();
        for rule in RULES {
            (rule.check)(
                &subject,
                &mut Report { rule, tool: subject.tool, findings: &mut findings },
            );
        }
        findings
    };
    in_parallel(tools.len(), check_one).into_iter().flatten().collect()
}

fn in_parallel<T: Send>(count: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let share = count
        .div_ceil(std::thread::available_parallelism().map_or(1, Into::into))
        .max(TOOLS_PER_THREAD);
    let part = |start: usize| (start..count.min(start + share)).map(&work).collect::<Vec<_>>();
    std::thread::scope(|scope| {
        let others: Vec<_> =
            (share..count).step_by(share).map(|start| scope.spawn(move || part(start))).collect();
        let joined = others.into_iter().flat_map(|other| {
            other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        });
        part(0).into_iter().chain(joined).collect()
    })
}
