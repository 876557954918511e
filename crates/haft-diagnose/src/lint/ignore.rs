//! Silencing a rule.

use std::str::FromStr;

use globset::{Glob, GlobMatcher};

use super::Rule;
use crate::{Error, Finding};

/// A rule to silence, written `RULE`, or `RULE:TOOL` for the tools that match a glob.
#[derive(Clone, Debug)]
pub struct Ignore {
    rule: &'static str,
    tools: GlobMatcher,
}

impl Ignore {
    /// Whether it silences this finding.
    pub fn covers(&self, finding: &Finding) -> bool {
        finding.rule == self.rule
            && self.tools.is_match(finding.tool.as_deref().unwrap_or_default())
    }
}

impl FromStr for Ignore {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (rule, tools) = text.split_once(':').unwrap_or((text, "*"));
        let tools = Glob::new(tools.trim()).map_err(|error| Error::Setting(error.to_string()))?;
        Ok(Self { rule: Rule::named(rule)?.name, tools: tools.compile_matcher() })
    }
}
