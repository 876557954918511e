//! Trying definitions and arguments.

use std::sync::Arc;

use askama::Template;
use axum::{Form, extract::State};
use haft::{ToolCall, ToolResult, Value, provider::Api};
use haft_diagnose::{Error, Finding, Listed, dry_run, lint::lint, locate};
use serde::Deserialize;

use super::{Page, Shared, render};
use crate::show::{Json, readable};

const EXAMPLE: &str = r#"{
  "name": "search_orders",
  "description": "Searches orders.",
  "input_schema": {
    "type": "object",
    "properties": {
      "email": { "type": "string", "format": "email" },
      "limit": { "type": "integer", "description": "At most 10." }
    },
    "required": ["email"]
  }
}"#;
const MAX_FINDINGS: usize = 200;

#[derive(Deserialize)]
pub struct Input {
    definitions: String,
    arguments: String,
    #[serde(default)]
    tool: String,
}

#[derive(Template)]
#[template(path = "validator.html")]
struct Validator<'a> {
    token: &'a str,
    input: Input,
    outcome: Result<Validation, Error>,
}

struct Validation {
    names: Vec<String>,
    /// Each with its line.
    findings: Vec<(Finding, usize)>,
    sent: Vec<(Api, Json)>,
    trial: Option<Result<ToolResult, haft::BuildError>>,
}

pub async fn start(app: Shared) -> Page {
    let arguments = r#"{"email": "alex", "limit": "5"}"#.into();
    validate(app, Form(Input { definitions: EXAMPLE.into(), arguments, tool: String::new() })).await
}

pub async fn validate(State(app): Shared, Form(input): Form<Input>) -> Page {
    render(Validator { token: &app.token, outcome: outcome(&input).await, input })
}

async fn outcome(input: &Input) -> Result<Validation, Error> {
    let text = input.definitions.trim_start_matches('\u{feff}');
    let tools = Listed::read(serde_json::from_str(text)?)?;
    let mut findings = lint(&tools, None);
    findings.truncate(MAX_FINDINGS);
    let spans = locate(text, findings.iter().map(|finding| finding.pointer.as_str()));
    let lines = spans.into_iter().map(|span| text[..span.start].matches('\n').count() + 1);

    let chosen = tools
        .iter()
        .find(|tool| tool.name == input.tool)
        .or(tools.first())
        .map(|tool| Arc::new(tool.to_definition()));
    let sent = |api: Api| {
        let provider = api.offline().ok()?;
        let body: Value =
            serde_json::from_str(&provider.request_body(None, chosen.as_slice(), &[]).ok()?)
                .ok()?;
        Some((api, Json::new(&body["tools"][0])))
    };
    let trial = match &chosen {
        Some(tool) => Some(dry_run(tool, ToolCall::parse(&tool.name, &input.arguments)).await),
        None => None,
    };
    let is_usable = trial.as_ref().is_some_and(Result::is_ok);
    Ok(Validation {
        names: tools.iter().map(|tool| tool.name.clone()).collect(),
        findings: findings.into_iter().zip(lines).collect(),
        sent: [Api::Anthropic, Api::OpenAi, Api::OpenAiChat, Api::Gemini]
            .into_iter()
            .filter(|_| is_usable)
            .filter_map(sent)
            .collect(),
        trial,
    })
}
