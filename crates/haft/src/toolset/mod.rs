//! Sets of tools that can change between rounds, and wrappers around them.

mod chain;
mod derived;
mod search;

use std::sync::Arc;

use async_trait::async_trait;
pub(crate) use chain::Chain;
use derived::{Derived, Mapped};
use globset::{Glob, GlobSet};
use parking_lot::RwLock;
pub(crate) use search::Catalog;
pub use search::Search;
use search::Searchable;

use crate::{BuildError, Definition, Tool, ToolCall};

/// Tools that a [`Toolbox`](crate::Toolbox) looks at again before each request.
///
/// ```
/// use haft::{ToolList, ToolSet, Toolbox};
///
/// /// Says what time it is.
/// #[haft::tool(read)]
/// async fn time() -> u32 { 12 }
///
/// let tools = ToolList::default();
/// let renamed = tools.clone().map(|tool| {
///     let name = format!("clock_{}", tool.definition().name);
///     tool.name(name)
/// });
/// let toolbox = Toolbox::builder().tool_set(renamed).build()?;
/// tools.replace([time()]);
/// assert!(toolbox.definitions().any(|tool| tool.name == "clock_time"));
/// # Ok::<(), haft::BuildError>(())
/// ```
#[async_trait]
pub trait ToolSet: Send + Sync + 'static {
    /// The tools that can be called now. A toolbox compiles only those that are new to it, and
    /// looks at none if it gets the same `Arc` as before.
    fn tools(&self) -> Arc<[Tool]>;

    /// Fetches any changes. It is awaited before each request to a model.
    async fn refresh(&self) {}

    /// What a model is shown of these tools. It is asked once for each distinct list.
    fn offer(&self, tools: &[Candidate<'_>]) -> Vec<Arc<Definition>> {
        let existing = tools.iter().filter(|candidate| candidate.exists);
        existing.map(|candidate| candidate.tool.definition.clone()).collect()
    }

    /// The call that this one stands for, if it only passes on to another tool. The gate judges
    /// that call in its place.
    fn resolve(&self, _call: &ToolCall) -> Option<ToolCall> {
        None
    }

    /// Changes or drops each tool, whenever the set changes.
    fn filter_map(
        self,
        change: impl Fn(Tool) -> Option<Tool> + Send + Sync + 'static,
    ) -> impl ToolSet
    where
        Self: Sized,
    {
        Mapped { inner: self, change, derived: Derived::default() }
    }

    /// Changes each tool, as in renaming or [wrapping](Tool::wrap) it.
    fn map(self, change: impl Fn(Tool) -> Tool + Send + Sync + 'static) -> impl ToolSet
    where
        Self: Sized,
    {
        self.filter_map(move |tool| Some(change(tool)))
    }

    /// Keeps only some tools. For a condition that changes within a run, use [`Tool::when`].
    fn filter(self, keep: impl Fn(&Definition) -> bool + Send + Sync + 'static) -> impl ToolSet
    where
        Self: Sized,
    {
        self.filter_map(move |tool| keep(tool.definition()).then_some(tool))
    }

    /// Puts the tools behind `search_tools` and `call_tool` when they are too many to show. Filter
    /// and rename them first.
    fn searchable(self, search: Search) -> Result<impl ToolSet, BuildError>
    where
        Self: Sized,
    {
        Searchable::new(self, search)
    }
}

#[async_trait]
impl<S: ToolSet + ?Sized> ToolSet for Arc<S> {
    fn tools(&self) -> Arc<[Tool]> {
        S::tools(self)
    }

    async fn refresh(&self) {
        S::refresh(self).await;
    }

    fn offer(&self, tools: &[Candidate<'_>]) -> Vec<Arc<Definition>> {
        S::offer(self, tools)
    }

    fn resolve(&self, call: &ToolCall) -> Option<ToolCall> {
        S::resolve(self, call)
    }
}

/// A tool that a model may be shown.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Candidate<'a> {
    /// The tool.
    pub tool: &'a Tool,
    /// Whether the caller's roles and the tool's condition allow it now.
    pub exists: bool,
}

/// A list of tools that the application can replace at any time. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct ToolList(Arc<RwLock<Arc<[Tool]>>>);

impl ToolList {
    /// A list of these tools.
    pub fn new(tools: impl IntoIterator<Item = Tool>) -> Self {
        Self(Arc::new(RwLock::new(tools.into_iter().collect())))
    }

    /// Each run gets the new tools with its next request.
    pub fn replace(&self, tools: impl IntoIterator<Item = Tool>) {
        let tools = tools.into_iter().collect();
        *self.0.write() = tools;
    }
}

impl ToolSet for ToolList {
    fn tools(&self) -> Arc<[Tool]> {
        self.0.read().clone()
    }
}

pub(crate) fn glob_set(setting: &str, globs: &[String]) -> Result<GlobSet, BuildError> {
    let globs: Result<Vec<_>, _> = globs.iter().map(|glob| Glob::new(glob)).collect();
    globs.and_then(GlobSet::new).map_err(|error| BuildError::Setting(format!("{setting}: {error}")))
}
