//! What a run needs besides its records, and the agent that is made from it.

use std::path::PathBuf;

use haft::{Agent, AgentBuilder, Caller, Limits, OutputSchema, Secrets, ToolChoice, Value};
use haft_journal::{Prepared, Store};
use serde::{Deserialize, Serialize};

use crate::{
    arguments::{ModelOptions, Options, Start},
    connection::Connection,
    failure::{Failure, Result},
    files,
    manifest::Manifest,
};

/// Stored with each run, so it holds no secret and must stay readable by later releases.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Setup {
    pub manifest: Option<PathBuf>,
    pub connection: Connection,
    options: Options,
    output_schema: Option<Value>,
    pub allow: Vec<String>,
    /// A pool adds this to the runs that are submitted to it.
    #[serde(skip_serializing)]
    temporal: Option<Value>,
}

impl Setup {
    pub async fn start(start: Start) -> Result<(Self, Manifest, Caller)> {
        let Start { file, options, identity, allow, .. } = start;
        let manifest =
            Manifest::load_or_bare(file.file.as_deref(), options.request.model.is_some()).await?;
        let caller = identity.into_caller();
        manifest.check_names(&caller, &allow.globs)?;
        let setup = Self {
            manifest: manifest.path.clone(),
            connection: Connection::choose(&options.request, &manifest)?,
            output_schema: options
                .output_schema
                .as_deref()
                .map(files::read_schema)
                .transpose()
                .map_err(Failure::usage)?,
            options: Options {
                request: ModelOptions { model: None, base_url: None, ..options.request },
                ..options
            },
            allow: allow.globs,
            temporal: None,
        };
        Ok((setup, manifest, caller))
    }

    pub fn from_stored(stored: Value) -> Result<Self> {
        serde_json::from_value(stored)
            .map_err(|_| Failure::failed("this run was not started by `haft run` or `haft chat`"))
    }

    pub async fn load(store: &Store, id: &str) -> Result<Self> {
        Self::from_stored(store.setup(id).await?)
    }

    pub fn is_on_temporal(&self) -> bool {
        self.temporal.is_some()
    }

    /// The run's manifest, as it is now.
    pub async fn manifest(&self) -> Result<Manifest> {
        match &self.manifest {
            Some(path) => Manifest::load(Some(path)).await,
            None => Ok(Manifest::default()),
        }
    }

    pub fn prepare(&self, mut manifest: Manifest) -> Result<Prepared> {
        let Options { request, max_rounds, .. } = &self.options;
        let model = self.connection.connect(&mut manifest)?;
        let settings = request.settings(&mut manifest);
        let agent = settings(Agent::builder(model))
            .toolbox(manifest.toolbox(&self.allow)?)
            .system(manifest.system.as_str())
            .limits(Limits {
                max_rounds: max_rounds.unwrap_or(manifest.limits.max_rounds),
                ..manifest.limits.clone()
            });
        Ok(Prepared {
            agent: agent.build()?,
            output: self.output()?,
            secrets: self.secrets(&mut manifest)?,
        })
    }

    pub fn output(&self) -> Result<Option<OutputSchema>> {
        let invalid = |error| {
            Failure::usage(format!("the output schema is not a valid JSON Schema: {error}"))
        };
        self.output_schema.clone().map(OutputSchema::new).transpose().map_err(invalid)
    }

    /// The manifest's, and any in the run's own model or address.
    pub fn secrets(&self, manifest: &mut Manifest) -> Result<Secrets> {
        if let (Some(api), _) = self.connection.model(&mut manifest.environment)? {
            self.connection.base_url(api, &mut manifest.environment)?;
        }
        let secrets = manifest.environment.secrets()?;
        crate::terminal::mask_output(secrets.clone());
        Ok(secrets)
    }
}

impl ModelOptions {
    /// What these options and the manifest say about each request.
    pub fn settings(
        &self,
        manifest: &mut Manifest,
    ) -> impl Fn(AgentBuilder) -> AgentBuilder + use<> {
        let tool_choice = self.tool_choice.as_deref().map(parse_tool_choice).unwrap_or_default();
        if let (ToolChoice::Tool(name), Some(search)) = (&tool_choice, &mut manifest.search) {
            search.keep.push(globset::escape(name));
        }
        let (parallel, stream, max_tokens) =
            (manifest.parallel_calls, !self.no_stream, self.max_tokens.or(manifest.max_tokens));
        move |agent| {
            let agent =
                agent.parallel_calls(parallel).tool_choice(tool_choice.clone()).stream(stream);
            max_tokens.into_iter().fold(agent, AgentBuilder::max_tokens)
        }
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
