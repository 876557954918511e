//! Puts a case to a model, through the real loop and gate, with tools that do nothing.

use std::sync::Arc;

use haft::{
    Agent, AgentBuilder, BuildError, Caller, Definition, Model, Next, Run, Search, StopReason,
    ToolCall, ToolResult, Toolbox, Value,
    text::{near_names, quoted},
};

use super::{Call, Case, Trial, Verdict};
use crate::{Error, stand_in::inert};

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
        let toolbox = inert(tools, search.clone())?;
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

    /// Refuses a case that expects a tool which is not on offer, since no model could pass it.
    pub fn admit(&self, case: &Case) -> Result<(), Error> {
        let names = || {
            self.toolbox
                .definitions()
                .filter(|tool| tool.is_for(&self.caller))
                .map(|tool| tool.name.as_str())
        };
        let absent = case
            .expect
            .iter()
            .find(|call| case.tools.is_none() && names().all(|name| name != call.name));
        absent.map_or(Ok(()), |call| {
            let near = near_names(&call.name, names())
                .first()
                .map(|near| format!("; did you mean `{near}`?"));
            Err(Error::Setting(format!(
                "case `{}` expects {}, which is not on offer{}",
                case.id,
                quoted([&call.name]),
                near.unwrap_or_default()
            )))
        })
    }

    /// Asks once, and judges the first reply that does more than search.
    pub async fn try_case(&self, case: &Case) -> Trial {
        let failed =
            |why: String| Trial { verdict: Verdict::Failed, ..case.judge(Vec::new(), why) };
        let agent = match self.agent(case) {
            Ok(agent) => agent,
            Err(error) => return failed(error.to_string()),
        };
        let mut run = Run::new(self.caller.clone());
        run.prompt(&case.prompt);
        let is_search = |call: &ToolCall| {
            call.name == Search::TOOL
                && agent.toolbox().definitions().all(|tool| tool.name != call.name)
        };
        let calls = loop {
            let stop = agent.drive(&mut run).step().await;
            let made = run.calls().filter(|(_, call, _)| !is_search(call));
            let calls: Vec<_> =
                made.filter_map(|(_, call, result)| Some(seen(call, result?))).collect();
            match stop.map(|stop| (stop.reason, stop)) {
                _ if !calls.is_empty() && !matches!(agent.next(&run), Next::Reads(_)) => {
                    break calls;
                }
                Some((
                    StopReason::ProviderError | StopReason::ContextFull | StopReason::SetupError,
                    stop,
                )) => return failed(stop.to_string()),
                // It tried to call, and wrote nothing that could be read as a call.
                Some((StopReason::InvalidOutput, stop)) => {
                    let verdict = if case.expect.is_empty() {
                        Verdict::NeedlessCall
                    } else {
                        Verdict::InvalidArguments
                    };
                    return Trial { verdict, ..case.judge(calls, stop.detail) };
                }
                Some(_) => break calls,
                None => {}
            }
        };
        case.judge(calls, run.text())
    }

    fn agent(&self, case: &Case) -> Result<Agent, BuildError> {
        let toolbox = case
            .tools
            .as_ref()
            .map_or(Ok(self.toolbox.clone()), |own| inert(own, self.search.clone()))?;
        let system = format!("{}\n\n{}", self.system, case.system);
        let agent = Agent::builder(self.model.clone())
            .toolbox(toolbox)
            .system(system.trim())
            .max_rounds(MAX_SEARCHES + 1);
        (self.settings)(agent).build()
    }
}

fn seen(call: &ToolCall, result: &ToolResult) -> Call {
    let name = call.name.clone();
    match serde_json::from_str(&result.text()) {
        Ok(Value::Object(mut repaired)) if !result.is_error() => {
            // A default is not the model's choice.
            repaired.retain(|key, _| call.arguments.get(key).is_some_and(|given| !given.is_null()));
            Call { name, arguments: repaired.into(), refusal: None }
        }
        _ => Call { name, arguments: call.arguments.clone(), refusal: Some(result.text().into()) },
    }
}
