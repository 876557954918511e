//! Puts a case to a model, through the real loop and gate, with tools that do nothing.

use std::sync::Arc;

use haft::{
    Agent, AgentBuilder, BuildError, Caller, Definition, Model, Search, Toolbox, schema,
    text::{near_names, quoted},
};

use super::{Case, Trial, Verdict, chain};
use crate::{Error, stub::stub_toolbox};

/// How often a model may search before it must call or answer.
const MAX_SEARCHES: u32 = 4;

/// A model with a system prompt and tools: the thing that is measured.
pub struct Subject {
    model: Arc<dyn Model>,
    system: String,
    toolbox: Toolbox,
    search: Option<Search>,
    caller: Caller,
    settings: Box<dyn Fn(AgentBuilder) -> AgentBuilder + Send + Sync>,
}

impl Subject {
    /// Only the tools' definitions are taken, so that none can run.
    pub fn new<'a>(
        model: impl Model,
        system: &str,
        tools: impl IntoIterator<Item = &'a Definition>,
        search: Option<Search>,
    ) -> Result<Self, BuildError> {
        let toolbox = stub_toolbox(tools, search.clone())?;
        Ok(Self {
            model: Arc::new(model),
            system: system.into(),
            toolbox,
            search,
            caller: Caller::default(),
            settings: Box::new(|agent| agent),
        })
    }

    /// Whose tools the model gets.
    #[must_use]
    pub fn caller(self, caller: Caller) -> Self {
        Self { caller, ..self }
    }

    /// Changes the agent's settings, such as its budget of tokens.
    #[must_use]
    pub fn settings(
        self,
        change: impl Fn(AgentBuilder) -> AgentBuilder + Send + Sync + 'static,
    ) -> Self {
        Self { settings: Box::new(change), ..self }
    }

    /// Refuses a case that expects a tool or an argument which is not on offer, since no model
    /// could pass it.
    pub fn admit(&self, case: &Case) -> Result<(), Error> {
        let refuse = |name: &str, lacking: &str, known: Vec<&str>| {
            let near =
                near_names(name, known).first().map(|near| format!("; did you mean `{near}`?"));
            let name = quoted([name]);
            let near = near.unwrap_or_default();
            Err(Error::Setting(format!("case `{}` expects {name}, which {lacking}{near}", case.id)))
        };
        let all: Vec<_> = self.toolbox.definitions().collect();
        let tools = || all.iter().filter(|tool| tool.is_for(&self.caller));
        for call in case.rounds().flatten().filter(|_| case.tools.is_none()) {
            let Some(tool) = tools().find(|tool| tool.name == call.name) else {
                return refuse(
                    &call.name,
                    "is not on offer",
                    tools().map(|tool| &*tool.name).collect(),
                );
            };
            let fields: Vec<_> = schema::fields(&tool.parameters).map(|(name, _)| name).collect();
            let is_closed =
                tool.parameters.get("additionalProperties").is_none_or(|more| more == false);
            let mut expected = call.arguments.as_object().into_iter().flatten();
            if let Some((name, _)) = expected.find(|(name, _)| {
                is_closed && !fields.is_empty() && !fields.contains(&name.as_str())
            }) {
                return refuse(name, &format!("is no argument of `{}`", tool.name), fields);
            }
        }
        Ok(())
    }

    /// Follows a case until a reply is wrong, or all that it expects has come.
    pub async fn try_case(&self, case: &Case) -> Trial {
        match self.agent(case) {
            Ok(agent) => chain::follow(case, agent, &self.caller).await,
            Err(error) => {
                Trial { verdict: Verdict::Failed, ..case.judge(Vec::new(), error.to_string()) }
            }
        }
    }

    fn agent(&self, case: &Case) -> Result<Agent, BuildError> {
        let toolbox = case
            .tools
            .as_ref()
            .map_or(Ok(self.toolbox.clone()), |own| stub_toolbox(own, self.search.clone()))?;
        let system = format!("{}\n\n{}", self.system, case.system);
        let agent = Agent::builder(self.model.clone())
            .toolbox(toolbox)
            .system(system.trim())
            .max_rounds(MAX_SEARCHES + 1);
        (self.settings)(agent).build()
    }
}
