//! Lists what decides what later runs unconfined, so that no tool can change it.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use haft::Effect;
use haft_journal::Location;
use haft_tools::{Command, Protected};
use toml::Spanned;

use crate::{
    Loader,
    fault::Fault,
    format,
    imported::Imported,
    values::{AnyCase, Elements},
};

impl Loader {
    pub fn writable_paths(&mut self, file: &format::File) -> Result<Vec<PathBuf>, Fault> {
        let shell = file.shell.iter().map(Spanned::get_ref).filter(|shell| writes(shell.effect));
        let commands = file
            .tools
            .values()
            .filter(|tool| writes(tool.effect))
            .filter_map(|tool| tool.sandbox.as_ref()?.0.as_ref());
        let mut paths = Vec::new();
        for (root, more) in
            shell.map(|s| (&s.root, &s.writable)).chain(commands.map(|s| (&s.root, &s.writable)))
        {
            paths.extend(root.is_none().then(|| self.folder.clone()));
            for path in root.iter().chain(more) {
                paths.push(self.path(path)?);
            }
        }
        Ok(paths.iter().filter_map(|path| path.canonicalize().ok()).collect())
    }

    pub fn protected_paths(
        &mut self,
        manifest: &Path,
        file: &format::File,
        imported: &[Imported],
    ) -> Result<Protected, Fault> {
        let mut paths = vec![manifest.to_owned()];
        paths.extend(crate::journal_location().iter().flat_map(Location::files));
        for tool in file.tools.values() {
            let schemas = [&tool.parameters, &tool.returns].into_iter().flatten();
            paths.extend(
                schemas.filter_map(|schema| Some(self.folder.join(schema.get_ref().as_str()?))),
            );
            if let Some(sql) = &tool.sql {
                paths.extend(
                    Location::parse(self.expand(&sql.get_ref().database)?)
                        .files()
                        .iter()
                        .map(|file| self.folder.join(file)),
                );
            }
        }
        paths.extend(file.mcp_servers.as_ref().map(|path| self.path(path)).transpose()?);

        // What a confined command imports can do no more harm than its arguments.
        let mut code = Vec::new();
        for tool in file.tools.values() {
            let is_harmless = tool.is_confined() && !tool.has_network();
            let named = self.named_in(&tool.command)?;
            if is_harmless { paths.extend(named) } else { code.extend(named) }
        }
        for server in file.mcp.values() {
            code.extend(self.named_in(&server.command)?);
        }
        let programs = imported.iter().flat_map(|server| &server.program);
        code.extend(programs.flat_map(|(words, folder)| named_by(words, folder)));

        let protected =
            BTreeSet::from_iter(paths).into_iter().fold(Protected::default(), Protected::path);
        Ok(BTreeSet::from_iter(code).into_iter().fold(protected, Protected::code))
    }

    fn named_in(&mut self, command: &Option<Spanned<Elements>>) -> Result<Vec<PathBuf>, Fault> {
        let Some(elements) = command else { return Ok(Vec::new()) };
        let words = elements.get_ref().0.iter().map(|word| self.expand(word));
        Ok(named_by(&words.collect::<Result<Vec<_>, _>>()?, &self.folder))
    }

    /// Tells the author what will differ from what they may expect.
    pub fn explain_protection(&mut self, file: &format::File) -> Result<(), Fault> {
        let by_default = |tool: &&format::Tool| tool.command.is_some() && tool.sandbox.is_none();
        if file.tools.values().filter(by_default).any(format::Tool::is_confined)
            && let Some(problem) = Command::confinement_problem()
        {
            self.note(format_args!(
                "`read` commands cannot be confined here, so they count as outbound: {problem}"
            ));
        }

        let mut writable = self.shell_writes.clone();
        if let Some(files) = file.files.as_ref().map(Spanned::get_ref)
            && let Some(root) = files.root.as_ref().filter(|_| writes(files.effect))
        {
            writable.extend(self.path(root)?.canonicalize());
        }
        for script in self.protected.python_scripts() {
            if script.canonicalize().is_ok_and(|real| writable.contains(&real.with_file_name(""))) {
                self.note(format_args!(
                    "{} runs unconfined, so no tool can change the Python modules and packages \
                     beside it; move it to a folder of its own to let them",
                    script.display()
                ));
            }
        }
        Ok(())
    }
}

fn writes(effect: Option<AnyCase>) -> bool {
    effect.is_none_or(|effect| effect.0 != Effect::Read)
}

/// The program of a command, and the files that it names.
fn named_by(words: &[String], start: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    // A file may also be named inside an element, as in `--config=a.toml` or `sh -c`.
    let inner = words.iter().flat_map(|word| word.split([' ', '\n', '=', ';', '"', '\'']));
    let named = words.iter().map(String::as_str).chain(inner).map(|word| start.join(word));
    paths.extend(named.filter(|path| path.is_file()));
    // A new program early on `PATH` would run in place of the one that is meant.
    let search_path = std::env::var_os("PATH").unwrap_or_default();
    let program = words.first().map_or("", String::as_str);
    if program.contains('/') {
        paths.push(start.join(program))
    } else {
        paths.extend(
            std::env::split_paths(&search_path).map(|folder| start.join(folder).join(program)),
        )
    }
    paths
}
