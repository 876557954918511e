//! Setting up an agent.

use std::sync::Arc;

use super::{Agent, Inner};
use crate::{
    Approver, BuildError, Hook, IntoTool, Limits, Model, Search, Secrets, Tool, ToolChoice,
    ToolSet, Toolbox, ToolboxBuilder, model::RequestOptions, run::Settings, text::quoted,
};

/// Collects an agent's tools and settings. Made by [`Agent::builder`].
#[must_use]
pub struct AgentBuilder {
    model: Box<dyn Model>,
    settings: Settings,
    own: Option<ToolboxBuilder>,
    shared: Option<Toolbox>,
}

impl AgentBuilder {
    pub(super) fn new(model: Box<dyn Model>) -> Self {
        let max_tokens = model.default_max_tokens();
        let options = RequestOptions { max_tokens, stream: true, ..RequestOptions::default() };
        let settings = Settings {
            system: None,
            limits: Limits::default(),
            options,
            compacts: true,
            window: None,
            prices: Vec::new(),
        };
        Self { model, settings, own: None, shared: None }
    }

    fn with_own(self, change: impl FnOnce(ToolboxBuilder) -> ToolboxBuilder) -> Self {
        Self { own: Some(change(self.own.unwrap_or_default())), ..self }
    }

    /// Adds a tool.
    pub fn tool(self, tool: impl IntoTool) -> Self {
        self.with_own(|toolbox| toolbox.tool(tool))
    }

    /// Adds several tools.
    pub fn tools(self, tools: impl IntoIterator<Item = Tool>) -> Self {
        self.with_own(|toolbox| toolbox.tools(tools))
    }

    /// See [`ToolboxBuilder::tool_set`].
    pub fn tool_set(self, set: impl ToolSet) -> Self {
        self.with_own(|toolbox| toolbox.tool_set(set))
    }

    /// See [`ToolboxBuilder::secrets`].
    pub fn secrets(self, secrets: Secrets) -> Self {
        self.with_own(|toolbox| toolbox.secrets(secrets))
    }

    /// See [`ToolboxBuilder::state`].
    pub fn state<T: Send + Sync + 'static>(self, state: T) -> Self {
        self.with_own(|toolbox| toolbox.state(state))
    }

    /// See [`ToolboxBuilder::allow`].
    pub fn allow(self, glob: impl Into<String>) -> Self {
        self.with_own(|toolbox| toolbox.allow(glob))
    }

    /// See [`ToolboxBuilder::rule`].
    pub fn rule(self, rule: crate::Rule) -> Self {
        self.with_own(|toolbox| toolbox.rule(rule))
    }

    /// See [`ToolboxBuilder::approver`].
    pub fn approver(self, approver: impl Approver) -> Self {
        self.with_own(|toolbox| toolbox.approver(approver))
    }

    /// Adds a hook.
    pub fn hook(self, hook: impl Hook) -> Self {
        self.with_own(|toolbox| toolbox.hook(hook))
    }

    /// See [`ToolboxBuilder::search`].
    pub fn search(self, search: Search) -> Self {
        self.with_own(|toolbox| toolbox.search(search))
    }

    /// Uses a toolbox that is already built, in place of the methods above.
    pub fn toolbox(self, toolbox: Toolbox) -> Self {
        Self { shared: Some(toolbox), ..self }
    }

    /// Sets the system prompt.
    pub fn system(mut self, prompt: impl Into<String>) -> Self {
        let prompt = prompt.into();
        self.settings.system = (!prompt.trim().is_empty()).then(|| prompt.into());
        self
    }

    /// Sets all the limits of a turn.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.settings.limits = limits;
        self
    }

    /// Sets [`Limits::max_rounds`].
    pub fn max_rounds(mut self, rounds: u32) -> Self {
        self.settings.limits.max_rounds = rounds;
        self
    }

    /// The budget of each reply. One that is cut off inside a call is asked for again with
    /// twice as much, at most twice.
    pub fn max_tokens(mut self, tokens: u32) -> Self {
        self.settings.options.max_tokens = Some(tokens);
        self
    }

    /// The choice with which each turn begins. A forced one returns to auto once it is met.
    pub fn tool_choice(mut self, choice: ToolChoice) -> Self {
        self.settings.options.tool_choice = choice;
        self
    }

    /// Whether one reply may hold several calls. If not, only its first runs. On by default.
    pub fn parallel_calls(mut self, parallel: bool) -> Self {
        self.settings.options.parallel_calls = parallel;
        self
    }

    /// Whether replies are streamed, which lets reads start early. On by default.
    pub fn stream(mut self, stream: bool) -> Self {
        self.settings.options.stream = stream;
        self
    }

    /// Sets [`Limits::max_cost`]. Building fails if the price of a model is unknown.
    pub fn max_cost(mut self, dollars: f64) -> Self {
        self.settings.limits.max_cost = Some(dollars);
        self
    }

    /// Gives a model a price in place of the table's. `model` is its name, or its
    /// [id](crate::model::ModelInfo::id).
    pub fn price(mut self, model: impl Into<String>, price: crate::model::Price) -> Self {
        self.settings.prices.push((model.into(), price));
        self
    }

    /// The model's context window, in tokens. By default it is the price table's, or is learned
    /// from a refusal.
    pub fn context_window(mut self, tokens: u64) -> Self {
        self.settings.window = Some(tokens);
        self
    }

    /// Whether old results are cleared, and the history summarised, as the window fills. On by
    /// default. Without it a full window stops the run.
    pub fn compaction(mut self, on: bool) -> Self {
        self.settings.compacts = on;
        self
    }

    fn check_money(&self) -> Result<(), BuildError> {
        let refuse = |message| Err(BuildError::Setting(message));
        if let Some((model, _)) = self.settings.prices.iter().find(|(_, it)| !it.is_valid()) {
            return refuse(format!("the price of `{model}` must be numbers, and none negative"));
        }
        let Some(limit) = self.settings.limits.max_cost else { return Ok(()) };
        if limit.is_nan() || limit <= 0.0 {
            return refuse("max_cost must be more than 0".into());
        }
        let mut models = self.model.models().into_iter().map(|it| self.settings.describe(it));
        match models.find(|model| model.cost(Default::default(), crate::run::now()).is_none()) {
            Some(model) => Err(BuildError::UnknownPrice { model: model.id() }),
            None => Ok(()),
        }
    }

    /// Checks the tools and settings.
    pub fn build(self) -> Result<Agent, BuildError> {
        self.check_money()?;
        let toolbox = match (self.shared, self.own) {
            (Some(shared), None) => shared,
            (None, own) => own.unwrap_or_default().build()?,
            (Some(_), Some(_)) => {
                return Err(BuildError::Setting(
                    "this agent was given a built toolbox, so its tools, state, allow list, \
                     approver and hooks belong on that toolbox's builder"
                        .into(),
                ));
            }
        };
        if let ToolChoice::Tool(name) = &self.settings.options.tool_choice
            && toolbox.definitions().all(|tool| tool.name != *name)
        {
            let message = format!("tool_choice names {}, which is not a tool", quoted([name]));
            return Err(BuildError::Setting(message));
        }
        let Self { model, settings, .. } = self;
        Ok(Agent(Arc::new(Inner { model, toolbox, settings, output_schemas: Default::default() })))
    }
}
