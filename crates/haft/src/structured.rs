//! Answers that are values.

use std::{
    fmt,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    Definition, Effect, Reply,
    model::Offer,
    schema::{Schema, SchemaError, walk},
};

const TOOL_NAME: &str = "final_answer";
const TOOL_DESCRIPTION: &str = "Gives your final answer, and ends the conversation. Call it once, \
    in a reply of its own, when you have everything that you need.";
/// Providers want an object at the root, so any other value travels under this key.
const WRAPPER_KEY: &str = "value";

type Check = dyn Fn(&Value) -> Result<(), OutputFault> + Send + Sync;

/// The shape that a run's answer must have. The answer is always validated here, whatever the
/// provider promises. Give it to [`Driver::output`](crate::Driver::output), or use
/// [`Agent::extract`](crate::Agent::extract) for a Rust type.
#[derive(Clone)]
#[must_use]
pub struct OutputSchema {
    format: Arc<Format>,
    checks: Vec<Arc<Check>>,
    pub(crate) mode: OutputMode,
    pub(crate) retries: u32,
}

struct Format {
    schema: Schema,
    /// The schema as the model is shown it, which is always an object's.
    shown: Arc<Value>,
    is_wrapped: bool,
    /// Each offer that is in use, and the same with the output tool added.
    offers: Mutex<Vec<(Weak<Offer>, Arc<Offer>)>>,
}

/// How the model is asked for structured output.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OutputMode {
    /// The provider's own format where no tools are on offer and it takes the schema, and
    /// otherwise the output tool. Some servers let a format silence tools.
    #[default]
    Auto,
    /// The provider's own format, beside any tools. The run fails if the provider refuses it.
    Native,
    /// A tool named `final_answer`, which is never executed.
    Tool,
}

/// What is wrong with a structured output.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum OutputFault {
    /// It has the wrong shape.
    #[error("the output has the wrong shape (a syntactic fault):\n{0}")]
    Syntactic(String),
    /// It has the right shape, but failed the application's own check.
    #[error("the output failed its check (a semantic fault): {0}")]
    Semantic(String),
}

impl OutputFault {
    /// What the model is told.
    pub(crate) fn correction(&self) -> String {
        let (Self::Syntactic(problem) | Self::Semantic(problem)) = self;
        format!("That answer was not accepted.\n{problem}\nCorrect it and answer again.")
    }
}

impl OutputSchema {
    /// From a JSON Schema of any type.
    pub fn new(schema: Value) -> Result<Self, SchemaError> {
        let is_object = walk::Types::allowed_by(&schema, &schema) == walk::Types::OBJECT
            && ["anyOf", "oneOf"].iter().all(|keyword| schema.get(keyword).is_none());
        let wrapped = (!is_object).then(|| wrap(schema.clone()));
        let schema = Schema::new(schema)?;
        let shown = Arc::new(wrapped.unwrap_or_else(|| schema.json().clone()));
        let format = Format { schema, shown, is_wrapped: !is_object, offers: Mutex::default() };
        Ok(Self { format: format.into(), checks: Vec::new(), mode: OutputMode::Auto, retries: 2 })
    }

    /// Adds a check of the valid value. Its error goes back to the model as the reason.
    pub fn check(
        self,
        check: impl Fn(&Value) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        self.judged_by(move |value| check(value).map_err(OutputFault::Semantic))
    }

    /// Chooses how the model is asked.
    pub fn mode(self, mode: OutputMode) -> Self {
        Self { mode, ..self }
    }

    /// How often a faulty output is sent back before the run stops. The default is 2.
    pub fn retries(self, retries: u32) -> Self {
        Self { retries, ..self }
    }

    pub(crate) fn judged_by(
        mut self,
        check: impl Fn(&Value) -> Result<(), OutputFault> + Send + Sync + 'static,
    ) -> Self {
        self.checks.push(Arc::new(check));
        self
    }

    /// The schema as the model is shown it.
    pub(crate) fn shown(&self) -> &Arc<Value> {
        &self.format.shown
    }

    /// `offer` with the output tool as its last.
    pub(crate) fn add_tool(&self, offer: &Arc<Offer>) -> Arc<Offer> {
        let mut offers = self.format.offers.lock();
        if let Some((_, known)) =
            offers.iter().find(|(base, _)| base.as_ptr() == Arc::as_ptr(offer))
        {
            return known.clone();
        }
        let mut name = TOOL_NAME.to_owned();
        while offer.has(&name) {
            name.push('_');
        }
        let tool = Definition::new(
            name,
            TOOL_DESCRIPTION.into(),
            Effect::Read,
            Value::clone(self.shown()),
        );
        let tools = [offer.definitions(), &[Arc::new(tool)]].concat();
        let extended = Arc::new(Offer::new(tools));
        offers.retain(|(base, _)| base.strong_count() > 0);
        offers.push((Arc::downgrade(offer), extended.clone()));
        extended
    }

    /// Takes the value from a reply's only call, or else from its text.
    pub(crate) fn judge(&self, reply: &Reply) -> Result<Value, OutputFault> {
        let mut value = match reply.calls.first() {
            Some(call) => call.malformed.clone().map_or_else(|| Ok(call.arguments.clone()), Err),
            None => parse_text(&reply.text),
        }
        .map_err(|why| OutputFault::Syntactic(format!("- the values cannot be read: {why}")))?;
        if self.format.is_wrapped
            && value.as_object().is_some_and(|object| object.len() == 1)
            && let Some(inner) = value.get_mut(WRAPPER_KEY)
        {
            value = inner.take();
        }
        let checked = self.format.schema.accept_literally(&mut value);
        checked.map_err(|problems| OutputFault::Syntactic(problems.to_string()))?;
        self.checks.iter().try_for_each(|check| check(&value))?;
        Ok(value)
    }
}

impl fmt::Debug for OutputSchema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("OutputSchema").field(self.format.schema.json()).finish()
    }
}

fn parse_text(text: &str) -> Result<Value, String> {
    let text = text.trim();
    let fenced = || text.strip_prefix("```")?.trim_start_matches("json").strip_suffix("```");
    let value =
        crate::text::parse_exactly(fenced().unwrap_or(text)).map_err(|error| error.to_string())?;
    crate::text::check_depth(&value).map(|()| value)
}

/// Puts a schema under one key of an object. Its definitions stay at the root, where strict
/// modes want them.
fn wrap(mut schema: Value) -> Value {
    const AT_ROOT: [&str; 3] = ["$defs", "definitions", "$schema"];
    walk::each_mut(&mut schema, &mut |schema| {
        if let Some(Value::String(reference)) = schema.get_mut("$ref")
            && let Some(pointer) = reference.strip_prefix('#')
            && (pointer.is_empty() || pointer.starts_with('/'))
            && !AT_ROOT.iter().any(|key| pointer.starts_with(&format!("/{key}/")))
        {
            *reference = format!("#/properties/{WRAPPER_KEY}{pointer}");
        }
    });
    let mut wrapper = json!({"type": "object", "properties": {}, "required": [WRAPPER_KEY]});
    for key in AT_ROOT {
        if let Some(value) = schema.as_object_mut().and_then(|schema| schema.shift_remove(key)) {
            wrapper[key] = value;
        }
    }
    wrapper["properties"][WRAPPER_KEY] = schema;
    wrapper
}
