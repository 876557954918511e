//! Checks tools and compiles them into a toolbox.

use std::sync::Arc;

use foldhash::HashMap;
use globset::{Glob, GlobSet};

use super::{Compiled, Inner, Toolbox, cache::ResultCache};
use crate::{
    Approver, BuildError, Definition, Hook, IntoTool, Secrets, Tool, ToolFault,
    schema::{Schema, walk::Types},
    scope::States,
};

const DEFAULT_CONCURRENT_READS: usize = 16;
const DEFAULT_CACHE_BYTES: u64 = 16 << 20;
const MAX_NAME_LENGTH: usize = 256;

/// Collects tools and the rules for running them. Made by [`Toolbox::builder`].
#[derive(Default)]
#[must_use]
pub struct ToolboxBuilder {
    tools: Vec<Tool>,
    allow: Vec<String>,
    states: States,
    secrets: Secrets,
    hooks: Vec<Box<dyn Hook>>,
    approver: Option<Box<dyn Approver>>,
    max_concurrent_reads: Option<usize>,
    cache_bytes: Option<u64>,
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

    /// Gives every tool that takes a [`State<T>`](crate::State) this value.
    pub fn state<T: Send + Sync + 'static>(mut self, state: T) -> Self {
        self.states.insert(state);
        self
    }

    /// Lets the tools whose names match this glob run without approval. It never overrides
    /// roles, nor the question that follows an unknown outcome.
    pub fn allow(mut self, glob: impl Into<String>) -> Self {
        self.allow.push(glob.into());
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

    /// Refuses duplicate names, invalid schemas, invalid examples and settings that do not suit
    /// a tool's effect.
    pub fn build(self) -> Result<Toolbox, BuildError> {
        let bad_glob = |error| BuildError::Setting(format!("allow: {error}"));
        let globs: Result<Vec<_>, _> = self.allow.iter().map(|glob| Glob::new(glob)).collect();
        let allow = globs.and_then(GlobSet::new).map_err(bad_glob)?;

        let (mut tools, mut by_name) = (Vec::new(), HashMap::default());
        for tool in self.tools {
            let definition = tool.definition.clone();
            let refuse = |fault| BuildError::Tool { name: definition.name.clone(), fault };
            if by_name.insert(definition.name.clone(), tools.len()).is_some() {
                return Err(refuse(ToolFault::DuplicateName));
            }
            check_settings(&definition).map_err(refuse)?;
            let returns = definition.returns.clone().map(Schema::new).transpose();
            let cache_bytes = self.cache_bytes.unwrap_or(DEFAULT_CACHE_BYTES);
            tools.push(Compiled {
                parameters: compile_parameters(&definition).map_err(refuse)?,
                returns: returns.map_err(ToolFault::InvalidReturns).map_err(refuse)?,
                cache: definition.cache.map(|ttl| ResultCache::new(ttl, cache_bytes)),
                allowed: allow.is_match(&definition.name),
                tool,
            });
        }
        Ok(Toolbox(Arc::new(Inner {
            restricted: (0..tools.len()).filter(|&at| tools[at].tool.is_restricted()).collect(),
            tools,
            by_name,
            offers: Default::default(),
            states: self.states,
            secrets: self.secrets,
            hooks: self.hooks,
            approver: self.approver,
            max_concurrent_reads: self
                .max_concurrent_reads
                .unwrap_or(DEFAULT_CONCURRENT_READS)
                .max(1),
            generation: Default::default(),
        })))
    }
}

fn check_settings(tool: &Definition) -> Result<(), ToolFault> {
    let name_fits = (1..=MAX_NAME_LENGTH).contains(&tool.name.chars().count());
    let faults = [
        (!name_fits || tool.name.contains(char::is_control), ToolFault::InvalidName),
        (tool.writes() && tool.cache.is_some(), ToolFault::OnlyForReads("cache")),
        (tool.writes() && tool.retries > 0, ToolFault::OnlyForReads("retries")),
        (tool.timeout.is_zero(), ToolFault::Zero("timeout")),
        (tool.max_output == 0, ToolFault::Zero("max_output")),
    ];
    faults.into_iter().find(|(found, _)| *found).map_or(Ok(()), |(_, fault)| Err(fault))
}

fn compile_parameters(tool: &Definition) -> Result<Schema, ToolFault> {
    let json = &tool.parameters;
    let schema = Schema::new(json.clone()).map_err(ToolFault::InvalidParameters)?;
    if !json.is_object() || !Types::allowed_by(json, json).contains(Types::OBJECT) {
        return Err(ToolFault::NotAnObject);
    }
    for (example, number) in tool.examples.iter().zip(1..) {
        // An example that passes only after repair would teach the model the slip.
        let checked = schema.accept(&mut example.clone()).and_then(|_| schema.check(example));
        checked.map_err(|problems| ToolFault::InvalidExample { number, problems })?;
    }
    Ok(schema)
}
