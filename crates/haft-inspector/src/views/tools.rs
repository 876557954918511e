//! Calling a tool from a form.

use std::sync::Arc;

use askama::Template;
use axum::{
    Form,
    extract::{Query, State},
};
use haft::{Definition, Run, Session, ToolCall, Value, schema};
use haft_journal::Writer;
use indexmap::IndexMap;
use serde::Deserialize;

use super::{FROM_A_FORM, Page, Problem, Shared, approvals, render};
use crate::{
    App, Tools,
    show::{Json, one_line_preview, readable},
};

#[derive(Template)]
#[template(path = "tools.html")]
struct ToolsPage<'a> {
    token: &'a str,
    tools: Vec<Arc<Definition>>,
    chosen: Option<Arc<Definition>>,
    called: Option<Run>,
    waiting: Vec<Run>,
}

struct Field<'a> {
    name: &'a str,
    about: &'a str,
    kind: &'a str,
    required: bool,
    choices: Vec<String>,
}

#[derive(Deserialize)]
pub struct Chosen {
    #[serde(default)]
    tool: String,
}

pub async fn show(State(app): Shared, Query(Chosen { tool }): Query<Chosen>) -> Page {
    page(&app, &tool, None).await
}

async fn page(app: &App, chosen: &str, called: Option<Run>) -> Page {
    let waiting = approvals::waiting(app).await?;
    let tools = app
        .inspector
        .tools
        .as_ref()
        .map(|tools| tools.toolbox.available(&Session::new(tools.caller.clone())))
        .unwrap_or_default();
    let chosen = tools.iter().find(|tool| tool.name == chosen).or(tools.first()).cloned();
    render(ToolsPage { token: &app.token, tools, chosen, called, waiting })
}

/// Every value is sent as text. The gate decodes it where the schema asks for something else.
pub async fn call(
    State(app): Shared,
    Query(Chosen { tool }): Query<Chosen>,
    Form(fields): Form<IndexMap<String, String>>,
) -> Page {
    let Tools { toolbox, caller } = app.tools()?;
    let given = fields.into_iter().filter(|(_, text)| !text.is_empty());
    let mut run = Run::new(caller.clone());
    toolbox.submit_without_model(
        [ToolCall::new(
            &tool,
            given.map(|(name, text)| (name, text.replace("\r\n", "\n"))).collect(),
        )],
        &mut run,
    );
    let journal =
        app.inspector.store.create(&run, &FROM_A_FORM.into(), toolbox.secrets().clone()).await?;
    let id = run.id().to_owned();
    app.work.spawn(app.execute(run, journal)?).await.map_err(Problem::failed)?;
    page(&app, &tool, Some(app.inspector.store.load(&id).await?)).await
}

impl App {
    pub(super) fn tools(&self) -> Result<&Tools, Problem> {
        self.inspector
            .tools
            .as_ref()
            .ok_or(Problem::refused("This inspector was started without tools."))
    }

    /// Apart from the request, so that a closed tab does not cut a write short.
    pub(super) fn execute(
        &self,
        mut run: Run,
        mut journal: Writer,
    ) -> Result<crate::Work, Problem> {
        let toolbox = self.tools()?.toolbox.clone();
        let shutdown = self.shutdown.clone();
        Ok(Box::pin(async move {
            toolbox.drive(&mut run).journal(&mut journal).cancel_on(shutdown).await;
            journal.close().await;
        }))
    }
}

fn fields(tool: &Definition) -> Vec<Field<'_>> {
    let required = tool.parameters["required"].as_array();
    let field = |(name, field)| {
        let find =
            |keyword| schema::forms(&tool.parameters, field).find_map(|form| form.get(keyword));
        let kind = find("type")
            .map(|kind| kind.get(0).unwrap_or(kind))
            .and_then(Value::as_str)
            .unwrap_or("any");
        let choices =
            find("enum").and_then(Value::as_array).cloned().unwrap_or(if kind == "boolean" {
                vec![true.into(), false.into()]
            } else {
                Vec::new()
            });
        Field {
            name,
            about: find("description").and_then(Value::as_str).unwrap_or_default(),
            kind,
            required: required.is_some_and(|names| names.iter().any(|required| required == name)),
            choices: choices
                .iter()
                .map(|choice| choice.as_str().map_or_else(|| choice.to_string(), Into::into))
                .collect(),
        }
    };
    schema::fields(&tool.parameters).map(field).collect()
}
