//! Structured output as a Rust type.

use std::{any::TypeId, marker::PhantomData};

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Agent, RunError};
use crate::{
    Caller, OutputFault, OutputMode, OutputSchema, Prompt, Run, Stop, StopReason,
    schema::{self, SchemaError},
};

/// A request for an answer of type `T`. Made by [`Agent::extract`]; await it for the value.
#[must_use = "an extraction does nothing until it is awaited"]
pub struct Extract<'a, T> {
    agent: &'a Agent,
    prompt: Prompt,
    caller: Caller,
    schema: Result<OutputSchema, SchemaError>,
    output: PhantomData<fn() -> T>,
}

impl Agent {
    /// Runs one prompt to an answer of type `T`. The model may use its tools on the way. The
    /// prompt counts as untrusted, unless you call [`trusted`](Extract::trusted).
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # use haft::{Agent, model::{Response, Scripted}};
    /// # let model = Scripted::new([Response::text(r#"{"title": "Late parcel", "urgent": true}"#)]);
    /// # let agent = Agent::builder(model).build()?;
    /// #[derive(serde::Deserialize, schemars::JsonSchema)]
    /// struct Ticket {
    ///     title: String,
    ///     urgent: bool,
    /// }
    ///
    /// let ticket: Ticket = agent
    ///     .extract("My parcel is a week late, and I need it tomorrow.")
    ///     .check(|ticket: &Ticket| match ticket.title.len() {
    ///         ..=60 => Ok(()),
    ///         _ => Err("Keep the title to 60 characters.".into()),
    ///     })
    ///     .await?;
    /// assert!(ticket.urgent);
    /// # Ok(()) }
    /// ```
    pub fn extract<T>(&self, prompt: impl Into<Prompt>) -> Extract<'_, T>
    where
        T: DeserializeOwned + JsonSchema + 'static,
    {
        let prompt = Prompt::untrusted(prompt);
        let schema = self.output_schema::<T>();
        Extract { agent: self, prompt, caller: Caller::default(), schema, output: PhantomData }
    }

    fn output_schema<T>(&self) -> Result<OutputSchema, SchemaError>
    where
        T: DeserializeOwned + JsonSchema + 'static,
    {
        let mut known = self.0.output_schemas.lock();
        if let Some(schema) = known.get(&TypeId::of::<T>()) {
            return Ok(schema.clone());
        }
        let schema = OutputSchema::of::<T>()?;
        known.insert(TypeId::of::<T>(), schema.clone());
        Ok(schema)
    }
}

impl OutputSchema {
    /// The schema of a Rust type. An output must also deserialise as one.
    pub fn of<T: DeserializeOwned + JsonSchema>() -> Result<Self, SchemaError> {
        Ok(Self::new(schema::of::<T>())?.judged_by(|value| read::<T>(value).map(drop)))
    }
}

impl<T: DeserializeOwned> Extract<'_, T> {
    /// Adds a check of the typed value. Its error goes back to the model as the reason.
    pub fn check(self, check: impl Fn(&T) -> Result<(), String> + Send + Sync + 'static) -> Self {
        let typed = move |value: &Value| check(&read(value)?).map_err(OutputFault::Semantic);
        Self { schema: self.schema.map(|schema| schema.judged_by(typed)), ..self }
    }

    /// See [`OutputSchema::mode`].
    pub fn mode(self, mode: OutputMode) -> Self {
        Self { schema: self.schema.map(|schema| schema.mode(mode)), ..self }
    }

    /// See [`OutputSchema::retries`].
    pub fn retries(self, retries: u32) -> Self {
        Self { schema: self.schema.map(|schema| schema.retries(retries)), ..self }
    }

    /// Says that no stranger wrote any of the prompt, so that it holds back no write.
    pub fn trusted(mut self) -> Self {
        self.prompt.untrusted = false;
        self
    }

    /// Says whom the run acts for.
    pub fn caller(self, caller: Caller) -> Self {
        Self { caller, ..self }
    }
}

impl<'a, T: DeserializeOwned + 'a> IntoFuture for Extract<'a, T> {
    type Output = Result<T, RunError>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let mut run = Run::new(self.caller);
            run.prompt(self.prompt);
            let stop = match self.schema {
                Ok(schema) => self.agent.drive(&mut run).output(schema).await,
                Err(error) => {
                    Stop::new(StopReason::SetupError, format!("the output schema: {error}"))
                }
            };
            let run = RunError::unless_answered(stop, run)?;
            read(run.output().unwrap_or(&Value::Null)).map_err(|fault| RunError {
                stop: Stop::new(StopReason::InvalidOutput, fault.to_string()),
                run: Box::new(run),
            })
        })
    }
}

fn read<T: DeserializeOwned>(value: &Value) -> Result<T, OutputFault> {
    serde_path_to_error::deserialize(value)
        .map_err(|error| OutputFault::Syntactic(format!("- `{}`: {}", error.path(), error.inner())))
}
