//! What a run needs besides its records, and the agent that is made from it.

use std::{path::PathBuf, sync::Arc};

use haft::{
    Agent, AgentBuilder, BuildError, Limits, Model, OutputSchema, Secrets, ToolChoice, Value, json,
    model::Fallback, provider::Api,
};
use haft_journal::{Prepared, Store};
use serde::{Deserialize, Serialize};

use crate::{Error, Manifest, Project, RunOptions, connection::Connection, error::Result};

/// All that it takes to drive a run again. It is stored with the run, so it holds no secret, and
/// later releases read it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Setup {
    /// The manifest's path. Change it if the file has moved.
    pub manifest: Option<PathBuf>,
    connection: Connection,
    options: RunOptions,
    /// A JSON Schema that the answer must fit.
    pub output_schema: Option<Value>,
    /// Globs of the tools that need no approval, besides the manifest's.
    pub allow: Vec<String>,
    /// A pool adds this to the runs that are submitted to it.
    #[serde(skip_serializing)]
    temporal: Option<Value>,
}

impl Setup {
    /// Settles a new run's model and address.
    pub fn new(project: &Project, options: RunOptions) -> Result<Self> {
        let connection = Connection::choose(&options, project)?;
        Ok(Self { manifest: project.path.clone(), connection, options, ..Self::default() })
    }

    /// Reads what [`Store::setup`] gives.
    pub fn from_stored(stored: Value) -> Result<Self> {
        serde_json::from_value(stored).map_err(|_| Error::ForeignRun)
    }

    /// That of a stored run.
    pub async fn load(store: &Store, id: &str) -> Result<Self> {
        Self::from_stored(store.setup(id).await?)
    }

    /// Whether Temporal's workers drive the run.
    pub fn is_on_temporal(&self) -> bool {
        self.temporal.is_some()
    }

    /// The run's manifest, as it is now.
    pub fn manifest(&self) -> Result<Manifest> {
        self.manifest.as_ref().map_or_else(|| Ok(Manifest::default()), Manifest::read)
    }

    /// The run's API, or `None` for the embedded model, and the model's name.
    pub fn model_name(&self) -> Result<(Option<Api>, String)> {
        self.connection.model(&mut Default::default())
    }

    /// The run's model, with whatever key, headers and fields of the project are meant for it.
    pub fn model(&self, project: &mut Project) -> Result<Arc<dyn Model>> {
        self.connection.connect(project)
    }

    /// The run's agent, with this project's tools and keys.
    pub fn prepare(&self, mut project: Project) -> Result<Prepared> {
        let model = self.model_with_fallbacks(&mut project)?;
        let configure = self.request_settings(&mut project);
        let max_rounds = self.options.max_rounds.unwrap_or(project.limits.max_rounds);
        let mut agent = configure(Agent::builder(model));
        for (model, price) in &project.prices {
            agent = agent.price(model, *price);
        }
        if let Some(window) = project.context.window {
            agent = agent.context_window(window.get().into());
        }
        let agent = agent
            .compaction(project.context.compact.unwrap_or(true))
            .toolbox(project.toolbox(&self.allow)?)
            .system(project.system.as_str())
            .limits(Limits { max_rounds, ..project.limits.clone() })
            .build()
            .map_err(|error| match &error {
                BuildError::UnknownPrice { model } => Error::Invalid(format!(
                    "{error}; add [prices.\"{model}\"], with `input` and `output` in dollars for a million tokens"
                )),
                _ => error.into(),
            })?;
        Ok(Prepared { agent, output: self.output()? })
    }

    fn model_with_fallbacks(&self, project: &mut Project) -> Result<Arc<dyn Model>> {
        let first = self.model(project)?;
        if project.fallbacks.is_empty() {
            return Ok(first);
        }
        let mut all = Fallback::new(first);
        for settings in project.fallbacks.clone() {
            let own = std::mem::replace(&mut project.model, settings);
            let chosen = Connection::choose(&RunOptions::default(), project);
            let model = chosen.and_then(|connection| connection.connect(project));
            project.model = own;
            all = all.or(model?);
        }
        Ok(Arc::new(all))
    }

    /// Has the run go on with another model, or at another address.
    pub fn change_model(
        &mut self,
        project: &Project,
        model: Option<String>,
        base_url: Option<String>,
    ) -> Result<()> {
        let model = match model {
            Some(model) => model,
            None => self.connection.name(&mut project.environment.clone())?,
        };
        let options = RunOptions { model: Some(model), base_url, ..RunOptions::default() };
        self.connection = self.connection.changed(&options, project)?;
        Ok(())
    }

    /// What the run's options and the manifest say about each request. A forced tool is kept out
    /// of the project's search.
    pub fn request_settings(
        &self,
        project: &mut Project,
    ) -> impl Fn(AgentBuilder) -> AgentBuilder + use<> {
        let choice = self.options.tool_choice.as_deref().map(parse_tool_choice).unwrap_or_default();
        if let (ToolChoice::Tool(name), Some(search)) = (&choice, &mut project.search) {
            search.keep.push(globset::escape(name));
        }
        let parallel = project.model.parallel_calls.unwrap_or(true);
        let stream = !self.options.no_stream;
        let max_tokens = self.options.max_tokens.or(project.model.max_tokens);
        move |agent| {
            let agent = agent.parallel_calls(parallel).tool_choice(choice.clone()).stream(stream);
            match max_tokens {
                Some(tokens) => agent.max_tokens(tokens),
                None => agent,
            }
        }
    }

    /// All but the tools that a reply depends on. It changes when any of that does.
    pub fn identity(&self, project: &Project) -> Value {
        let model = &project.model;
        let search = format!("{:?}", project.search);
        json!([
            self.connection,
            self.options,
            project.system,
            model.request,
            model.max_tokens,
            model.parallel_calls,
            search
        ])
    }

    /// The compiled [`output_schema`](Self::output_schema).
    pub fn output(&self) -> Result<Option<OutputSchema>> {
        let invalid = |error| {
            Error::Invalid(format!("the output schema is not a valid JSON Schema: {error}"))
        };
        self.output_schema.clone().map(OutputSchema::new).transpose().map_err(invalid)
    }

    /// The project's secrets, and any in the run's own model or address.
    pub fn secrets(&self, project: &mut Project) -> Result<Secrets> {
        if let (Some(api), _) = self.connection.model(&mut project.environment)? {
            self.connection.base_url(api, &mut project.environment)?;
        }
        project.secrets()
    }
}

impl Project {
    /// An agent with the manifest's model, prompt, limits and tools. [`Setup`] takes options.
    pub fn agent(&self) -> Result<Agent> {
        Ok(Setup::new(self, RunOptions::default())?.prepare(self.clone())?.agent)
    }
}

fn parse_tool_choice(choice: &str) -> ToolChoice {
    match choice {
        "auto" => ToolChoice::Auto,
        "any" => ToolChoice::Any,
        "none" => ToolChoice::None,
        name => ToolChoice::Tool(name.to_owned()),
    }
}
