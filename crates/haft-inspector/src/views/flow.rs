//! Stepping through a flow, and injecting faults into it.

use std::ops::Range;

use askama::Template;
use axum::{
    extract::{Path, Query, State},
    http::header::CONTENT_TYPE,
    response::IntoResponse,
};
use haft::{Run, Value, json};
use haft_diagnose::{
    Class,
    inject::{Fault, InjectionResult},
};
use serde::Deserialize;

use super::{Page, Problem, Shared, render};
use crate::{
    flow::{Call, Flow, Kind, LESSON, Step, timeline::duration},
    show::{Json, one_line_preview, readable},
};

/// How many steps the diagram holds at a time, so that a long run opens as fast as a short one.
const WINDOW: usize = 100;
/// How many of a request's messages are shown in place.
const LAST_MESSAGES: usize = 2;

#[derive(Template)]
#[template(path = "flow.html")]
struct FlowPage<'a> {
    token: &'a str,
    id: &'a str,
    flow: &'a Flow,
    at: usize,
    step: &'a Step,
    window: Range<usize>,
    query: &'a StepQuery,
    injection: Option<InjectionResult>,
}

#[derive(Deserialize)]
pub struct StepQuery {
    /// A number, or anything else for the last step.
    step: Option<String>,
    fault: Option<Fault>,
    guess: Option<Class>,
}

impl StepQuery {
    fn step_of<'a>(&self, flow: &'a Flow) -> Result<(usize, &'a Step), Problem> {
        let at = self
            .step
            .as_ref()
            .map_or(0, |step| step.parse().unwrap_or(usize::MAX))
            .min(flow.steps.len().saturating_sub(1));
        Ok((
            at,
            flow.steps.get(at).ok_or(Problem::refused("Nothing has happened in this run yet."))?,
        ))
    }
}

pub async fn show(
    State(app): Shared,
    Path(id): Path<String>,
    Query(query): Query<StepQuery>,
) -> Page {
    let flow = app.flow(&id).await?;
    let (at, step) = query.step_of(&flow)?;
    let injection = match query
        .fault
        .and_then(|fault| Some((fault, flow.injection_point(flow.turn_with_calls(step)?)?)))
    {
        Some((fault, scene)) => Some(scene.inject(fault).await.map_err(Problem::failed)?),
        None => None,
    };
    let window = at - at % WINDOW..flow.steps.len().min(at - at % WINDOW + WINDOW);
    render(FlowPage {
        token: &app.token,
        id: &id,
        flow: &flow,
        at,
        step,
        window,
        query: &query,
        injection,
    })
}

pub async fn whole_json(
    State(app): Shared,
    Path(id): Path<String>,
    Query(query): Query<StepQuery>,
) -> Page {
    let flow = app.flow(&id).await?;
    let json = json_of(&flow, query.step_of(&flow)?.1, usize::MAX);
    Ok(([(CONTENT_TYPE, "application/json")], format!("{json:#}")).into_response())
}

/// Of a request's history, only the last `most` messages.
fn json_of(flow: &Flow, step: &Step, most: usize) -> Value {
    let messages = flow.conversation.messages();
    match (step.kind, &flow.run) {
        (Kind::Request, _) => {
            let left_out = step.added.start.saturating_sub(most);
            let gap = (left_out > 0).then(|| json!(format!("… {left_out} earlier")));
            flow.conversation.with_messages(
                gap.into_iter()
                    .chain(messages[left_out..step.added.start].iter().cloned())
                    .collect(),
            )
        }
        (Kind::Execution | Kind::Note, Some(run)) => {
            step.records.iter().map(|at| json!(run.entries()[*at])).collect()
        }
        (Kind::Execution, None) => {
            step.calls.iter().map(|at| json!(flow.calls[*at].made)).collect()
        }
        _ => json!(messages[step.added.clone()]),
    }
}

impl FlowPage<'_> {
    fn link(&self, step: impl std::fmt::Display) -> String {
        format!("/runs/{}?token={}&step={step}", self.id, self.token)
    }

    fn last(&self) -> usize {
        self.flow.steps.len() - 1
    }

    fn json(&self) -> Json {
        Json::new(&json_of(self.flow, self.step, LAST_MESSAGES))
    }

    fn calls_of<'s>(&'s self, step: &'s Step) -> impl Iterator<Item = (usize, &'s Call)> {
        step.calls.iter().map(|at| (*at, &self.flow.calls[*at]))
    }

    /// What tells one state of a run from the next.
    fn version(&self) -> usize {
        self.flow.run.as_ref().map_or(0, |run| run.entries().len())
    }

    fn stored(&self) -> Option<&Run> {
        self.flow.run.as_ref().filter(|_| self.id != LESSON)
    }

    fn first_finding(&self) -> Option<(usize, usize)> {
        let count = self.flow.steps.iter().map(|step| step.findings.len()).sum();
        Some((self.flow.steps.iter().position(|step| !step.findings.is_empty())?, count))
    }

    fn injected_call(&self) -> Option<&Call> {
        self.flow
            .turn_with_calls(self.step)
            .map(|turn| &self.flow.calls[self.flow.turns[turn].calls.start])
    }

    fn summary(&self, step: &Step) -> String {
        match (step.kind, step.added.start) {
            (Kind::Request, 1) => "1 message".into(),
            (Kind::Request, count) => format!("{count} messages"),
            _ => one_line_preview(&step.text),
        }
    }

    fn effect_on_history(&self) -> String {
        match (self.step.kind, self.step.added.len()) {
            (Kind::Request, _) => "Sends the whole history, and adds nothing to it.".into(),
            (_, 0) => "Adds nothing to the history.".into(),
            (_, 1) => format!("Adds message {} to the history.", self.step.added.end),
            _ => format!(
                "Adds messages {} to {} to the history.",
                self.step.added.start + 1,
                self.step.added.end
            ),
        }
    }
}

fn reason(run: &Run) -> Option<haft::StopReason> {
    run.stop().map(|stop| stop.reason)
}

fn facts(call: &Call) -> Vec<String> {
    let Some(ran) = &call.execution else { return Vec::new() };
    let facts = [
        ran.effect.map(|effect| effect.to_string()),
        Some(if ran.started_at == 0 { "not run".into() } else { duration(ran.took) }),
        ran.cached.then(|| "from the cache".into()),
        ran.untrusted.then(|| "untrusted".into()),
    ];
    facts
        .into_iter()
        .flatten()
        .chain(ran.repairs.iter().map(|repair| one_line_preview(repair)))
        .collect()
}
