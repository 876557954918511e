//! `haft lint`.

use std::path::{Path, PathBuf};

use haft::{Value, provider::Api};
use haft_diagnose::{
    Error, Finding, Listed, Severity,
    lint::{self, Ignore, Rule},
    locate,
};

use crate::{
    arguments::Lint,
    failure::{Exit, Failure, Result},
    files, project,
    terminal::{self, Findings},
};

struct Linter {
    provider: Option<Api>,
    ignore: Vec<Ignore>,
    deny_warnings: bool,
    findings: Findings,
}

pub async fn lint(
    Lint { files, provider, ignore, deny_warnings, explain, file, format }: Lint,
) -> Result {
    if let Some(rule) = explain {
        let rule = rule.as_deref().map(Rule::named).transpose().map_err(Failure::usage)?;
        terminal::print(&rule.map_or_else(page_of_rules, Rule::explain))?;
        return Ok(Exit::Done);
    }
    let mut linter = Linter { provider, ignore, deny_warnings, findings: Findings::default() };
    if files.is_empty() || file.file.is_some() {
        linter.manifest(file.file.as_deref()).await?;
    }
    for path in files {
        if path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("toml")) {
            linter.manifest(Some(&path)).await?
        } else {
            linter.json(path)?
        }
    }
    Ok(match linter.findings.print(format.json)? {
        Some(Severity::Error) => Exit::Failed,
        Some(Severity::Warning) if linter.deny_warnings => Exit::Failed,
        _ => Exit::Done,
    })
}

impl Linter {
    async fn manifest(&mut self, path: Option<&Path>) -> Result<()> {
        let manifest = project::load(path).await?;
        let (ignore, deny_warnings) = manifest.lint_settings()?;
        self.deny_warnings |= deny_warnings;
        let mut findings = lint::lint(&manifest.listed(), self.provider);
        findings.extend(manifest.lint_rules()?);
        let findings = self.without_ignored(findings, &ignore);
        let spans = manifest.locate(&findings);
        let name = path.unwrap_or(Path::new("haft.toml")).display().to_string();
        self.findings.add(&name, manifest.text(), findings.into_iter().zip(spans));
        Ok(())
    }

    fn json(&mut self, path: PathBuf) -> Result<()> {
        let name = path.display().to_string();
        let text = files::read_file_or_stdin(&path)?;
        let read = |json: Value| match json.get("mcpServers") {
            Some(_) => Err(Error::Setting(format!(
                "it lists servers, and not tools; `haft lint -f {name}` starts them and lints theirs"
            ))),
            None => Listed::read(json),
        };
        let tools = serde_json::from_str(&haft::text::json::replace_lone_surrogates(&text))
            .map_err(Error::from)
            .and_then(read);
        let tools = tools.map_err(|error| Failure::usage(format!("{name}: {error}")))?;
        let findings = self.without_ignored(lint::lint(&tools, self.provider), &[]);
        let spans = locate(&text, findings.iter().map(|finding| finding.pointer.as_str()));
        self.findings.add(&name, &text, findings.into_iter().zip(spans));
        Ok(())
    }

    fn without_ignored(&self, mut findings: Vec<Finding>, also_ignore: &[Ignore]) -> Vec<Finding> {
        findings.retain(|finding| {
            !self.ignore.iter().chain(also_ignore).any(|ignore| ignore.covers(finding))
        });
        findings
    }
}

fn page_of_rules() -> String {
    let rules: Vec<_> = Rule::all().map(Rule::explain).collect();
    format!("# Lint rules\n\n`haft lint --explain` prints this page.\n\n{}", rules.join("\n"))
}
