//! A manifest's tools for the linter, and the places of its findings.

use haft_diagnose::{
    Finding, Listed,
    lint::{Ignore, lint_permissions},
};
use toml::de::{DeTable, DeValue};

use crate::error::Result;
use crate::{
    Project,
    fault::{At, Span},
};

impl Project {
    /// Every tool, with those of MCP servers that are set aside. Each one's pointer is its position.
    pub fn listed(&self) -> Vec<Listed> {
        let mut listed: Vec<_> = self
            .tools
            .iter()
            .map(|(tool, _)| Listed::from_definition(tool.definition(), String::new()))
            .collect();
        for (tool, _) in &self.set_aside {
            let mut written = tool.listed.as_object().cloned().unwrap_or_default();
            written.insert("name".into(), tool.name.as_str().into());
            listed.extend(Listed::read(written.into()).into_iter().flatten().next());
        }
        for (at, tool) in listed.iter_mut().enumerate() {
            tool.pointer = format!("/{at}");
        }
        listed
    }

    /// The faults of its `[[rules]]`. One that cannot be used at all is an error.
    pub fn lint_rules(&self) -> Result<Vec<Finding>> {
        if !self.rules.is_empty() {
            self.toolbox(&[])?;
        }
        let rules: Vec<_> = self.rules.iter().map(|(rule, _)| rule.clone()).collect();
        let tools: Vec<_> = self.tools.iter().map(|(tool, _)| tool.definition()).collect();
        Ok(lint_permissions(&rules, &tools))
    }

    /// What `[lint]` silences, and whether it fails on warnings.
    pub fn lint_settings(&self) -> Result<(Vec<Ignore>, bool)> {
        let ignored = self
            .lint
            .ignore
            .iter()
            .map(|rule| rule.get_ref().parse().at(rule).map_err(|fault| self.explain(fault)));
        Ok((ignored.collect::<Result<_>>()?, self.lint.deny_warnings))
    }

    /// The manifest as it is written.
    pub fn text(&self) -> &str {
        &self.source.text
    }

    /// Follows each pointer into the tool's table, as far as it is written there.
    pub fn locate(&self, findings: &[Finding]) -> Vec<Span> {
        let document =
            DeTable::parse(&self.source.text).map(|table| DeValue::Table(table.into_inner()));
        let declared: Vec<_> = self
            .tools
            .iter()
            .map(|(_, span)| span)
            .chain(self.set_aside.iter().map(|(_, span)| span))
            .collect();
        let place = |finding: &Finding| {
            if let Some(index) = finding.pointer.strip_prefix("/rules/") {
                return Some(self.rules.get(index.parse::<usize>().ok()?)?.1.clone());
            }
            let mut keys = finding.pointer.split('/').skip(1);
            let mut span = (*declared.get(keys.next()?.parse::<usize>().ok()?)?).clone();
            let mut value = document.as_ref().ok().and_then(|document| {
                document.get("tools")?.get_ref().get(finding.tool.as_deref()?)
            });
            for key in keys {
                value = value.and_then(|value| {
                    value
                        .get_ref()
                        .get(key)
                        .or_else(|| value.get_ref().get(key.parse::<usize>().ok()?))
                });
                span = value.map_or(span, |value| value.span());
            }
            Some(span)
        };
        findings.iter().map(|finding| place(finding).unwrap_or_default()).collect()
    }
}
