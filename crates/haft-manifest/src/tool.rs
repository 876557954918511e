//! Makes the tool that a `[tools.NAME]` table declares.

use haft::{Effect, Tool, Value, json};
use haft_tools::Command;
use toml::Spanned;

use crate::files;
use crate::{
    Loader,
    environment::{shown, shown_json},
    fault::{At, Fault},
    format::{self, Text},
    values::{EFFECTS, Elements, Switch},
};

/// What every kind of tool declares.
pub struct Declaration<'a> {
    pub name: &'a Text,
    pub description: Option<String>,
    pub effect: Option<Effect>,
    pub parameters: Option<Value>,
}

impl Declaration<'_> {
    fn lacks(&self, what: &str) -> Fault {
        Fault::new(format!("tool `{}` needs {what}", self.name.get_ref()), self.name)
    }

    pub fn effect(&self) -> Result<Effect, Fault> {
        self.effect.ok_or_else(|| self.lacks(&format!("an `effect`: {EFFECTS}")))
    }

    /// For a tool that is its author's own.
    pub fn own(&self) -> Result<(&str, &str, Effect, Value), Fault> {
        let description = self.description.as_deref().filter(|text| !text.trim().is_empty());
        let description = description
            .ok_or_else(|| self.lacks("a `description`: the model reads it to choose a tool"))?;
        let parameters =
            self.parameters.clone().unwrap_or_else(|| json!({"type": "object", "properties": {}}));
        Ok((self.name.get_ref(), description, self.effect()?, parameters))
    }

    /// For a tool that has its own parameters, and describes itself.
    pub fn ready(&self) -> Result<(&str, &str), Fault> {
        match self.parameters {
            Some(_) => Err(Fault::new(
                "this kind of tool has its own `parameters`; remove yours",
                self.name,
            )),
            None => Ok((self.name.get_ref(), self.description.as_deref().unwrap_or_default())),
        }
    }
}

impl Loader {
    pub async fn tool(&mut self, name: &Text, declared: format::Tool) -> Result<Tool, Fault> {
        let declaration = Declaration {
            name,
            description: declared.description.as_ref().map(shown).transpose()?,
            effect: declared.effect.map(|effect| effect.0),
            parameters: declared
                .parameters
                .as_ref()
                .map(|schema| self.schema(schema))
                .transpose()?,
        };
        let for_commands =
            declared.sandbox.is_some() || declared.network.is_some() || !declared.env.0.is_empty();
        let mut tool = match (&declared.command, &declared.sql, &declared.http, &declared.email) {
            (Some(elements), None, None, None) => {
                self.command_tool(&declaration, elements, &declared)?
            }
            (None, ..) if for_commands => {
                return Err(
                    declaration.lacks("a `command`, since it has `env`, `network` or `sandbox`")
                );
            }
            (None, Some(sql), None, None) => self.sql(&declaration, sql).await?,
            (None, None, Some(http), None) => self.http(&declaration, http)?,
            (None, None, None, Some(email)) => self.email(&declaration, email)?,
            _ => {
                return Err(
                    declaration.lacks("a `command`, `sql`, `http` or `email`, and only one")
                );
            }
        };
        if let Some(returns) = &declared.returns {
            tool = tool.returns(self.schema(returns)?);
        }
        if let Some(examples) = &declared.examples {
            tool = tool.examples(shown_json(examples)?);
        }
        Ok(declared.settings().apply(self.fingerprinted(tool)))
    }

    fn command_tool(
        &mut self,
        declaration: &Declaration,
        elements: &Spanned<Elements>,
        declared: &format::Tool,
    ) -> Result<Tool, Fault> {
        let (name, description, effect, parameters) = declaration.own()?;
        let mut command = self.command(elements.get_ref(), &declared.env.0)?;
        command = command.network(declared.network.unwrap_or_default());
        let mut binding = command_binding(elements.get_ref());
        match &declared.sandbox {
            Some(Switch(Some(sandbox))) => {
                command = command.sandbox(self.sandbox(sandbox)?);
                binding += &sandbox.as_written();
            }
            Some(Switch(None)) => command = command.unconfined(),
            None => {}
        }
        if declared.network == Some(false) && !declared.is_confined() {
            let advice =
                "only a `read` command or one with a `sandbox` can be kept off the network";
            return Err(Fault::new(advice, declaration.name));
        }
        Ok(command.into_tool(name, description, effect, parameters).at(elements)?.binding(binding))
    }

    /// Makes a tool's approvals lapse if a variable that it has read changes.
    pub fn fingerprinted(&mut self, tool: Tool) -> Tool {
        let written = tool.definition().binding.clone().unwrap_or_default();
        tool.binding(written + &self.environment.take_fingerprint())
    }

    fn schema(&mut self, written: &Spanned<Value>) -> Result<Value, Fault> {
        match shown_json(written)? {
            Value::String(file) => files::read_schema(&self.folder.join(file)).at(written),
            schema => files::looks_like_schema(schema).at(written),
        }
    }

    pub fn command(&mut self, elements: &Elements, env: &[Text]) -> Result<Command, Fault> {
        let elements: Vec<_> =
            elements.0.iter().map(|text| self.expand_template(text)).collect::<Result<_, _>>()?;
        self.with_variables(Command::new(elements).folder(&self.folder), env)
    }

    pub fn with_variables(&mut self, mut command: Command, env: &[Text]) -> Result<Command, Fault> {
        for name in env {
            if name.get_ref().contains(['=', '$']) {
                return Err(Fault::new(crate::values::Variables::ADVICE, name));
            }
            match self.environment.read(name.get_ref()) {
                Some(value) => command = command.env(name.get_ref(), value),
                None => {
                    self.note(format_args!("{} is listed in `env`, but is not set", name.get_ref()))
                }
            }
        }
        Ok(command)
    }
}

impl format::Settings {
    pub fn apply(self, mut tool: Tool) -> Tool {
        macro_rules! set {
            ($($key:ident = $value:expr;)*) => {$(
                if let Some($key) = self.$key {
                    tool = tool.$key($value);
                }
            )*};
        }
        set! {
            timeout = timeout.0;
            max_output = max_output;
            cache = cache.0;
            retries = retries;
            roles = roles;
            untrusted = untrusted;
            outbound = outbound;
            private = private;
        }
        tool
    }
}

impl format::Tool {
    /// Whether its command runs confined, where the kernel can do that.
    pub fn is_confined(&self) -> bool {
        match &self.sandbox {
            Some(Switch(sandbox)) => sandbox.is_some(),
            None => self.effect.is_some_and(|effect| effect.0 == Effect::Read),
        }
    }

    pub fn has_network(&self) -> bool {
        let sandbox = self.sandbox.as_ref().and_then(|switch| switch.0.as_ref());
        self.network == Some(true) || sandbox.is_some_and(|sandbox| sandbox.network)
    }
}

/// The command as written, so without secrets.
pub fn command_binding(elements: &Elements) -> String {
    let words: Value = elements.0.iter().map(|element| element.get_ref().as_str()).collect();
    words.to_string()
}
