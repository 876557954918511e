//! Makes a run's next request.

use std::sync::Arc;

use super::{Expectation, Limits, Run};
use crate::{
    OutputMode, OutputSchema, ToolChoice,
    model::{ModelInfo, Offer, Price, Request, RequestOptions},
};

/// What an agent asks of all its runs.
#[derive(Debug)]
pub(crate) struct Settings {
    pub system: Option<Arc<str>>,
    pub limits: Limits,
    /// Those with which each turn begins.
    pub options: RequestOptions,
    pub compacts: bool,
    /// In tokens.
    pub window: Option<u64>,
    /// By a model's id or name.
    pub prices: Vec<(String, Price)>,
}

impl Settings {
    /// A model with the price and window that the user has given it.
    pub fn describe(&self, mut model: Arc<ModelInfo>) -> Arc<ModelInfo> {
        let mut prices = self.prices.iter();
        if let Some((_, price)) =
            prices.rfind(|(name, _)| *name == model.name || *name == model.id())
        {
            Arc::make_mut(&mut model).price = Some(*price);
        }
        if self.window.is_some() {
            Arc::make_mut(&mut model).window = self.window;
        }
        model
    }
}

impl Run {
    /// The choice of the next request. A forced one returns to auto once it is met.
    pub(crate) fn tool_choice(&self, settings: &Settings) -> ToolChoice {
        match &settings.options.tool_choice {
            choice if choice.is_forced() && self.turn.met_choice => ToolChoice::Auto,
            choice => choice.clone(),
        }
    }

    /// The next request, and what its reply is to be [judged](Self::receive) by.
    pub(crate) fn request<'a>(
        &mut self,
        settings: &'a Settings,
        mut options: RequestOptions,
        mut tools: Arc<Offer>,
        output: Option<&'a OutputSchema>,
    ) -> (Request, Expectation<'a>) {
        self.note_shown(&tools);
        options.max_tokens =
            options.max_tokens.max(self.turn.raised_budget).max(self.proven_budget);

        let mut output_tool = None;
        match output {
            Some(output) if self.needs_output_tool(output, &tools) => {
                let must_answer = self.must_answer(&options.tool_choice, &tools);
                tools = output.add_tool(&tools);
                output_tool = tools.definitions().last().map(|tool| tool.name.clone());
                if must_answer && let Some(name) = &output_tool {
                    options.tool_choice = ToolChoice::Tool(name.clone());
                }
            }
            Some(output) => options.format = Some(output.shown().clone()),
            None => {}
        }

        let tool_choice = options.tool_choice.clone();
        if tool_choice.is_forced() && self.turn.cannot_force {
            self.note(tool_choice.instruction());
            options.tool_choice = ToolChoice::Auto;
        }
        let expected = Expectation {
            tools: tools.clone(),
            tool_choice,
            sent: options.clone(),
            output,
            output_tool,
            settings,
        };
        let system = settings.system.clone();
        (Request { system, messages: self.visible().view(), tools, options }, expected)
    }

    /// Notes that the model is about to see these tools, if a stranger described any.
    pub(crate) fn note_shown(&mut self, tools: &Offer) {
        if let Some(name) = &tools.first_untrusted
            && !self.trust.is_untrusted()
        {
            self.note_untrusted(format!("the description of `{name}`"));
        }
    }

    fn needs_output_tool(&self, output: &OutputSchema, tools: &Offer) -> bool {
        match output.mode {
            OutputMode::Native => false,
            OutputMode::Tool => true,
            // A wrong shape means that the server ignored the format.
            OutputMode::Auto => {
                self.turn.cannot_format
                    || self.turn.output_failed_schema
                    || !tools.definitions().is_empty()
            }
        }
    }

    /// Whether nothing else is left to call, or the model has answered in prose.
    fn must_answer(&self, choice: &ToolChoice, tools: &Offer) -> bool {
        match choice {
            ToolChoice::None => true,
            ToolChoice::Auto => tools.definitions().is_empty() || self.turn.output_failed_schema,
            ToolChoice::Any | ToolChoice::Tool(_) => false,
        }
    }
}
