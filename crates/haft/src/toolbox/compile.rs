//! Checks a tool, and makes it ready to be called.

use std::sync::Arc;

use super::{
    cache::ResultCache,
    finish::Returns,
    rules::{CompiledRule, Rules},
};
use crate::{
    Definition, Tool, ToolFault,
    schema::{Schema, allows_objects},
};

const MAX_NAME_LENGTH: usize = 256;

pub(super) struct Compiled {
    pub tool: Tool,
    pub parameters: Schema,
    pub returns: Option<Returns>,
    pub cache: Option<ResultCache>,
    /// Whether it needs no approval.
    pub allowed: bool,
    pub rules: Vec<Arc<CompiledRule>>,
}

impl Compiled {
    pub fn new(
        tool: Tool,
        allowed: bool,
        rules: &Rules,
        cache_bytes: u64,
    ) -> Result<Self, ToolFault> {
        let (parameters, returns) = compile(&tool.definition)?;
        let cache = tool.definition.cache.map(|ttl| ResultCache::new(ttl, cache_bytes));
        let rules = rules.for_tool(&tool);
        Ok(Self { tool, parameters, returns, cache, allowed, rules })
    }
}

impl Tool {
    /// Finds what a toolbox would refuse this tool for.
    pub fn check(&self) -> Result<(), ToolFault> {
        compile(&self.definition).map(drop)
    }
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
