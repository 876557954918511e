//! Reading `haft.toml`, and then connecting to what it names.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use globset::Glob;
use haft::Search;
use toml::Spanned;

use crate::{
    Environment, Error, Loader, Project,
    environment::{refuse_caller, shown},
    fault::{At, Fault, ManifestText},
    files, format,
    imported::Imported,
    models::{read_models, read_prices},
    rules::{names_a_server, read_rules},
};

/// A manifest that has been parsed, with its variables read. Nothing has been started. The
/// default one is empty.
#[must_use]
pub struct Manifest {
    file: format::File,
    imported: Vec<Imported>,
    /// All but its tools.
    project: Project,
    loader: Loader,
}

impl Default for Manifest {
    fn default() -> Self {
        Self {
            file: format::File::default(),
            imported: Vec::new(),
            project: Project::empty(),
            loader: Loader::new(PathBuf::new()),
        }
    }
}

impl Manifest {
    /// Reads a manifest, or an editor's list of MCP servers if the name ends in `.json`.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        // Otherwise a script or description of several lines would keep its carriage returns.
        let text = files::read_text(path)?.replace("\r\n", "\n");
        // A list of servers is read later, and never quoted, since it holds keys.
        let text = if is_server_list(path) { String::new() } else { text };
        let source = ManifestText { name: path.display().to_string(), text };
        let path = std::path::absolute(path).map_err(Error::invalid)?;
        let loader = Loader::new(path.parent().unwrap_or(&path).to_owned());
        let mut manifest = Self { loader, ..Self::default() };
        manifest.project.source = source;
        match manifest.parse(path) {
            Ok(()) => Ok(manifest),
            Err(fault) => Err(manifest.explain(fault)),
        }
    }

    /// Takes what is worth telling a person and is no error, such as a tool that is set aside, or
    /// the failure of a server later on. By default each is a `tracing` warning.
    pub fn on_note(mut self, take: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.loader.notes = Arc::new(take);
        self
    }

    /// Makes the tools, which starts or reaches each MCP server and database.
    pub async fn connect(mut self) -> Result<Project, Error> {
        match self.make_tools().await {
            Ok(()) => Ok(Project { environment: self.loader.environment, ..self.project }),
            Err(fault) => Err(self.explain(fault)),
        }
    }

    fn explain(&self, fault: Fault) -> Error {
        Error::Invalid(self.loader.mask(&self.project.source.explain(fault)))
    }

    fn parse(&mut self, path: PathBuf) -> Result<(), Fault> {
        let Self { file, imported, project, loader } = self;
        *file = toml::from_str(&project.source.text)?;
        if is_server_list(&path) {
            let name = Environment::escape(&path.to_string_lossy());
            file.mcp_servers = Some(Spanned::new(0..0, name));
        }
        loader.declare_secrets(&file.secrets)?;
        loader.shell_writes = loader.writable_paths(file)?;
        if let Some(list) = &file.mcp_servers {
            *imported = loader.import(list)?;
        }
        loader.protected = loader.protected_paths(&path, file, imported)?;

        for text in file.system.iter().chain(file.headers.values()) {
            refuse_caller(text, "it is the same for all callers; tools can use it")?;
        }
        (project.model, project.fallbacks) = read_models(file, loader)?;
        project.prices = read_prices(file)?;
        project.context = file.context;
        project.path = Some(path);
        project.system = file.system.as_ref().map(shown).transpose()?.unwrap_or_default();
        project.limits = std::mem::take(&mut file.limits).into();
        project.lint = std::mem::take(&mut file.lint);
        project.serve = std::mem::take(&mut file.serve);
        // Only `haft serve` needs the tokens, but no result may show them.
        for (id, caller) in &project.serve.callers {
            if let Ok(token) = loader.expand(&caller.token) {
                loader.environment.note_field(id, "token", &token);
            }
        }

        let search = file.search.take().map_or_else(|| Some(Default::default()), |switch| switch.0);
        project.rules = read_rules(std::mem::take(&mut file.rules))?;
        project.allow = globs(&file.allow)?;
        project.search = match search {
            Some(search) => Some(Search {
                threshold: search.threshold.unwrap_or(Search::default().threshold),
                keep: globs(&search.keep)?,
            }),
            None => None,
        };
        Ok(())
    }

    async fn make_tools(&mut self) -> Result<(), Fault> {
        let Self { file, imported, project, loader } = self;
        loader.explain_protection(file)?;
        // What has been read so far belongs to no tool.
        loader.environment.take_fingerprint();
        let file = std::mem::take(file);
        let tools = &mut project.tools;
        for (name, declared) in file.tools {
            tools.push((loader.tool(&name, declared).await?, name.span()));
        }
        if let Some(shell) = file.shell {
            let span = shell.span();
            for tool in loader.shell(shell)? {
                let name = &tool.definition().name;
                if name == "bash" || tools.iter().all(|(own, _)| own.definition().name != *name) {
                    tools.push((tool, span.clone()));
                }
            }
        }
        if let Some(files) = &file.files {
            tools.extend(loader.files(files)?.into_iter().map(|tool| (tool, files.span())));
        }
        project.own_tools = tools.len();
        let imported = std::mem::take(imported);
        project.set_aside =
            loader.add_mcp_tools(file.mcp, imported, tools, &mut project.servers).await?;

        for (rule, _) in &mut project.rules {
            rule.is_optional = names_a_server(rule, &loader.absent_servers);
        }

        // Not an error, since its tools may be those of an optional server.
        let kept = project.search.iter().flat_map(|search| &search.keep);
        for glob in project.allow.iter().chain(kept) {
            if !Glob::new(glob).is_ok_and(|glob| project.has_match(&glob)) {
                loader.note(format_args!("`{glob}`, in `allow` or `keep`, matches no tool"));
            }
        }
        Ok(())
    }
}

fn globs(written: &[format::Text]) -> Result<Vec<String>, Fault> {
    let checked =
        |glob: &format::Text| Glob::new(glob.get_ref()).at(glob).map(|_| glob.get_ref().clone());
    written.iter().map(checked).collect()
}

fn is_server_list(path: &Path) -> bool {
    path.extension().is_some_and(|ending| {
        ["json", "jsonc"].iter().any(|json| ending.eq_ignore_ascii_case(json))
    })
}
