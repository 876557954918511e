//! Makes the tool that a `[tools.NAME]` table declares.

use haft::{Tool, Value, json};
use haft_tools::Command;
use toml::Spanned;
use xxhash_rust::xxh3::xxh3_64;

use super::{
    Loader,
    environment::{shown, shown_json},
    fault::{At, Fault},
    format::{self, Text},
    values::{EFFECTS, Elements},
};
use crate::files;

/// A larger file is a program, not a script, and reading it would slow every start.
const MAX_HASHED_BYTES: u64 = 1 << 20;

impl Loader {
    pub(super) async fn tool(
        &mut self,
        name: &Text,
        declared: format::Tool,
    ) -> Result<Tool, Fault> {
        let lacks =
            |what: &str| Fault::new(format!("tool `{}` needs {what}", name.get_ref()), name);
        let description = declared
            .description
            .as_ref()
            .map(shown)
            .transpose()?
            .filter(|text| !text.trim().is_empty());
        let description = description
            .ok_or_else(|| lacks("a `description`: the model reads it to choose a tool"))?;
        let effect = declared.effect.ok_or_else(|| lacks(&format!("an `effect`: {EFFECTS}")))?.0;
        let parameters =
            declared.parameters.as_ref().map(|schema| self.schema(schema)).transpose()?;
        let parameters = parameters.unwrap_or_else(|| json!({"type": "object", "properties": {}}));

        let elements = declared.command.as_ref().ok_or_else(|| lacks("a `command`"))?;
        let command = self.command(elements.get_ref(), &declared.env)?;
        let binding = command_binding(elements.get_ref(), &declared.env, &command);
        let tool =
            command.into_tool(name.get_ref(), description, effect, parameters).at(elements)?;
        self.apply_settings(tool.binding(binding), declared)
    }

    fn apply_settings(&mut self, mut tool: Tool, declared: format::Tool) -> Result<Tool, Fault> {
        macro_rules! set {
            ($($key:ident = $value:expr;)*) => {$(
                if let Some($key) = declared.$key {
                    tool = tool.$key($value);
                }
            )*};
        }
        set! {
            returns = self.schema(&returns)?;
            examples = shown_json(&examples)?;
            timeout = timeout.0;
            max_output = max_output;
            cache = cache.0;
            retries = retries;
            roles = roles;
            untrusted = untrusted;
            outbound = outbound;
        }
        Ok(tool)
    }

    fn schema(&mut self, written: &Spanned<Value>) -> Result<Value, Fault> {
        match shown_json(written)? {
            Value::String(file) => files::read_json(&self.folder.join(file)).at(written),
            schema => Ok(schema),
        }
    }

    fn command(&mut self, elements: &Elements, env: &[Text]) -> Result<Command, Fault> {
        let elements: Vec<_> =
            elements.0.iter().map(|text| self.expand_template(text)).collect::<Result<_, _>>()?;
        let mut command = Command::new(elements).folder(&self.folder);
        for name in env {
            if name.get_ref().contains(['=', '$']) {
                return Err(Fault::new(
                    "`env` lists the names of variables to pass on, such as \"API_KEY\"",
                    name,
                ));
            }
            if let Some(value) = self.environment.read(name.get_ref()) {
                command = command.env(name.get_ref(), value);
            }
        }
        Ok(command)
    }
}

/// The command as written, so without secrets, and a hash of its scripts.
fn command_binding(elements: &Elements, env: &[Text], command: &Command) -> String {
    let mut binding =
        elements.0.iter().map(|element| element.get_ref().as_str()).collect::<Value>().to_string();
    for name in env {
        binding += &format!(" env {}", name.get_ref());
    }
    let small = |file: &std::path::PathBuf| {
        file.metadata().is_ok_and(|about| about.len() <= MAX_HASHED_BYTES)
    };
    for code in
        command.code_files().into_iter().filter(small).filter_map(|file| std::fs::read(file).ok())
    {
        binding += &format!(" script {:016x}", xxh3_64(&code));
    }
    binding
}
