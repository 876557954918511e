//! A model, a toolbox and the loop between them.

mod builder;
mod driver;
mod extract;
mod interruption;
mod respond;
mod run_loop;
mod stream;

use std::{any::TypeId, fmt, sync::Arc};

pub use builder::AgentBuilder;
pub use driver::Driver;
pub use extract::Extract;
use foldhash::HashMap;
use parking_lot::Mutex;
use run_loop::Engine;
pub use stream::EventStream;

use crate::{Model, Next, OutputSchema, Prompt, Run, Stop, StopReason, Toolbox, run::Settings};

/// A model, its tools and their limits. One agent serves many callers at once, and nothing
/// passes between their runs. Clones are cheap.
#[derive(Clone)]
pub struct Agent(Arc<Inner>);

struct Inner {
    model: Box<dyn Model>,
    toolbox: Toolbox,
    settings: Settings,
    /// The schemas of the types that `extract` has been asked for.
    output_schemas: Mutex<HashMap<TypeId, OutputSchema>>,
}

impl Agent {
    /// Starts an agent without tools.
    pub fn builder(model: impl Model) -> AgentBuilder {
        AgentBuilder::new(Box::new(model))
    }

    /// Runs one prompt to its answer, for a caller with no id and no roles.
    pub async fn run(&self, prompt: impl Into<Prompt>) -> Result<Answer, RunError> {
        let mut run = Run::default();
        run.prompt(prompt);
        let stop = self.drive(&mut run).await;
        let run = RunError::unless_answered(stop, run)?;
        Ok(Answer { text: run.text(), run })
    }

    /// Moves a run on until it stops. Await the result, or first give it a listener, a
    /// cancellation token, a journal or an output schema.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # use haft::{Agent, Caller, Run, StopReason, model::{Response, Scripted}};
    /// # let model = Scripted::new([Response::text("Hello, Alex."), Response::text("Alex.")]);
    /// # let agent = Agent::builder(model).build()?;
    /// let mut run = Run::new(Caller::new("alex").role("support"));
    /// for prompt in ["I am Alex.", "Who am I?"] {
    ///     run.prompt(prompt);
    ///     let stop = agent.drive(&mut run).await;
    ///     assert_eq!(stop.reason, StopReason::Answered);
    /// }
    /// assert_eq!(run.text(), "Alex.");
    /// # Ok(()) }
    /// ```
    pub fn drive<'a>(&'a self, run: &'a mut Run) -> Driver<'a> {
        Driver::new(Engine::Agent(&self.0), run)
    }

    /// The step that [`Driver::step`] would take.
    pub fn next(&self, run: &Run) -> Next {
        self.0.toolbox.next(run)
    }

    /// The agent's tools.
    pub fn toolbox(&self) -> &Toolbox {
        &self.0.toolbox
    }
}

impl Toolbox {
    /// Executes a run's open calls, with all that a [`Driver`] offers but a model. The run stops
    /// as answered once each has its result.
    pub fn drive<'a>(&'a self, run: &'a mut Run) -> Driver<'a> {
        Driver::new(Engine::Toolbox(self), run)
    }
}

impl fmt::Debug for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Agent")
            .field("model", &self.0.model.name())
            .field("toolbox", &self.0.toolbox)
            .field("settings", &self.0.settings)
            .finish()
    }
}

/// A model's answer. It displays as its text.
#[derive(Debug)]
#[non_exhaustive]
pub struct Answer {
    /// What the model said last.
    pub text: String,
    /// The whole conversation, which can go on.
    pub run: Run,
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// A run that stopped without an answer.
#[derive(thiserror::Error)]
#[error("{stop}")]
#[non_exhaustive]
pub struct RunError {
    /// Why it stopped.
    pub stop: Stop,
    /// The run, which [`Agent::drive`] can take up again.
    pub run: Box<Run>,
}

impl RunError {
    fn unless_answered(stop: Stop, run: Run) -> Result<Run, Self> {
        match stop.reason {
            StopReason::Answered => Ok(run),
            _ => Err(Self { stop, run: Box::new(run) }),
        }
    }
}

// `main` and `unwrap` print this, and a whole conversation would bury the reason.
impl fmt::Debug for RunError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "run {} stopped with {}", self.run.id(), self.stop)
    }
}
