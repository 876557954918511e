//! Setting up a toolbox.

use std::sync::Arc;

use super::{Inner, Toolbox, inventory::Compiler, rules::Rules};
use crate::{
    Approver, BuildError, Hook, IntoTool, Rule, Search, Secrets, Tool, ToolList, ToolSet,
    scope::States,
    toolset::{Chain, glob_set},
};

const DEFAULT_CONCURRENT_READS: usize = 16;
const DEFAULT_CACHE_BYTES: u64 = 16 << 20;

/// Collects tools and the rules for running them. Made by [`Toolbox::builder`].
#[derive(Default)]
#[must_use]
pub struct ToolboxBuilder {
    tools: Vec<Tool>,
    sets: Vec<Box<dyn ToolSet>>,
    allow: Vec<String>,
    rules: Vec<Rule>,
    states: States,
    secrets: Secrets,
    hooks: Vec<Box<dyn Hook>>,
    approver: Option<Box<dyn Approver>>,
    max_concurrent_reads: Option<usize>,
    cache_bytes: Option<u64>,
    search: Option<Search>,
}

impl ToolboxBuilder {
    /// Adds a tool.
    pub fn tool(self, tool: impl IntoTool) -> Self {
        self.tools([tool.into_tool()])
    }

    /// Adds several tools.
    pub fn tools(mut self, tools: impl IntoIterator<Item = Tool>) -> Self {
        self.tools.extend(tools);
        self
    }

    /// Adds tools that may change. One that comes later and cannot be used, or has an earlier
    /// one's name, is left out, with a `tracing` warning.
    pub fn tool_set(mut self, set: impl ToolSet) -> Self {
        self.sets.push(Box::new(set));
        self
    }

    /// Gives every tool that takes a [`State<T>`](crate::State) this value.
    pub fn state<T: Send + Sync + 'static>(mut self, state: T) -> Self {
        self.states.insert(state);
        self
    }

    /// Lets the tools whose names match this glob run without approval. It never overrides
    /// roles, an `ask` or `deny` [`Rule`], or the question that follows an unknown outcome or
    /// [private](Tool::private) data.
    pub fn allow(mut self, glob: impl Into<String>) -> Self {
        self.allow.push(glob.into());
        self
    }

    /// Adds a rule. One that names a missing tool or argument makes [`build`](Self::build) fail.
    pub fn rule(mut self, rule: Rule) -> Self {
        self.rules.push(rule);
        self
    }

    /// Says whom to ask about calls that need approval. Without an approver a run pauses.
    pub fn approver(mut self, approver: impl Approver) -> Self {
        self.approver = Some(Box::new(approver));
        self
    }

    /// Adds a hook.
    pub fn hook(mut self, hook: impl Hook) -> Self {
        self.hooks.push(Box::new(hook));
        self
    }

    /// Masks these values in every result.
    pub fn secrets(self, secrets: Secrets) -> Self {
        Self { secrets, ..self }
    }

    /// How many reads of one reply run at once. The default is 16.
    pub fn max_concurrent_reads(self, reads: usize) -> Self {
        Self { max_concurrent_reads: Some(reads), ..self }
    }

    /// The size bound of each cached tool's cache. The default is 16 MiB.
    pub fn cache_bytes(self, bytes: u64) -> Self {
        Self { cache_bytes: Some(bytes), ..self }
    }

    /// Offers two fixed tools, one to search and one to call, in place of a large catalogue.
    pub fn search(self, search: Search) -> Self {
        Self { search: Some(search), ..self }
    }

    /// Refuses duplicate names, invalid schemas, invalid examples and settings that do not suit
    /// a tool's effect.
    pub fn build(self) -> Result<Toolbox, BuildError> {
        let is_fixed = self.sets.is_empty();
        let mut sets = self.sets;
        sets.insert(0, Box::new(ToolList::new(self.tools)));
        let all = Chain::new(sets);
        let set: Box<dyn ToolSet> = match self.search {
            Some(search) => Box::new(all.searchable(search)?),
            None => Box::new(all),
        };
        let allow = glob_set("allow", &self.allow)?;
        let cache_bytes = self.cache_bytes.unwrap_or(DEFAULT_CACHE_BYTES);
        let reads = self.max_concurrent_reads.unwrap_or(DEFAULT_CONCURRENT_READS);
        Ok(Toolbox(Arc::new(Inner {
            tools: Compiler::new(set, is_fixed, allow, Rules::new(self.rules)?, cache_bytes)?,
            states: self.states,
            secrets: self.secrets,
            hooks: self.hooks,
            approver: self.approver,
            max_concurrent_reads: reads.max(1),
            generation: Default::default(),
            stragglers: Default::default(),
        })))
    }
}
