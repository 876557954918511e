//! Fills in a command's elements, so that a value is never an option or code, and stays in its place.

use std::{cell::OnceCell, path::Path};

use haft::{Context, Output, ToolError, Value, schema, text::quoted};

use super::{interpreter, path};
use crate::{
    Error,
    template::{Piece, Placeholder, Template, as_text},
};

pub struct Argv {
    pub program: String,
    elements: Vec<Element>,
}

struct Element {
    template: Template,
    /// Whether it follows `--`, with no word between that could be another program's name.
    follows_separator: bool,
}

impl Argv {
    pub fn parse(elements: &[String], parameters: &Value) -> Result<Self, Error> {
        let templates = elements.iter().map(|element| Template::parse(element, parameters));
        let templates: Vec<_> = templates.collect::<Result<_, _>>()?;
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
        let scripts: Vec<_> = interpreter::inline_scripts(elements).collect();
        let mut follows_separator = false;
        let mut parsed = Vec::new();
        for (index, template) in templates.into_iter().enumerate().skip(1) {
            if let Some(word) = template.constant() {
                // After an inline script it is only the script's name.
                follows_separator = word == "--" && !scripts.contains(&(index - 1));
            }
            parsed.push(Element { template, follows_separator });
        }
        Ok(Self { program, elements: parsed })
    }

    /// `folder` is where the program runs.
    pub fn render(
        &self,
        arguments: &Value,
        folder: &Path,
        context: &Context,
    ) -> Result<Vec<String>, ToolError> {
        let mut rendered = Vec::new();
        let mut left_out: Option<&Element> = None;
        for element in &self.elements {
            let text = element.render(arguments, folder, context)?;
            if element.is_positional(&context.tool().parameters) {
                match (&text, left_out) {
                    (None, None) => left_out = Some(element),
                    (Some(_), Some(earlier)) => {
                        return Err(refusal(format!(
                            "{} cannot be given without {}, because it would take its place.",
                            quoted(element.template.arguments()),
                            quoted(earlier.template.arguments()),
                        )));
                    }
                    _ => {}
                }
            }
            rendered.extend(text);
        }
        Ok(rendered)
    }
}

impl Element {
    fn render(
        &self,
        arguments: &Value,
        folder: &Path,
        context: &Context,
    ) -> Result<Option<String>, ToolError> {
        let start = OnceCell::new();
        let write = |so_far: &mut String, source: &Placeholder, value: &Value| {
            let text = as_text(value);
            let name = source.name();
            let is_listed = || choices(name, &context.tool().parameters).any(|it| it == value);
            let makes_option =
                so_far.is_empty() && text.starts_with('-') && !self.follows_separator;
            if makes_option && !value.is_number() && !is_listed() {
                return Err(refusal(format!(
                    "`{name}` must not begin with `-`, because the program would take it for an option."
                )));
            }
            if text.contains('\0') {
                return Err(refusal(format!("`{name}` must not hold a NUL character.")));
            }
            if matches!(source, Placeholder::Argument(_)) {
                start.get_or_init(|| so_far.clone());
            }
            so_far.push_str(&text);
            Ok(())
        };
        let Some(rendered) = self.template.render(arguments, context.caller(), write)? else {
            return Ok(None);
        };
        let start = start.get().unwrap_or(&rendered);
        if path::is_path(&self.template) && path::climbs(&self.template, &rendered, start, folder) {
            let names = quoted(self.template.arguments());
            return Err(refusal(format!("{names} is part of a path, and must stay inside it.")));
        }
        Ok(Some(rendered))
    }

    /// Whether it holds a value that the program knows only by its position.
    fn is_positional(&self, parameters: &Value) -> bool {
        match self.template.0.as_slice() {
            [] | [Piece::Text(_)] => false,
            [Piece::Text(label), ..] => !label.starts_with('-') && !label.contains('='),
            [Piece::Value(source), ..] => {
                let is_option = |choice: &Value| as_text(choice).starts_with('-');
                !choices(source.name(), parameters).any(is_option)
            }
        }
    }
}

fn refusal(message: String) -> ToolError {
    ToolError::new(Output::trusted(message))
}

/// The values that the schema's author wrote for one argument, as members of an enum.
fn choices<'a>(name: &'a str, parameters: &'a Value) -> impl Iterator<Item = &'a Value> {
    let fields = schema::fields(parameters).filter(move |(field, _)| *field == name);
    let forms = fields.flat_map(|(_, field)| schema::forms(parameters, field));
    forms.flat_map(|form| form["enum"].as_array().into_iter().flatten().chain(form.get("const")))
}
