//! The toolbox without the loop.

use std::sync::Arc;

use super::{Executor, Halt, Invoker, Toolbox, Unanswered};
use crate::{Caller, Definition, Reply, Run, ToolCall, ToolResult, event::Listener};

/// What the gate must remember about one conversation: its caller, whether the model has seen
/// untrusted text, any unknown outcomes and standing approvals, and what rules need. It keeps no history.
#[derive(Clone, Debug, Default)]
pub struct Session(Run);

impl Session {
    /// A conversation that has seen nothing yet.
    pub fn new(caller: Caller) -> Self {
        Self(Run::new(caller))
    }

    /// See [`Run::with_state`].
    #[must_use]
    pub fn with_state<T: Send + Sync + 'static>(self, state: T) -> Self {
        Self(self.0.with_state(state))
    }

    /// Begins a user turn with what the user typed, which [rules](crate::Rule) need to know.
    pub fn prompt(&mut self, prompt: impl Into<crate::Prompt>) {
        self.0.prompt(prompt);
    }

    /// See [`Run::mark_untrusted`].
    pub fn mark_untrusted(&mut self, source: impl Into<String>) {
        self.0.mark_untrusted(source);
    }

    /// Whether the model has seen untrusted text.
    pub fn is_untrusted(&self) -> bool {
        self.0.trust().is_untrusted()
    }
}

impl Toolbox {
    /// The tools to show to the model in this session now.
    pub fn offered(&self, session: &Session) -> Vec<Arc<Definition>> {
        self.offer(&self.scope(&session.0)).definitions().to_vec()
    }

    /// The tools that exist in this session now, whether they are shown or searched for.
    pub fn available(&self, session: &Session) -> Vec<Arc<Definition>> {
        let scope = self.scope(&session.0);
        let inventory = self.0.tools.update();
        let existing = inventory.tools().filter(|tool| tool.exists_in(&scope));
        existing.map(|tool| tool.definition.clone()).collect()
    }

    /// Up to `limit` of the session's tools that match a query, best first.
    pub fn search(&self, query: &str, limit: usize, session: &Session) -> Vec<Arc<Definition>> {
        self.0.tools.update().catalog().search(query, limit, &self.scope(&session.0))
    }

    /// Adds calls to a run as if a model had made them, for [`drive`](Self::drive) to execute.
    /// Any calls that are still open are cancelled first.
    pub fn submit(&self, calls: impl IntoIterator<Item = ToolCall>, run: &mut Run) {
        run.note_shown(&self.offer(&self.scope(run)));
        self.submit_without_model(calls, run);
    }

    /// Like [`submit`](Self::submit), for calls that a person or a program wrote. No tool's
    /// description can have steered them.
    pub fn submit_without_model(&self, calls: impl IntoIterator<Item = ToolCall>, run: &mut Run) {
        self.0.tools.update();
        let calls: Vec<_> = calls.into_iter().map(Arc::new).collect();
        let resolved = self.resolve_all(&calls);
        run.submit(Reply { calls, ..Reply::default() }, resolved);
    }

    /// Runs one reply's calls, and returns one result for each, in call order. A call that needs
    /// approval and gets none is an error result. Drop the future to cancel.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// use haft::{Session, ToolCall, Toolbox};
    ///
    /// /// Adds two numbers.
    /// #[haft::tool(read)]
    /// async fn add(a: f64, b: f64) -> f64 {
    ///     a + b
    /// }
    ///
    /// let toolbox = Toolbox::builder().tool(add).build()?;
    /// let mut session = Session::default();
    /// let calls = [ToolCall::parse("add", r#"{"a": 1, "b": 0.5}"#)];
    /// assert_eq!(toolbox.execute(calls, &mut session).await[0].text(), "1.5");
    /// # Ok(()) }
    /// ```
    pub async fn execute(
        &self,
        calls: impl IntoIterator<Item = ToolCall>,
        session: &mut Session,
    ) -> Vec<ToolResult> {
        let run = &mut session.0;
        self.submit(calls, run);
        self.rules().learn_from(run);
        run.forget_history();

        let scope = &self.scope(run);
        let invoker = Invoker {
            toolbox: self,
            scope,
            listener: Listener::default(),
            halt: Halt::default(),
            stores_cuts: false,
        };
        let mut executor = Executor::new(invoker, None, Unanswered::Refuse);
        while let calls @ [_, ..] = self.next(run).calls() {
            // Only a journal can fail, and there is none.
            let _ = executor.execute(calls, run).await;
        }
        let results = run.latest_results().to_vec();
        run.forget_history();
        results.into_iter().map(Arc::unwrap_or_clone).collect()
    }
}
