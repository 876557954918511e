//! What the parts of a manifest need while they are read.

use std::{fmt::Display, path::PathBuf, sync::Arc};

use haft_tools::Protected;
use indexmap::IndexMap;

use crate::{
    Environment,
    fault::{At, Fault},
    format,
};

pub type Notes = Arc<dyn Fn(&str) + Send + Sync>;

pub struct Loader {
    pub folder: PathBuf,
    /// What the model must not change.
    pub protected: Protected,
    /// The folders that sandboxed tools can write.
    pub shell_writes: Vec<PathBuf>,
    pub environment: Environment,
    pub notes: Notes,
    /// The MCP servers that are switched off, or that have failed and need not work.
    pub absent_servers: Vec<String>,
}

impl Loader {
    pub fn new(folder: PathBuf) -> Self {
        Self {
            folder,
            protected: Protected::default(),
            shell_writes: Vec::new(),
            environment: Environment::default(),
            absent_servers: Vec::new(),
            notes: Arc::new(|note| tracing::warn!("{note}")),
        }
    }

    /// Tells the application of something that is no error.
    pub fn note(&self, note: impl Display) {
        (self.notes)(&self.mask(&note.to_string()));
    }

    /// Masks the secrets that have been read so far.
    pub fn mask(&self, text: &str) -> String {
        self.environment.secrets().unwrap_or_default().mask(text).into_owned()
    }

    pub fn expand(&mut self, text: &toml::Spanned<String>) -> Result<String, Fault> {
        self.environment.expand(text.get_ref()).at(text)
    }

    pub fn declare_secrets(&mut self, names: &[format::Text]) -> Result<(), Fault> {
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

    pub fn headers(
        &mut self,
        written: &IndexMap<String, format::Text>,
    ) -> Result<Vec<(String, String)>, Fault> {
        let mut headers = Vec::new();
        for (name, value) in written {
            let value = self.expand(value)?;
            self.environment.note_field("a header", name, &value);
            headers.push((name.clone(), value));
        }
        Ok(headers)
    }

    /// A path, relative to the manifest.
    pub fn path(&mut self, text: &toml::Spanned<String>) -> Result<PathBuf, Fault> {
        self.expand(text).map(|path| self.folder.join(path))
    }

    /// Expands text that then takes `{name}` placeholders.
    pub fn expand_template(&mut self, text: &toml::Spanned<String>) -> Result<String, Fault> {
        self.environment.expand_with(text.get_ref(), haft_tools::template::escape).at(text)
    }
}
