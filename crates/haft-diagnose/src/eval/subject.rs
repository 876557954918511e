//! Puts a case to a model, through the real loop and gate, with tools that do nothing.

use std::sync::Arc;

use haft::{
    Agent, AgentBuilder, BuildError, Caller, Definition, Model, Next, Run, Search, Stop,
    StopReason, ToolCall, ToolResult, Toolbox, Value,
    run::{Entry, Record, Rejection},
    schema,
    text::{near_names, quoted},
};

use super::{Call, Case, Trial, Verdict};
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
            let (name, near) = (quoted([name]), near.unwrap_or_default());
            Err(Error::Setting(format!("case `{}` expects {name}, which {lacking}{near}", case.id)))
        };
        let all: Vec<_> = self.toolbox.definitions().collect();
        let tools = || all.iter().filter(|tool| tool.is_for(&self.caller));
        for call in case.expect.iter().filter(|_| case.tools.is_none()) {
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
                Some((_, stop)) if botched_a_call(&stop) => {
                    let verdict = if case.expect.is_empty() {
                        Verdict::NeedlessCall
                    } else {
                        Verdict::InvalidArguments
                    };
                    return Trial { verdict, ..case.judge(calls, stop.detail) };
                }
                // Nobody can tell whether a call would have followed.
                Some((StopReason::MaxTokens, stop)) if was_retried(&run) => {
                    return failed(stop.to_string());
                }
                // It only ever searched.
                Some((StopReason::MaxRounds | StopReason::MaxRepeats, stop))
                    if case.expect.is_empty() =>
                {
                    return Trial {
                        verdict: Verdict::NeedlessCall,
                        ..case.judge(calls, stop.detail)
                    };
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
            .map_or(Ok(self.toolbox.clone()), |own| stub_toolbox(own, self.search.clone()))?;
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
        Ok(mut arguments @ Value::Object(_)) if !result.is_error() => {
            remove_defaults(&mut arguments, &call.arguments);
            Call { name, arguments, refusal: None }
        }
        _ => Call { name, arguments: call.arguments.clone(), refusal: Some(result.text().into()) },
    }
}

/// A default is not the model's choice.
fn remove_defaults(repaired: &mut Value, given: &Value) {
    match (repaired, given) {
        (Value::Object(fields), Value::Object(_)) => fields.retain(|key, field| {
            remove_defaults(field, &given[key]);
            !given[key].is_null()
        }),
        (Value::Array(items), Value::Array(given)) => {
            items.iter_mut().zip(given).for_each(|(item, given)| remove_defaults(item, given))
        }
        // The gate decodes what came as JSON text.
        (repaired, Value::String(json)) if !repaired.is_string() => {
            serde_json::from_str(json).iter().for_each(|given| remove_defaults(repaired, given))
        }
        _ => {}
    }
}

/// Whether the model tried to call, and wrote nothing that could be read as a call.
fn botched_a_call(stop: &Stop) -> bool {
    stop.reason == StopReason::InvalidOutput || stop.rejection == Some(Rejection::CutOffInCall)
}

/// Whether a reply was cut off where it could not be read as an answer.
fn was_retried(run: &Run) -> bool {
    let raised =
        |entry: &Entry| matches!(entry.record, Record::Discarded { raised_budget: Some(_), .. });
    run.entries().iter().any(raised)
}
