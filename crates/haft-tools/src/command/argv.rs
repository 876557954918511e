//! Fills in a command's elements, so that an argument is never an option or code.

use haft::{Context, ToolError, Value, schema};

use super::interpreter;
use crate::{
    Error,
    template::{Source, Template, as_text},
};

pub struct Argv {
    pub program: String,
    elements: Vec<Template>,
    /// How many elements come before `--`.
    before_separator: usize,
}

impl Argv {
    pub fn parse(elements: &[String], parameters: &Value) -> Result<Self, Error> {
        let templates = elements.iter().map(|element| Template::parse(element, parameters));
        let mut templates: Vec<_> = templates.collect::<Result<_, _>>()?;
        if interpreter::inline_scripts(elements).any(|at| templates[at].constant().is_none()) {
            return Err(Error::Unsafe(
                "a placeholder in an inline script would run the model's text as code; pass it as \
                 an argument, as in [\"sh\", \"-c\", \"echo \\\"$1\\\"\", \"sh\", \"{name}\"]"
                    .into(),
            ));
        }
        let program = match templates.first().map(Template::constant) {
            None | Some(Some("")) => {
                return Err(Error::Invalid("the command names no program".into()));
            }
            Some(None) => {
                return Err(Error::Unsafe(
                    "a placeholder in the program's name would let the model choose what runs"
                        .into(),
                ));
            }
            Some(Some(program)) => program.to_owned(),
        };
        templates.remove(0);
        let before_separator = templates.iter().take_while(|t| t.constant() != Some("--")).count();
        Ok(Self { program, elements: templates, before_separator })
    }

    pub fn render(&self, arguments: &Value, context: &Context) -> Result<Vec<String>, ToolError> {
        let mut rendered = Vec::new();
        for (index, element) in self.elements.iter().enumerate() {
            let write = |so_far: &mut String, source: &Source, value: &Value| {
                let (text, name) = (as_text(value), source.name());
                let makes_option =
                    so_far.is_empty() && text.starts_with('-') && index < self.before_separator;
                if makes_option
                    && !value.is_number()
                    && !is_listed(value, name, &context.tool().parameters)
                {
                    return Err(ToolError::new(format!(
                        "`{name}` must not begin with `-`, because the program would take it for an option."
                    )));
                }
                if text.contains('\0') {
                    return Err(ToolError::new(format!("`{name}` must not hold a NUL character.")));
                }
                so_far.push_str(&text);
                Ok(())
            };
            rendered.extend(element.render(arguments, context.caller(), write)?);
        }
        Ok(rendered)
    }
}

/// Whether the schema's author wrote this very value, as a member of an enum.
fn is_listed(value: &Value, name: &str, parameters: &Value) -> bool {
    let lists = |schema: &Value| {
        schema["const"] == *value
            || schema["enum"].as_array().is_some_and(|members| members.contains(value))
    };
    let mut field = schema::fields(parameters).filter(|(field, _)| *field == name);
    field.any(|(_, field)| schema::forms(parameters, field).any(lists))
}
