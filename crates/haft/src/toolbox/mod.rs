//! Tools behind one gate and one executor.

mod builder;
mod cache;
mod compile;
mod condition;
mod destinations;
mod executor;
mod finish;
mod gate;
mod halt;
mod inventory;
mod invoke;
mod policy;
mod rules;
mod session;
mod stragglers;

use std::{fmt, sync::Arc};

pub use builder::ToolboxBuilder;
pub(crate) use executor::{Executor, Unanswered};
pub(crate) use halt::Halt;
pub(crate) use invoke::Invoker;
pub use session::Session;

use crate::{
    Approver, Definition, Hook, Next, Run, Scope, Secrets, ToolCall, model::Offer, scope::States,
};
use cache::Generation;
use inventory::Compiler;
use stragglers::Stragglers;

/// Checked tools, and the rules for running them. Clones are cheap, and share one cache.
///
/// An [`Agent`](crate::Agent) has one. If you own your loop, use it alone, through
/// [`execute`](Self::execute).
#[derive(Clone)]
pub struct Toolbox(Arc<Inner>);

struct Inner {
    tools: Compiler,
    states: States,
    secrets: Secrets,
    hooks: Vec<Box<dyn Hook>>,
    approver: Option<Box<dyn Approver>>,
    max_concurrent_reads: usize,
    generation: Generation,
    stragglers: Stragglers,
}

impl Toolbox {
    /// Starts an empty toolbox.
    pub fn builder() -> ToolboxBuilder {
        ToolboxBuilder::default()
    }

    /// Every tool, whoever may use it.
    pub fn definitions(&self) -> impl Iterator<Item = Arc<Definition>> + use<> {
        let inventory = self.0.tools.update();
        (0..inventory.len())
            .filter_map(move |index| Some(inventory.tool_at(index)?.definition.clone()))
    }

    /// The tool of this name, whoever may use it.
    pub fn definition(&self, name: &str) -> Option<Arc<Definition>> {
        Some(self.0.tools.inventory().get(name)?.tool.definition.clone())
    }

    /// Has each [`ToolSet`](crate::ToolSet) fetch its changes. An agent does so before each
    /// request.
    pub async fn refresh(&self) {
        if !self.0.tools.is_fixed {
            self.0.tools.set.refresh().await;
        }
    }

    /// What it masks in results, and a journal should not store.
    pub fn secrets(&self) -> &Secrets {
        &self.0.secrets
    }

    fn rules(&self) -> &rules::Rules {
        &self.0.tools.rules
    }

    /// The name of the tool that reads a run's stored results.
    pub(crate) fn reader_name(&self) -> &'static str {
        if self.definition("read_result").is_some() { "read_stored_result" } else { "read_result" }
    }

    pub(crate) fn hooks(&self) -> &[Box<dyn Hook>] {
        &self.0.hooks
    }

    pub(crate) fn scope(&self, run: &Run) -> Arc<Scope> {
        let states = self.0.states.overlaid_with(&run.states);
        Arc::new(Scope { run: run.id.clone(), caller: run.caller.clone(), states })
    }

    pub(crate) fn offer(&self, scope: &Scope) -> Arc<Offer> {
        self.0.tools.offer(scope, &self.0.states)
    }

    pub(crate) fn next(&self, run: &Run) -> Next {
        let inventory = self.0.tools.inventory();
        run.next(|name| inventory.get(name).is_some_and(|it| it.tool.definition.writes()))
    }

    /// The call that this one stands for, which is most often itself.
    pub(crate) fn resolve(&self, call: &Arc<ToolCall>) -> Arc<ToolCall> {
        self.0.tools.set.resolve(call).map_or_else(|| call.clone(), Arc::new)
    }

    /// The calls that these stand for, unless those are the same.
    pub(crate) fn resolve_all(&self, calls: &[Arc<ToolCall>]) -> Option<Arc<[Arc<ToolCall>]>> {
        let mut resolved: Option<Vec<_>> = None;
        for (index, call) in calls.iter().enumerate() {
            if let Some(inner) = self.0.tools.set.resolve(call) {
                resolved.get_or_insert_with(|| calls.to_vec())[index] = Arc::new(inner);
            }
        }
        resolved.map(Into::into)
    }
}

impl fmt::Debug for Toolbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.definitions().map(|tool| tool.name.clone())).finish()
    }
}
