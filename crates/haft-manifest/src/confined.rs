//! Makes the tools that are confined to a root: `[shell]` and `[files]`.

use std::{num::NonZeroU32, path::PathBuf};

use haft::{Effect, Tool, json};
use haft_tools::{Files, ResourceLimits, Sandbox, Shell};
use toml::Spanned;

use crate::{
    Loader,
    fault::{At, Fault},
    format,
    values::EFFECTS,
};

impl Loader {
    /// A path that grants access. If a shell could have put a link there, the link is refused.
    fn granted(&mut self, written: &format::Text) -> Result<PathBuf, Fault> {
        let path = self.path(written)?;
        match haft_tools::link_within(&path, &self.shell_writes) {
            Some(link) => Err(Fault::new(
                format!(
                    "{} is a link that a sandboxed tool could have made; name its target",
                    link.display()
                ),
                written,
            )),
            None => Ok(path),
        }
    }

    /// `bash`, and `bash_read` beside one that writes.
    pub fn shell(&mut self, declared: Spanned<format::Shell>) -> Result<Vec<Tool>, Fault> {
        let place = Spanned::new(declared.span(), ());
        let settings = declared.get_ref().settings();
        let format::Shell { root, effect, sandbox, network, readable, writable, limits, .. } =
            declared.into_inner();
        let folder = self.granted(
            root.as_ref()
                .ok_or("`[shell]` needs a `root`: the folder that it works in")
                .at(&place)?,
        )?;
        let policy = format::Sandbox { root, network, readable, writable, limits };
        let (shell, binding) = match sandbox {
            Some(false) => (Shell::unconfined(folder), "no sandbox".into()),
            _ => (Shell::new(self.sandbox(&policy)?), policy.as_written()),
        };
        let effect = effect.map_or(Effect::Destructive, |effect| effect.0);
        let tool = shell.clone().into_tool(effect).at(&place)?;
        let mut tools = vec![settings.clone().apply(self.fingerprinted(tool.binding(binding)))];
        if effect != Effect::Read {
            match shell.reading_tool() {
                Ok(tool) => tools.push(format::Settings { outbound: None, ..settings }.apply(tool)),
                // Only a shell without a sandbox gets this far on such a kernel.
                Err(error) => self.note(format_args!("`bash_read` is not offered: {error}")),
            }
        }
        Ok(tools)
    }

    pub fn files(&mut self, declared: &Spanned<format::Files>) -> Result<Vec<Tool>, Fault> {
        let files = declared.get_ref();
        let root = files
            .root
            .as_ref()
            .ok_or("`[files]` needs a `root`: the folder that it works in")
            .at(declared)?;
        let effect = files
            .effect
            .ok_or_else(|| format!("`[files]` needs an `effect`: {EFFECTS}"))
            .at(declared)?
            .0;
        let mut tools = Files::new(self.granted(root)?).protect(self.protected.clone());
        for path in &files.readable {
            tools = tools.readable(self.granted(path)?);
        }
        let tools = tools.into_tools(effect).at(declared)?;
        Ok(tools.into_iter().map(|tool| files.settings().apply(self.fingerprinted(tool))).collect())
    }

    pub fn sandbox(&mut self, declared: &format::Sandbox) -> Result<Sandbox, Fault> {
        let root = declared.root.as_ref().map(|root| self.granted(root)).transpose()?;
        let default = ResourceLimits::default();
        let limits = &declared.limits;
        let bytes = |mib: NonZeroU32| u64::from(mib.get()) << 20;
        let mut sandbox = Sandbox::new(root.unwrap_or_else(|| self.folder.clone()))
            .network(declared.network)
            .protect(self.protected.clone())
            .limits(ResourceLimits {
                memory: limits.memory_mib.map_or(default.memory, bytes),
                processes: limits.processes.map_or(default.processes, |count| count.get().into()),
                file_size: limits.file_size_mib.map_or(default.file_size, bytes),
            });
        for path in &declared.readable {
            sandbox = sandbox.readable(self.granted(path)?);
        }
        for path in &declared.writable {
            sandbox = sandbox.writable(self.granted(path)?);
        }
        Ok(sandbox)
    }
}

impl format::Sandbox {
    /// For a tool's binding.
    pub fn as_written(&self) -> String {
        let texts = |paths: &[format::Text]| {
            paths.iter().map(|path| path.get_ref().clone()).collect::<Vec<_>>()
        };
        let root = texts(self.root.as_slice());
        let readable = texts(&self.readable);
        let writable = texts(&self.writable);
        json!({"root": root, "network": self.network, "readable": readable, "writable": writable})
            .to_string()
    }
}
