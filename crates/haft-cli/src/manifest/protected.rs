//! Lists what decides what later runs unconfined, so that no tool can change it.

use std::path::{Path, PathBuf};

use haft::Effect;
use haft_journal::Location;
use toml::Spanned;

use super::{Loader, fault::Fault, format, imported::Imported, values::AnyCase};

impl Loader {
    pub(super) fn writable_paths(&mut self, file: &format::File) -> Result<Vec<PathBuf>, Fault> {
        let writes = |effect: Option<AnyCase>| effect.is_none_or(|effect| effect.0 != Effect::Read);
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

    pub(super) fn protected_paths(
        &mut self,
        manifest: &Path,
        file: &format::File,
        imported: &[Imported],
    ) -> Result<Vec<PathBuf>, Fault> {
        let mut paths = vec![manifest.to_owned()];
        paths.extend(crate::journal::location().iter().flat_map(Location::files));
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
        let commands = file.tools.values().map(|tool| &tool.command);
        for elements in commands.chain(file.mcp.values().map(|server| &server.command)).flatten() {
            let words: Vec<_> = elements
                .get_ref()
                .0
                .iter()
                .map(|word| self.expand(word))
                .collect::<Result<_, _>>()?;
            paths.extend(named_by(&words, &self.folder));
        }
        let programs = imported.iter().flat_map(|server| &server.program);
        paths.extend(programs.flat_map(|(words, folder)| named_by(words, folder)));
        paths.sort_unstable();
        paths.dedup();
        Ok(paths)
    }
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
    match program.contains('/') {
        true => paths.push(start.join(program)),
        false => paths.extend(
            std::env::split_paths(&search_path).map(|folder| start.join(folder).join(program)),
        ),
    }
    paths
}
