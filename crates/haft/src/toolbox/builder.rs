//! Checks tools and compiles them into a toolbox.

use std::sync::Arc;

use foldhash::HashMap;
use globset::{Glob, GlobSet};

use super::{
    Compiled, Inner, Search, Toolbox,
    cache::ResultCache,
    catalog::{self, Catalog},
    finish::Returns,
};
use crate::{
    Approver, BuildError, Definition, Hook, IntoTool, Secrets, Tool, ToolFault,
    schema::{Schema, allows_objects},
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

    /// Offers two fixed tools, one to search and one to call, in place of a large catalogue.
    pub fn search(self, search: Search) -> Self {
        Self { search: Some(search), ..self }
    }

    /// Refuses duplicate names, invalid schemas, invalid examples and settings that do not suit
    /// a tool's effect.
    pub fn build(self) -> Result<Toolbox, BuildError> {
        let allow = glob_set("allow", &self.allow)?;
        let keep = glob_set("keep", self.search.as_ref().map_or(&[], |search| &search.keep))?;
        let threshold = self.search.map(|search| search.threshold);
        let search_threshold =
            threshold.filter(|bytes| catalog::exceeds(*bytes, self.tools.iter()));
        let catalog = Catalog::new(self.tools);
        let stand_ins = search_threshold.into_iter().flat_map(|_| catalog.stand_ins());

        let (mut tools, mut by_name) = (Vec::new(), HashMap::default());
        for tool in catalog.tools.iter().cloned().chain(stand_ins) {
            let definition = tool.definition.clone();
            let refuse = |fault| BuildError::Tool { name: definition.name.clone(), fault };
            if by_name.insert(definition.name.clone(), tools.len()).is_some() {
                return Err(refuse(ToolFault::DuplicateName));
            }
            let (parameters, returns) = compile(&definition).map_err(refuse)?;
            let cache_bytes = self.cache_bytes.unwrap_or(DEFAULT_CACHE_BYTES);
            tools.push(Compiled {
                parameters,
                returns,
                cache: definition.cache.map(|ttl| ResultCache::new(ttl, cache_bytes)),
                allowed: allow.is_match(&definition.name),
                kept: keep.is_match(&definition.name),
                tool,
            });
        }
        Ok(Toolbox(Arc::new(Inner {
            restricted: (0..tools.len()).filter(|&at| tools[at].tool.is_restricted()).collect(),
            tools,
            by_name,
            catalog,
            search_threshold,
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
            stragglers: Default::default(),
        })))
    }
}

impl Tool {
    /// Finds what a toolbox would refuse this tool for.
    pub fn check(&self) -> Result<(), ToolFault> {
        compile(&self.definition).map(drop)
    }
}

fn glob_set(setting: &str, globs: &[String]) -> Result<GlobSet, BuildError> {
    let globs: Result<Vec<_>, _> = globs.iter().map(|glob| Glob::new(glob)).collect();
    globs.and_then(GlobSet::new).map_err(|error| BuildError::Setting(format!("{setting}: {error}")))
}

/// The schemas of the arguments and of the output.
fn compile(tool: &Definition) -> Result<(Schema, Option<Returns>), ToolFault> {
    check_settings(tool)?;
    let returns = tool.returns.clone().map(Returns::new).transpose();
    Ok((compile_parameters(tool)?, returns.map_err(ToolFault::InvalidReturns)?))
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
    if !allows_objects(json) {
        return Err(ToolFault::NotAnObject);
    }
    for (example, number) in tool.examples.iter().zip(1..) {
        // An example that passes only after repair would teach the model the slip.
        let checked = schema.accept(&mut example.clone()).and_then(|_| schema.check(example));
        checked.map_err(|problems| ToolFault::InvalidExample { number, problems })?;
    }
    Ok(schema)
}
