//! What a run needs besides its records, and the agent that is made from it.

use std::path::PathBuf;

use haft::{Agent, Caller, Limits, OutputSchema, Secrets, ToolChoice, Value};
use serde::{Deserialize, Serialize};

use crate::{
    arguments::{Options, Start},
    connection::Connection,
    failure::{Failure, Result},
    files,
    manifest::{DEFAULT_PATH, Manifest},
    terminal,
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
}

/// All that it takes to drive a run.
pub struct Prepared {
    pub agent: Agent,
    pub output: Option<OutputSchema>,
    pub secrets: Secrets,
}

impl Setup {
    pub async fn start(start: Start) -> Result<(Self, Prepared, Caller)> {
        let Start { file, options, identity, allow } = start;
        let bare =
            file.file.is_none() && options.model.is_some() && !PathBuf::from(DEFAULT_PATH).exists();
        let manifest = if bare {
            terminal::note(format_args!(
                "there is no {DEFAULT_PATH} here, so the model has no tools"
            ));
            Manifest::default()
        } else {
            Manifest::load(file.file.as_deref()).await?
        };
        let caller = identity.into_caller();
        manifest.check_names(&caller, &allow.globs)?;
        let setup = Self {
            manifest: manifest.path.clone(),
            connection: Connection::choose(&options, &manifest)?,
            output_schema: options
                .output_schema
                .as_deref()
                .map(files::read_schema)
                .transpose()
                .map_err(Failure::usage)?,
            options: Options { model: None, base_url: None, ..options },
            allow: allow.globs,
        };
        let prepared = setup.prepare(manifest)?;
        Ok((setup, prepared, caller))
    }

    pub fn from_stored(stored: Value) -> Result<Self> {
        serde_json::from_value(stored)
            .map_err(|_| Failure::failed("this run was not started by the haft command"))
    }

    /// The run's manifest, as it is now.
    pub async fn manifest(&self) -> Result<Manifest> {
        match &self.manifest {
            Some(path) => Manifest::load(Some(path)).await,
            None => Ok(Manifest::default()),
        }
    }

    pub fn prepare(&self, mut manifest: Manifest) -> Result<Prepared> {
        let Options { no_stream, max_tokens, max_rounds, tool_choice, .. } = &self.options;
        let model = self.connection.connect(&mut manifest)?;
        let tool_choice = tool_choice.as_deref().map(parse_tool_choice).unwrap_or_default();
        if let (ToolChoice::Tool(name), Some(search)) = (&tool_choice, &mut manifest.search) {
            search.keep.push(globset::escape(name));
        }
        let mut agent = Agent::builder(model)
            .toolbox(manifest.toolbox(&self.allow)?)
            .system(manifest.system.as_str())
            .limits(Limits {
                max_rounds: max_rounds.unwrap_or(manifest.limits.max_rounds),
                ..manifest.limits.clone()
            })
            .parallel_calls(manifest.parallel_calls)
            .tool_choice(tool_choice)
            .stream(!no_stream);
        if let Some(tokens) = max_tokens.or(manifest.max_tokens) {
            agent = agent.max_tokens(tokens);
        }
        let invalid = |error| {
            Failure::usage(format!("the output schema is not a valid JSON Schema: {error}"))
        };
        let output =
            self.output_schema.clone().map(OutputSchema::new).transpose().map_err(invalid)?;
        Ok(Prepared { agent: agent.build()?, output, secrets: manifest.environment.secrets()? })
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
