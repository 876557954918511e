//! Which of a server's tools are offered, and with what settings. It holds for later lists too.

use globset::GlobMatcher;
use haft::{Effect, Tool, Value};

use crate::{fault::Span, format::Settings, imported::Switches};

pub struct Selection {
    /// The length of what precedes a tool's own name.
    pub prefix: usize,
    pub span: Span,
    pub binding: String,
    pub include: Option<Vec<Pattern>>,
    pub exclude: Vec<Pattern>,
    pub switches: Switches,
    pub effect: Option<Effect>,
    pub settings: Settings,
    pub overrides: Vec<Override>,
}

/// A `tools.GLOB` table.
pub struct Override {
    pub pattern: Pattern,
    pub span: Span,
    pub effect: Option<Effect>,
    pub settings: Settings,
    pub description: Option<String>,
    pub examples: Option<Vec<Value>>,
}

/// A glob over the server's own names or, if none of those fits, over the names with the prefix.
pub struct Pattern {
    pub matcher: GlobMatcher,
    pub skip: usize,
}

impl Pattern {
    fn matches(&self, name: &str) -> bool {
        self.matcher.is_match(&name[self.skip..])
    }
}

impl Selection {
    pub fn wants(&self, name: &str) -> bool {
        let any = |patterns: &Vec<Pattern>| patterns.iter().any(|pattern| pattern.matches(name));
        self.include.as_ref().is_none_or(any)
            && !any(&self.exclude)
            && self.switches.allow(&name[self.prefix..])
    }

    /// The tool with its settings, and the place that declares it, if it is wanted.
    pub fn apply(&self, mut tool: Tool) -> Option<(Tool, Span)> {
        let name = &tool.definition().name;
        if !self.wants(name) {
            return None;
        }
        let own: Vec<_> = self.overrides.iter().filter(|it| it.pattern.matches(name)).collect();
        if let Some(effect) = own.iter().rev().find_map(|it| it.effect).or(self.effect) {
            tool = tool.effect(effect);
        }
        let mut shared = self.settings.clone();
        if tool.definition().effect != Effect::Read {
            shared.cache = None;
            shared.retries = None;
        }
        tool = shared.apply(tool.binding(&self.binding));
        for table in &own {
            tool = table.settings.clone().apply(tool);
            if let Some(description) = &table.description {
                tool = tool.description(description);
            }
            if let Some(examples) = &table.examples {
                tool = tool.examples(examples.clone());
            }
        }
        Some((tool, own.last().map_or(&self.span, |table| &table.span).clone()))
    }
}
