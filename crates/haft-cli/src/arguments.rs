//! The command line.

use std::{num::NonZeroUsize, path::PathBuf, time::Duration};

use clap::{Args, Parser, Subcommand, value_parser};
use haft::{CallId, Caller, provider::Api};
use haft_diagnose::lint::Ignore;
use haft_manifest::RunOptions;

/// Runs a language model with the tools that haft.toml lists.
#[derive(Parser)]
#[command(name = "haft", version, after_help = EXIT_STATUS)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

const EXIT_STATUS: &str = "Exit status: 0 done, 1 failed, 2 wrong usage or manifest, 3 waiting for \
    approval, 4 stopped by a limit, 130 interrupted.";

#[derive(Subcommand)]
pub enum Command {
    /// Write a starter manifest that works
    Init {
        /// The folder to write it in
        #[arg(default_value = ".")]
        folder: PathBuf,
    },
    /// Run a prompt until the model answers
    Run {
        /// What to ask, or - to read it from standard input
        prompt: String,
        #[command(flatten)]
        start: Start,
        #[command(flatten)]
        temporal: Temporal,
        #[command(flatten)]
        format: Format,
    },
    /// Hold a conversation, one prompt to a line
    Chat {
        /// Go on with a stored run, with its own manifest, model and caller
        #[arg(long, value_name = "RUN", conflicts_with_all = ["user", "roles", "ModelOptions", "max_rounds", "output_schema"])]
        resume: Option<String>,
        #[command(flatten)]
        start: Start,
        #[command(flatten)]
        format: Format,
    },
    /// Show the tools as the model would see them
    Tools {
        /// Show those that match, best first
        #[arg(long, value_name = "QUERY")]
        search: Option<String>,
        /// How many matches to show
        #[arg(long, short = 'n', default_value_t = 10, requires = "search")]
        limit: usize,
        #[command(flatten)]
        file: ManifestPath,
        #[command(flatten)]
        identity: Identity,
        #[command(flatten)]
        format: Format,
    },
    /// Make one call through the gate, without a model
    Call(Call),
    /// Offer the tools as an MCP server
    Serve(Serve),
    /// Find faults in tool definitions
    Lint(Lint),
    /// Find faults in a conversation
    Check(Check),
    /// Count a model's wrong calls, without running any tool
    Eval(Eval),
    /// Step through runs in the browser
    Inspect(Inspect),
    /// Drive runs that are submitted to Temporal
    Worker(Worker),
    /// Cancel a run that waits, has crashed or is on Temporal
    Cancel {
        /// The run's id, or the start of it
        run: String,
    },
    /// List stored runs, newest first
    Runs {
        /// How many to list
        #[arg(long, short = 'n', default_value_t = 50)]
        limit: u32,
        #[command(flatten)]
        filter: RunFilter,
        #[command(flatten)]
        format: Format,
    },
    /// Show a stored run
    Show {
        /// The run's id, or the start of it
        run: String,
        /// Show each call and result whole
        #[arg(long)]
        full: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Go on with a run after a pause or a crash
    Resume(Resume),
    /// Print a stored run as the body of a request
    Export {
        /// The run's id, or the start of it
        run: String,
        /// anthropic, openai, openai-chat or gemini [default: the run's own]
        #[arg(long)]
        dialect: Option<Api>,
        /// Print the very bytes of the run's Nth request, counting retries
        #[arg(long, value_name = "N", conflicts_with = "dialect")]
        request: Option<NonZeroUsize>,
        /// Print the run's last turn as a case for `haft eval`
        #[arg(long, conflicts_with_all = ["dialect", "request"])]
        case: bool,
    },
    /// Delete stored runs
    Delete {
        /// Their ids
        #[arg(required_unless_present = "older_than")]
        runs: Vec<String>,
        /// Every run in which nothing has happened for this long, such as 30d
        #[arg(long, value_name = "AGE", value_parser = humantime::parse_duration)]
        older_than: Option<Duration>,
    },
    /// Print a script that completes this command in a shell
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
pub struct Start {
    #[command(flatten)]
    pub file: ManifestPath,
    #[command(flatten)]
    pub options: Options,
    #[command(flatten)]
    pub identity: Identity,
    #[command(flatten)]
    pub allow: Allow,
    /// A stranger may have written the prompt, so writes after it need approval
    #[arg(long)]
    pub untrusted: bool,
}

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    pub request: ModelOptions,
    /// The most replies with calls
    #[arg(long, value_name = "N")]
    pub max_rounds: Option<u32>,
    /// A JSON Schema that the answer must fit
    #[arg(long, value_name = "FILE")]
    pub output_schema: Option<PathBuf>,
}

#[derive(Args)]
pub struct ModelOptions {
    /// The model, in place of the manifest's
    #[arg(long, short, value_name = "PROVIDER:NAME")]
    pub model: Option<String>,
    /// The server's address, in place of the vendor's
    #[arg(long, value_name = "URL")]
    pub base_url: Option<String>,
    /// Ask for whole replies
    #[arg(long)]
    pub no_stream: bool,
    /// The budget of each reply
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub max_tokens: Option<u32>,
    /// Whether the model may, must or must not call a tool first
    #[arg(long, value_name = "auto|any|none|NAME")]
    pub tool_choice: Option<String>,
}

impl ModelOptions {
    pub fn to_run_options(&self) -> RunOptions {
        let mut options = RunOptions::default();
        options.model.clone_from(&self.model);
        options.base_url.clone_from(&self.base_url);
        options.no_stream = self.no_stream;
        options.max_tokens = self.max_tokens;
        options.tool_choice.clone_from(&self.tool_choice);
        options
    }
}

#[derive(Args)]
pub struct Call {
    /// The tool's name
    pub tool: String,
    /// Its arguments as a JSON object, or - to read them from standard input
    #[arg(default_value = "{}", value_name = "JSON")]
    pub arguments: String,
    #[command(flatten)]
    pub file: ManifestPath,
    #[command(flatten)]
    pub identity: Identity,
    #[command(flatten)]
    pub allow: Allow,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct Serve {
    /// Listen at this address, or at this port on loopback, in place of stdio
    #[arg(long, value_name = "ADDRESS", num_args = 0..=1, default_missing_value = "8080")]
    pub http: Option<String>,
    /// Need no token (on loopback only)
    #[arg(long, requires = "http")]
    pub no_auth: bool,
    /// Offer a large catalogue as one tool to search and one to call
    #[arg(long)]
    pub search: bool,
    #[command(flatten)]
    pub file: ManifestPath,
    #[command(flatten)]
    pub identity: Identity,
    #[command(flatten)]
    pub allow: Allow,
}

#[derive(Args)]
pub struct Lint {
    /// Manifests, or JSON with tools in any dialect, or - for standard input [default: ./haft.toml]
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Also apply the limits of anthropic, openai or gemini
    #[arg(long, value_name = "NAME")]
    pub provider: Option<Api>,
    /// Silence a rule, or silence it for some tools with RULE:GLOB (repeatable)
    #[arg(long, value_name = "RULE", value_delimiter = ',')]
    pub ignore: Vec<Ignore>,
    /// Fail on warnings too
    #[arg(long)]
    pub deny_warnings: bool,
    /// Say what a rule finds and why, or what every rule does
    #[arg(long, value_name = "RULE", num_args = 0..=1, exclusive = true)]
    pub explain: Option<Option<String>>,
    #[command(flatten)]
    pub file: ManifestPath,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct Check {
    /// A request or a list of messages as JSON, - for standard input, or a stored run's id
    #[arg(value_name = "FILE")]
    pub input: PathBuf,
    /// Print the conversation with its history repaired
    #[arg(long)]
    pub fix: bool,
    /// anthropic, openai, openai-chat or gemini [default: detected]
    #[arg(long)]
    pub dialect: Option<Api>,
    /// The model's name, if the request does not give it
    #[arg(long, short, value_name = "NAME")]
    pub model: Option<String>,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct Eval {
    /// JSON Lines, in Haft's format or BFCL's
    pub cases: PathBuf,
    /// Run the same cases on a second manifest, and compare
    #[arg(long, value_name = "OTHER.toml")]
    pub against: Option<PathBuf>,
    /// BFCL's answers [default: in possible_answer, beside the cases]
    #[arg(long, value_name = "FILE")]
    pub answers: Option<PathBuf>,
    /// How often to try each case
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u16).range(1..=1000))]
    pub repeats: u16,
    /// How many requests to make at once
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = value_parser!(u16).range(1..=1000))]
    pub concurrency: u16,
    /// Take only the first N cases
    #[arg(long, short = 'n', value_name = "N")]
    pub limit: Option<NonZeroUsize>,
    /// Fail unless this share is right, such as 0.9 or 90%
    #[arg(long, value_name = "SHARE", value_parser = parse_share)]
    pub min_pass: Option<f64>,
    /// Start over, and do not reuse the trials of an unfinished eval
    #[arg(long)]
    pub fresh: bool,
    #[command(flatten)]
    pub file: ManifestPath,
    #[command(flatten)]
    pub options: ModelOptions,
    #[command(flatten)]
    pub identity: Identity,
    #[command(flatten)]
    pub format: Format,
}

fn parse_share(text: &str) -> Result<f64, &'static str> {
    let share = text
        .strip_suffix('%')
        .map_or(text.parse(), |percent| percent.parse().map(|percent: f64| percent / 100.0));
    share
        .ok()
        .filter(|share| (0.0..=1.0).contains(share))
        .ok_or("write a share from 0 to 1, or a percentage such as 90%")
}

#[derive(Args)]
pub struct Inspect {
    /// The port on loopback; 0 picks a free one
    #[arg(long, default_value_t = 4238)]
    pub port: u16,
    #[command(flatten)]
    pub file: ManifestPath,
    #[command(flatten)]
    pub identity: Identity,
    #[command(flatten)]
    pub allow: Allow,
}

const TASK_QUEUE: &str = "haft";

#[derive(Args)]
pub struct Temporal {
    /// Have the workers of this Temporal server drive the run
    #[arg(long = "temporal", value_name = "ADDRESS")]
    pub address: Option<String>,
    /// Their task queue
    #[arg(long, value_name = "NAME", default_value = TASK_QUEUE, requires = "address")]
    pub task_queue: String,
    /// Print the run's id, and do not wait for it
    #[arg(long, requires = "address")]
    pub detach: bool,
}

#[derive(Args)]
pub struct Worker {
    /// The Temporal server, as HOST:PORT
    #[arg(long = "temporal", value_name = "ADDRESS", env = "TEMPORAL_ADDRESS")]
    pub address: String,
    /// The task queue to serve
    #[arg(long, value_name = "NAME", default_value = TASK_QUEUE)]
    pub task_queue: String,
    /// How many steps to take at once
    #[arg(long, value_name = "N", default_value_t = 16, value_parser = value_parser!(u16).range(1..))]
    pub slots: u16,
    #[command(flatten)]
    pub file: ManifestPath,
}

#[derive(Args)]
#[command(group = clap::ArgGroup::new("decision").args(["approve", "deny"]).multiple(true))]
pub struct Resume {
    /// The run's id, or the start of it
    pub run: String,
    /// Approve a waiting call, such as 2.1 (repeatable)
    #[arg(long, value_name = "CALL")]
    pub approve: Vec<CallId>,
    /// Deny a waiting call (repeatable)
    #[arg(long, value_name = "CALL")]
    pub deny: Vec<CallId>,
    /// Who decides, for the run's record [default: your user name]
    #[arg(long, value_name = "NAME", requires = "decision", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub by: Option<String>,
    /// Why, for the run's record; after a denial the model is told too
    #[arg(long, value_name = "TEXT", requires = "decision")]
    pub reason: Option<String>,
    /// Go on with this model, from now on
    #[arg(long, short, value_name = "PROVIDER:NAME")]
    pub model: Option<String>,
    /// Go on at this address, from now on
    #[arg(long, value_name = "URL")]
    pub base_url: Option<String>,
    /// Do not wait for a run on Temporal
    #[arg(long)]
    pub detach: bool,
    /// The manifest, if the run's own has moved
    #[arg(long, short, value_name = "FILE")]
    pub file: Option<PathBuf>,
    #[command(flatten)]
    pub allow: Allow,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct RunFilter {
    /// Only those that wait for a decision
    #[arg(long, conflicts_with = "stop")]
    pub waiting: bool,
    /// Only those of this caller
    #[arg(long, visible_alias = "user", value_name = "ID")]
    pub caller: Option<String>,
    /// Only those that stopped so, such as answered, max_rounds or unfinished
    #[arg(long, value_name = "REASON")]
    pub stop: Option<String>,
}

#[derive(Args)]
pub struct ManifestPath {
    /// The manifest [default: ./haft.toml]
    #[arg(long, short, value_name = "FILE")]
    pub file: Option<PathBuf>,
}

#[derive(Args, Clone)]
pub struct Identity {
    /// The caller's id
    #[arg(long, value_name = "ID", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    user: Option<String>,
    /// One of the caller's roles (repeatable)
    #[arg(long = "role", value_name = "ROLE")]
    roles: Vec<String>,
}

impl Identity {
    pub fn into_caller(self) -> Caller {
        Caller { id: self.user, roles: self.roles }
    }
}

#[derive(Args)]
pub struct Allow {
    /// Let this tool run without approval (a glob; repeatable)
    #[arg(long = "allow", value_name = "TOOL")]
    pub globs: Vec<String>,
}

#[derive(Args, Clone, Copy)]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}
