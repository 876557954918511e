//! A model for tests.

use std::{collections::VecDeque, sync::Arc};

use async_trait::async_trait;
use parking_lot::Mutex;

use super::{
    Attempt, Delta, Model, ModelError, ModelErrorKind, ModelInfo, Observer, Request, Response,
    ToolChoice,
};
use crate::Message;

type Script = dyn FnMut(&SeenRequest) -> Result<Response, ModelError> + Send;

/// A model that says what a test tells it to, and remembers what it was asked. Clones share
/// both.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// use haft::{Agent, model::{Response, Scripted}};
///
/// let model = Scripted::new([Response::text("Hello.")]);
/// let agent = Agent::builder(model.clone()).build()?;
/// assert_eq!(agent.run("Hi").await?.text, "Hello.");
/// assert_eq!(model.requests().len(), 1);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Scripted(Arc<Mutex<Inner>>);

struct Inner {
    script: Box<Script>,
    requests: Vec<SeenRequest>,
}

/// A request that a [`Scripted`] model got.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SeenRequest {
    /// The history.
    pub messages: Vec<Message>,
    /// The names of the tools on offer.
    pub tools: Vec<String>,
    /// The choice that was asked for.
    pub tool_choice: ToolChoice,
    /// The reply's budget.
    pub max_tokens: Option<u32>,
}

impl Scripted {
    /// Gives these responses in order, and then fails.
    pub fn new(responses: impl IntoIterator<Item = Response>) -> Self {
        let mut responses: VecDeque<_> = responses.into_iter().collect();
        Self::from_fn(move |_| {
            responses.pop_front().ok_or_else(|| {
                ModelError::new(ModelErrorKind::InvalidRequest, "the script has no more responses")
            })
        })
    }

    /// Answers each request with a function.
    pub fn from_fn(
        script: impl FnMut(&SeenRequest) -> Result<Response, ModelError> + Send + 'static,
    ) -> Self {
        Self(Arc::new(Mutex::new(Inner { script: Box::new(script), requests: Vec::new() })))
    }

    /// Every request so far.
    pub fn requests(&self) -> Vec<SeenRequest> {
        self.0.lock().requests.clone()
    }

    fn answer(&self, request: &Request) -> Result<Response, ModelError> {
        let seen = SeenRequest {
            messages: request.messages.to_vec(),
            tools: request.tools.definitions().iter().map(|tool| tool.name.clone()).collect(),
            tool_choice: request.options.tool_choice.clone(),
            max_tokens: request.options.max_tokens,
        };
        let mut inner = self.0.lock();
        let response = (inner.script)(&seen);
        inner.requests.push(seen);
        response
    }
}

#[async_trait]
impl Model for Scripted {
    fn name(&self) -> &str {
        "scripted"
    }

    async fn respond(
        &self,
        request: Request,
        observe: Observer<'_>,
    ) -> Result<Response, ModelError> {
        observe(Delta::Sent(&Attempt::new(ModelInfo::of(self), request.clone())));
        let response = self.answer(&request)?;
        if !response.reply.text.is_empty() {
            observe(Delta::Text(&response.reply.text));
        }
        for call in response.reply.calls.iter().filter(|_| request.options.stream) {
            observe(Delta::Call(call));
            // As with a real stream, reads get to start before the reply ends.
            tokio::task::yield_now().await;
        }
        Ok(response)
    }
}
