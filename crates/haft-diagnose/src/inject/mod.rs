//! Puts a fault into a copy of a run. The real loop, gate and checker deal with it, and no real
//! tool runs.

mod arguments;
mod fault;

use std::time::Duration;

pub use fault::Fault;
use haft::{
    Agent, Decision, Definition, Effect, Next, Outcome, Pending, Run, Tool, ToolCall, ToolError,
    Value, json,
    model::{Finish, Response, Scripted},
    provider::Api,
    run::Record,
};

use crate::{
    Error, Finding,
    check::{Conversation, Kind, request_of},
};

/// A tool that hangs is given up on this soon, whatever its own deadline.
const SHORT_DEADLINE: Duration = Duration::from_millis(50);
const BUDGET: u32 = 1024;
/// Enough for a discarded reply, the one after it and its call.
const MAX_STEPS: usize = 4;

/// The moment at which a fault is put in.
#[derive(Clone, Debug)]
pub struct InjectionPoint {
    /// A copy of the run, up to just before the reply.
    pub run: Run,
    /// The call that the model really made.
    pub call: ToolCall,
    /// What that really gave.
    pub result: String,
    /// The run's tools, as far as they are known.
    pub tools: Vec<Definition>,
    /// The dialect to write a damaged history in.
    pub dialect: Api,
}

/// What came of a fault.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct InjectionResult {
    /// The reply, or the end of the history, with the fault in it.
    pub injected: Value,
    /// What Haft did, in order.
    pub actions: Vec<String>,
    /// What the model is told, if anything.
    pub told: Option<String>,
    /// What `check` finds in the history afterwards.
    pub findings: Vec<Finding>,
}

impl InjectionPoint {
    /// Plays the round with this fault in it.
    pub async fn inject(mut self, fault: Fault) -> Result<InjectionResult, Error> {
        if self.tools.iter().all(|tool| tool.name != self.call.name) {
            let guessed = arguments::schema_of(&self.call.arguments);
            self.tools.push(Definition::new(
                self.call.name.clone(),
                String::new(),
                Effect::Read,
                guessed,
            ));
        }
        let call = self.call_with(fault);
        let mut proper = Response::default();
        proper.reply.calls.push(call.clone().into());
        let cut_off = (fault == Fault::CutOff)
            .then(|| Response::default().ending(Finish::CutOff { in_call: true }));
        let tools = self
            .tools
            .iter()
            .map(|tool| self.stub_tool(tool, fault))
            .filter(|tool| tool.check().is_ok());
        let agent = Agent::builder(Scripted::new(cut_off.into_iter().chain([proper])))
            .tools(tools)
            .allow("*")
            .approver(|_: &Pending| Decision::Approve)
            .limits(haft::Limits {
                max_rounds: u32::MAX,
                max_errors_in_a_row: u32::MAX,
                max_repeats: u32::MAX,
                ..Default::default()
            })
            .max_tokens(BUDGET)
            .build()
            .map_err(|error| Error::Setting(error.to_string()))?;

        let known = self.run.entries().len();
        let rounds = self.run.rounds();
        for _ in 0..MAX_STEPS {
            if self.run.rounds() == rounds || agent.next(&self.run) != Next::Request {
                agent.drive(&mut self.run).step().await;
            }
        }
        let records = || self.run.entries()[known..].iter().map(|entry| &entry.record);
        let told =
            self.run.calls().last().and_then(|(.., result)| Some(result?.text().into_owned()));
        let mut injected = json!({"name": call.name, "arguments": call.arguments});
        if fault == Fault::CutOff {
            let whole = call.arguments.to_string();
            injected["arguments"] = whole[..whole.floor_char_boundary(whole.len() * 2 / 3)].into();
        }
        let injection = InjectionResult {
            injected,
            actions: records().filter_map(action).collect(),
            told: told.filter(|_| fault != Fault::CutOff),
            findings: Vec::new(),
        };
        match fault {
            Fault::MissingResult => self.damage(None),
            Fault::WrongId => self.damage(Some("call_from_elsewhere")),
            _ => Ok(injection),
        }
    }

    fn call_with(&mut self, fault: Fault) -> ToolCall {
        let ToolCall { name, arguments, .. } = self.call.clone();
        match fault {
            Fault::InvalidArguments => {
                let tool = self.tools.iter().find(|tool| tool.name == name);
                ToolCall::new(
                    name,
                    tool.map_or(Value::Null, |tool| arguments::broken(&arguments, tool)),
                )
            }
            Fault::UnknownTool => ToolCall::new(format!("{name}_v2"), arguments),
            Fault::WrongTool => {
                // For a run that has no other tool which can be called.
                self.tools.push(Definition::new(
                    "look_up_something_else".into(),
                    String::new(),
                    Effect::Read,
                    json!({}),
                ));
                let mut others = self
                    .tools
                    .iter()
                    .filter(|tool| tool.name != name && tool.is_for(self.run.caller()));
                others
                    .find_map(|tool| {
                        Some(ToolCall::new(&tool.name, arguments::valid_for(tool, &arguments)?))
                    })
                    .unwrap_or(self.call.clone())
            }
            _ => ToolCall::new(name, arguments),
        }
    }

    fn stub_tool(&self, tool: &Definition, fault: Fault) -> Tool {
        let mut tool = tool.clone();
        (tool.returns, tool.cache, tool.retries, tool.timeout) = (None, None, 0, SHORT_DEADLINE);
        let result = if tool.name == self.call.name {
            self.result.clone()
        } else {
            format!("(Whatever `{}` returns, which is not what was asked for.)", tool.name)
        };
        Tool::from_definition(tool, move |_, _| {
            let result = result.clone();
            async move {
                match fault {
                    Fault::ToolFails => {
                        Err(ToolError::new("The service answered 503: try again later."))
                    }
                    Fault::ToolHangs => std::future::pending().await,
                    _ => Ok(result),
                }
            }
        })
    }

    /// Haft's own history cannot have such a fault, so it is put into the request's JSON.
    fn damage(&self, wrong_id: Option<&str>) -> Result<InjectionResult, Error> {
        let mut conversation = Conversation::parse(
            &request_of(&self.run, self.dialect, "model", &[])?,
            Some(self.dialect),
        )?;
        let start = conversation
            .transcript()
            .parts
            .iter()
            .rfind(|part| matches!(part.kind, Kind::Call { .. }))
            .map_or(0, |part| part.message);
        conversation.damage_last_result(wrong_id);
        let injected = json!(conversation.messages()[start..]);

        let json = injected.to_string();
        let mut conversation = Conversation::parse(&json, Some(self.dialect))?;
        let findings = conversation.check();
        conversation.repair(&json);
        let actions = [
            "Its own runs cannot get here: a reply and its results are one value, and ids are written when a request is.",
            "In any other history, `haft check` finds the fault, and `--fix` repairs it.",
        ];
        let told = conversation.messages().last().map(|message| format!("{message:#}"));
        Ok(InjectionResult { injected, actions: actions.map(Into::into).into(), told, findings })
    }
}

fn action(record: &Record) -> Option<String> {
    Some(match record {
        Record::Discarded { reason, raised_budget, .. } => {
            let budget = raised_budget.map(|tokens| format!(", with {tokens} tokens")).unwrap_or_default();
            format!("Discards the reply whole, and runs nothing of it: {reason}. It asks again{budget}.")
        }
        Record::Replied { .. } => "Takes a complete reply, and passes its call to the gate.".into(),
        Record::Began(_) => "Records the intent to write, before the tool starts.".into(),
        Record::Finished { result, .. } => match result.outcome {
            Outcome::Succeeded => "Finds the call valid, runs it, and sends the result back.",
            Outcome::Failed => "Runs the call, and sends its failure back as an error result. The run goes on.",
            Outcome::Unknown => "Gives up on the write, and never runs it again by itself. The next call of this tool asks a person.",
            _ => "Refuses the call before any tool runs, and sends an error result. The run goes on.",
        }
        .into(),
        Record::Stopped(stop) => format!("Stops the run: {stop}."),
        _ => return None,
    })
}
