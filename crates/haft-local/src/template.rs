//! A model's chat template, rendered as Python's Jinja would.

use std::io;

use minijinja::{
    Environment, ErrorKind,
    syntax::SyntaxConfig,
    value::{Kwargs, Serde},
};
use serde::Serialize;
use serde_json::{
    Value, json,
    ser::{Formatter, PrettyFormatter},
};

use crate::Error;

pub struct Template {
    pub source: String,
    environment: Environment<'static>,
}

impl Template {
    pub fn new(source: String, bos_token: &str, eos_token: &str) -> Result<Self, Error> {
        let mut environment = Environment::new();
        environment.set_syntax(
            SyntaxConfig::builder()
                .trim_blocks(true)
                .lstrip_blocks(true)
                .build()
                .map_err(Error::failed)?,
        );
        environment
            .set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.add_global("bos_token", bos_token);
        environment.add_global("eos_token", eos_token);
        environment.add_function("raise_exception", |message: String| {
            Err::<(), _>(minijinja::Error::new(ErrorKind::InvalidOperation, message))
        });
        environment.add_filter("tojson", |value: &minijinja::Value, options: Kwargs| {
            let indent = options.get::<Option<usize>>("indent")?;
            Ok::<_, minijinja::Error>(match indent {
                Some(width) => to_json(value, PrettyFormatter::with_indent(&b" ".repeat(width))),
                None => spaced(value),
            })
        });
        environment.add_template_owned("chat", source.clone()).map_err(Error::failed)?;
        Ok(Self { source, environment })
    }

    /// The prompt for the next reply. Thinking is off, since it would take minutes on a CPU.
    pub fn render(&self, messages: &[Value], tools: Option<&[Value]>) -> Result<String, Error> {
        let context = json!({"messages": messages, "tools": tools, "add_generation_prompt": true, "enable_thinking": false});
        self.environment
            .get_template("chat")
            .and_then(|template| template.render(Serde(context)))
            .map_err(Error::failed)
    }
}

/// JSON as Python writes it, which is how models have seen it.
pub fn spaced(value: &impl Serialize) -> String {
    to_json(value, Spaced)
}

fn to_json(value: &impl Serialize, formatter: impl Formatter) -> String {
    let mut text = Vec::new();
    let _ = value.serialize(&mut serde_json::Serializer::with_formatter(&mut text, formatter));
    String::from_utf8(text).unwrap_or_default()
}

struct Spaced;

impl Formatter for Spaced {
    fn begin_array_value<W: io::Write + ?Sized>(
        &mut self,
        out: &mut W,
        first: bool,
    ) -> io::Result<()> {
        out.write_all(if first { b"" } else { b", " })
    }

    fn begin_object_key<W: io::Write + ?Sized>(
        &mut self,
        out: &mut W,
        first: bool,
    ) -> io::Result<()> {
        self.begin_array_value(out, first)
    }

    fn begin_object_value<W: io::Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        out.write_all(b": ")
    }
}
