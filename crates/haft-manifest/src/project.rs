//! A manifest whose tools are ready.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use globset::Glob;
use haft::{
    BuildError, Caller, Limits, Rule, Search, Secrets, Tool, ToolSet, Toolbox, ToolboxBuilder,
    text::quoted,
};
use indexmap::IndexSet;

use crate::{
    Environment, Error,
    error::Result,
    fault::{Fault, ManifestText, Span},
    format,
    options::ModelSettings,
};

type Extension = dyn Fn(ToolboxBuilder) -> ToolboxBuilder + Send + Sync;

/// A [`Manifest`](crate::Manifest) that has been connected. Clones share its servers, which run
/// until the last clone, and the last toolbox made from one, is dropped.
#[derive(Clone)]
pub struct Project {
    /// Absolute.
    pub(crate) path: Option<PathBuf>,
    pub(crate) source: ManifestText,
    pub(crate) environment: Environment,
    pub(crate) model: ModelSettings,
    pub(crate) fallbacks: Vec<ModelSettings>,
    pub(crate) prices: Vec<(String, haft::model::Price)>,
    pub(crate) context: format::Context,
    pub(crate) system: String,
    pub(crate) limits: Limits,
    pub(crate) search: Option<Search>,
    pub(crate) allow: Vec<String>,
    pub(crate) rules: Vec<(Rule, Span)>,
    pub(crate) lint: format::Lint,
    pub(crate) serve: format::Serve,
    /// Each with the place that declares it.
    pub(crate) tools: Vec<(Tool, Span)>,
    /// How many of those come first, and are no server's.
    pub(crate) own_tools: usize,
    /// The rest, as they may change.
    pub(crate) servers: Vec<Arc<dyn ToolSet>>,
    /// The tools of MCP servers that cannot be used.
    pub(crate) set_aside: Vec<(haft_mcp::SetAside, Span)>,
    pub(crate) extensions: Vec<Arc<Extension>>,
}

impl Project {
    pub(crate) fn empty() -> Self {
        Self {
            path: None,
            source: ManifestText::default(),
            environment: Environment::default(),
            model: ModelSettings::default(),
            fallbacks: Vec::new(),
            prices: Vec::new(),
            context: Default::default(),
            system: String::new(),
            limits: Limits::default(),
            search: None,
            allow: Vec::new(),
            rules: Vec::new(),
            lint: Default::default(),
            serve: Default::default(),
            tools: Vec::new(),
            own_tools: 0,
            servers: Vec::new(),
            set_aside: Vec::new(),
            extensions: Vec::new(),
        }
    }

    /// Adds to each of its toolboxes: tools in Rust, state, hooks or an approver.
    #[must_use]
    pub fn extend(
        mut self,
        add: impl Fn(ToolboxBuilder) -> ToolboxBuilder + Send + Sync + 'static,
    ) -> Self {
        self.extensions.push(Arc::new(add));
        self
    }

    /// Offers every tool, however many there are.
    #[must_use]
    pub fn without_search(self) -> Self {
        Self { search: None, ..self }
    }

    /// The manifest's absolute path, unless it is the empty one.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// The system prompt, which may be empty.
    pub fn system(&self) -> &str {
        &self.system
    }

    /// When its tools go behind search.
    pub fn search(&self) -> Option<&Search> {
        self.search.as_ref()
    }

    /// The credentials in all that it has read, and the vendors' keys.
    pub fn secrets(&self) -> Result<Secrets> {
        Ok(self.environment.secrets()?)
    }

    /// Its tools. Those that match `allow` need no approval, like those in the manifest's list.
    pub fn toolbox(&self, allow: &[String]) -> Result<Toolbox> {
        let own = self.tools[..self.own_tools].iter().map(|(tool, _)| tool.clone());
        let mut builder = Toolbox::builder().tools(own).secrets(self.secrets()?);
        for server in &self.servers {
            builder = builder.tool_set(server.clone());
        }
        for glob in self.allow.iter().chain(allow) {
            builder = builder.allow(glob);
        }
        for (rule, _) in &self.rules {
            builder = builder.rule(rule.clone());
        }
        if let Some(search) = &self.search {
            builder = builder.search(search.clone());
        }
        for extend in &self.extensions {
            builder = extend(builder);
        }
        builder.build().map_err(|error| {
            let span = match &error {
                BuildError::Tool { name, .. } => {
                    let declared = self.tools.iter().rfind(|(it, _)| it.definition().name == *name);
                    declared.map(|(_, span)| span.clone())
                }
                BuildError::Rule { index, .. } => {
                    self.rules.get(*index).map(|(_, span)| span.clone())
                }
                _ => return error.into(),
            };
            self.explain(Fault { message: error.to_string(), span })
        })
    }

    /// Refuses a role, or a glob to allow, that names nothing, which is most likely a slip.
    pub fn check_names(&self, caller: &Caller, allow: &[String]) -> Result<()> {
        let tools = || self.tools.iter().map(|(tool, _)| tool.definition());
        let roles: IndexSet<_> = tools().flat_map(|tool| tool.roles.iter().flatten()).collect();
        if let Some(role) = caller.roles.iter().find(|role| !roles.contains(role)) {
            let known = if roles.is_empty() {
                "no tool has `roles`".into()
            } else {
                format!("the roles are {}", quoted(roles))
            };
            return Err(Error::invalid(format!("unknown role `{role}`; {known}")));
        }
        for glob in allow {
            let glob =
                Glob::new(glob).map_err(|error| Error::invalid(format!("--allow: {error}")))?;
            if !self.has_match(&glob) {
                return Err(Error::invalid(format!(
                    "--allow {glob} matches no tool; `haft tools` lists them"
                )));
            }
        }
        Ok(())
    }

    pub(crate) fn has_match(&self, glob: &Glob) -> bool {
        let matcher = glob.compile_matcher();
        self.tools.iter().any(|(tool, _)| matcher.is_match(&tool.definition().name))
    }

    pub(crate) fn explain(&self, fault: Fault) -> Error {
        let message = self.source.explain(fault);
        Error::invalid(self.secrets().unwrap_or_default().mask(&message))
    }
}
