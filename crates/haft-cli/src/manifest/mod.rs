//! `haft.toml`: reading it, and making its tools.

mod confined;
mod credentials;
mod environment;
mod fault;
mod format;
mod imported;
mod lint;
mod mcp;
mod protected;
mod selection;
mod serve;
mod services;
mod tool;
mod values;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

pub use environment::Environment;
use globset::Glob;
use haft::{
    BuildError, Caller, Limits, Search, Tool, ToolSet, Toolbox, Value, provider::Api, text::quoted,
};
use haft_tools::Protected;
use indexmap::{IndexMap, IndexSet};

use crate::{
    connection::parse_model,
    failure::{Failure, Result},
    files,
    terminal::{self, TerminalApprover},
};
use fault::{At, Fault, Source};

const DEFAULT_PATH: &str = "haft.toml";

#[derive(Clone)]
pub struct Manifest {
    /// Absolute.
    pub path: Option<PathBuf>,
    /// These two are as written, with any `${NAME}` unread, because runs store them.
    pub model: Option<String>,
    pub base_url: Option<String>,
    pub api: Option<Api>,
    pub api_key: Option<String>,
    pub headers: Vec<(String, String)>,
    pub request: serde_json::Map<String, Value>,
    pub system: String,
    pub max_tokens: Option<u32>,
    pub parallel_calls: bool,
    pub retries: Option<u32>,
    pub stall_timeout: Option<Duration>,
    pub strict: bool,
    pub limits: Limits,
    pub environment: Environment,
    pub search: Option<Search>,
    /// The tools of MCP servers that cannot be used.
    set_aside: Vec<(haft_mcp::SetAside, fault::Span)>,
    lint: format::Lint,
    serve: format::Serve,
    allow: Vec<String>,
    /// Whether a call that needs approval asks at the terminal, if there is one.
    attended: bool,
    /// Each with the place that declares it.
    tools: Vec<(Tool, fault::Span)>,
    /// How many of those come first, and are no server's.
    own_tools: usize,
    /// The rest, as they may change.
    servers: Vec<Arc<dyn ToolSet>>,
    source: Source,
}

/// What the parts of a manifest need while they are read.
struct Loader {
    folder: PathBuf,
    /// What the model must not change.
    protected: Protected,
    /// The folders that sandboxed tools can write.
    shell_writes: Vec<PathBuf>,
    environment: Environment,
}

impl Default for Manifest {
    fn default() -> Self {
        Self {
            path: None,
            model: None,
            base_url: None,
            api: None,
            api_key: None,
            headers: Vec::new(),
            request: Default::default(),
            system: String::new(),
            max_tokens: None,
            parallel_calls: true,
            retries: None,
            stall_timeout: None,
            strict: true,
            limits: Limits::default(),
            environment: Environment::default(),
            search: None,
            set_aside: Vec::new(),
            lint: Default::default(),
            serve: Default::default(),
            allow: Vec::new(),
            attended: true,
            tools: Vec::new(),
            own_tools: 0,
            servers: Vec::new(),
            source: Source::default(),
        }
    }
}

fn is_server_list(path: &Path) -> bool {
    path.extension().is_some_and(|ending| {
        ["json", "jsonc"].iter().any(|json| ending.eq_ignore_ascii_case(json))
    })
}

fn matches_any(glob: &Glob, tools: &[(Tool, fault::Span)]) -> bool {
    let matcher = glob.compile_matcher();
    tools.iter().any(|(tool, _)| matcher.is_match(&tool.definition().name))
}

impl Manifest {
    /// Whether one is named, or is in this folder.
    pub fn exists(path: Option<&Path>) -> bool {
        path.is_some() || Path::new(DEFAULT_PATH).exists()
    }

    pub async fn load(path: Option<&Path>) -> Result<Self> {
        if !Self::exists(path) {
            return Err(Failure::usage(format!(
                "there is no {DEFAULT_PATH} here; run `haft init` to write one, or name one with -f"
            )));
        }
        let path = path.unwrap_or(Path::new(DEFAULT_PATH));
        // Otherwise a script or description of several lines would keep its carriage returns.
        let text = files::read_text(path).map_err(Failure::usage)?.replace("\r\n", "\n");
        // A list of servers is read later, and never quoted, since it holds keys.
        let text = if is_server_list(path) { String::new() } else { text };
        let source = Source { name: path.display().to_string(), text };
        let path = std::path::absolute(path)?;
        let mut loader = Loader {
            folder: path.parent().unwrap_or(&path).to_owned(),
            protected: Protected::default(),
            shell_writes: Vec::new(),
            environment: Environment::default(),
        };
        let read = Self::read(path, &source.text, &mut loader).await;
        terminal::mask_output(loader.environment.secrets()?);
        match read {
            Ok(manifest) => Ok(Self { source, ..manifest }),
            Err(fault) => Err(source.explain(fault)),
        }
    }

    /// An empty manifest will do if none is named or there, and the model is known otherwise.
    pub async fn load_or_bare(path: Option<&Path>, has_model: bool) -> Result<Self> {
        if Self::exists(path) || !has_model {
            return Self::load(path).await;
        }
        terminal::note(format_args!(
            "there is no {DEFAULT_PATH} here, so it gives the model no tools"
        ));
        Ok(Self::default())
    }

    async fn read(
        path: PathBuf,
        text: &str,
        loader: &mut Loader,
    ) -> std::result::Result<Self, Fault> {
        let mut file: format::File = toml::from_str(text)?;
        if is_server_list(&path) {
            let name = Environment::escape(&path.to_string_lossy());
            file.mcp_servers = Some(toml::Spanned::new(0..0, name));
        }
        loader.declare_secrets(&file.secrets)?;
        loader.shell_writes = loader.writable_paths(&file)?;
        let imported = file
            .mcp_servers
            .as_ref()
            .map(|path| loader.import(path))
            .transpose()?
            .unwrap_or_default();
        loader.protected = loader.protected_paths(&path, &file, &imported)?;
        loader.explain_protection(&file)?;

        let model = file.model.as_ref().map(|model| parse_model(&loader.expand(model)?).at(model));
        let api = model.transpose()?.and_then(|(api, _)| api);
        file.base_url.as_ref().map(|url| loader.expand(url)).transpose()?;
        let api_key = file.api_key.as_ref().map(|key| loader.expand(key)).transpose()?;
        api_key.iter().for_each(|key| loader.environment.note("api_key", "api_key", key));
        let headers = loader.headers(&file.headers)?;
        for text in file.system.iter().chain(file.headers.values()) {
            environment::refuse_caller(text, "it is the same for all callers; tools can use it")?;
        }
        let search = file.search.map_or_else(|| Some(Default::default()), |switch| switch.0);
        let globs = file.allow.iter().chain(search.iter().flat_map(|search| &search.keep));
        let globs = globs.map(|glob| Glob::new(glob.get_ref()).at(glob));
        let globs = globs.collect::<std::result::Result<Vec<_>, Fault>>()?;
        // Only `haft serve` needs the tokens, but no result may show them.
        for (id, caller) in &file.serve.callers {
            if let Ok(token) = loader.expand(&caller.token) {
                loader.environment.note_field(id, "token", &token);
            }
        }

        // What has been read so far belongs to no tool.
        loader.environment.take_fingerprint();
        let mut tools = Vec::new();
        for (name, declared) in file.tools {
            tools.push((loader.tool(&name, declared).await?, name.span()));
        }
        if let Some(shell) = file.shell {
            let span = shell.span();
            tools.push((loader.shell(shell)?, span));
        }
        if let Some(files) = &file.files {
            tools.extend(loader.files(files)?.into_iter().map(|tool| (tool, files.span())));
        }
        let own_tools = tools.len();
        let mut servers = Vec::new();
        let set_aside = loader.add_mcp_tools(file.mcp, imported, &mut tools, &mut servers).await?;
        // Not an error, since its tools may be those of an optional server.
        for glob in globs.iter().filter(|glob| !matches_any(glob, &tools)) {
            terminal::note(format_args!("`{glob}`, in `allow` or `keep`, matches no tool"));
        }
        Ok(Self {
            search: search.map(|search| Search {
                threshold: search.threshold.unwrap_or(Search::default().threshold),
                keep: search.keep.into_iter().map(toml::Spanned::into_inner).collect(),
            }),
            set_aside,
            serve: file.serve,
            attended: true,
            lint: file.lint,
            path: Some(path),
            model: file.model.map(toml::Spanned::into_inner),
            base_url: file.base_url.map(toml::Spanned::into_inner),
            api,
            api_key,
            headers,
            request: file
                .request
                .as_ref()
                .map(environment::shown_json)
                .transpose()?
                .unwrap_or_default(),
            system: file.system.as_ref().map(environment::shown).transpose()?.unwrap_or_default(),
            max_tokens: file.max_tokens.map(Into::into),
            parallel_calls: file.parallel_calls.unwrap_or(true),
            retries: file.retries,
            stall_timeout: file.stall_timeout.map(|interval| interval.0),
            strict: file.strict.unwrap_or(true),
            limits: file.limits.into(),
            environment: loader.environment.clone(),
            allow: file.allow.into_iter().map(toml::Spanned::into_inner).collect(),
            tools,
            own_tools,
            servers,
            source: Source::default(),
        })
    }

    /// Refuses a `--role` or `--allow` that names nothing, which is most likely a slip.
    pub fn check_names(&self, caller: &Caller, allow: &[String]) -> Result<()> {
        let tools = || self.tools.iter().map(|(tool, _)| tool.definition());
        let roles: IndexSet<_> = tools().flat_map(|tool| tool.roles.iter().flatten()).collect();
        if let Some(role) = caller.roles.iter().find(|role| !roles.contains(role)) {
            let known = if roles.is_empty() {
                "no tool has `roles`".into()
            } else {
                format!("the roles are {}", quoted(roles))
            };
            return Err(Failure::usage(format!("unknown role `{role}`; {known}")));
        }
        for glob in allow {
            let glob =
                Glob::new(glob).map_err(|error| Failure::usage(format!("--allow: {error}")))?;
            if !matches_any(&glob, &self.tools) {
                return Err(Failure::usage(format!(
                    "--allow {glob} matches no tool; `haft tools` lists them"
                )));
            }
        }
        Ok(())
    }

    /// For a server, whose terminal is not where approval is given.
    pub fn unattended(self) -> Self {
        Self { attended: false, ..self }
    }

    pub fn toolbox(&self, allow: &[String]) -> Result<Toolbox> {
        let builder = if self.attended {
            Toolbox::builder().approver(TerminalApprover)
        } else {
            Toolbox::builder()
        };
        let mut builder =
            builder.tools(self.tools[..self.own_tools].iter().map(|(tool, _)| tool.clone()));
        for server in &self.servers {
            builder = builder.tool_set(server.clone());
        }
        for glob in self.allow.iter().chain(allow) {
            builder = builder.allow(glob);
        }
        if let Some(search) = &self.search {
            builder = builder.search(search.clone());
        }
        builder.secrets(self.environment.secrets()?).build().map_err(|error| {
            let BuildError::Tool { name, .. } = &error else { return error.into() };
            let declared = self.tools.iter().rfind(|(tool, _)| tool.definition().name == *name);
            self.source.explain(Fault {
                message: error.to_string(),
                span: declared.map(|(_, span)| span.clone()),
            })
        })
    }
}

impl Loader {
    fn expand(&mut self, text: &toml::Spanned<String>) -> std::result::Result<String, Fault> {
        self.environment.expand(text.get_ref()).at(text)
    }

    fn declare_secrets(&mut self, names: &[format::Text]) -> std::result::Result<(), Fault> {
        for name in names {
            if name.get_ref().contains(['=', '$']) {
                return Err(Fault::new("`secrets` lists only the names of variables", name));
            }
            if let Some(value) = self.environment.read(name.get_ref()) {
                self.environment.conceal(name.get_ref(), &value);
            }
        }
        Ok(())
    }

    fn headers(
        &mut self,
        written: &IndexMap<String, format::Text>,
    ) -> std::result::Result<Vec<(String, String)>, Fault> {
        let mut headers = Vec::new();
        for (name, value) in written {
            let value = self.expand(value)?;
            self.environment.note_field("a header", name, &value);
            headers.push((name.clone(), value));
        }
        Ok(headers)
    }

    /// A path, relative to the manifest.
    fn path(&mut self, text: &toml::Spanned<String>) -> std::result::Result<PathBuf, Fault> {
        self.expand(text).map(|path| self.folder.join(path))
    }

    /// Expands text that then takes `{name}` placeholders.
    fn expand_template(
        &mut self,
        text: &toml::Spanned<String>,
    ) -> std::result::Result<String, Fault> {
        self.environment.expand_with(text.get_ref(), haft_tools::template::escape).at(text)
    }
}
