//! The runtime between a language model and the tools that it asks for.
//!
//! The model asks for a tool. Haft validates the call, decides whether it may run, executes it
//! and returns the result, until the model answers.
//!
//! ```no_run
//! use haft::{Agent, Anthropic};
//!
//! /// Reports today's temperature in one city, in degrees Celsius.
//! #[haft::tool(read)]
//! async fn get_temperature(city: String) -> f64 {
//!     if city == "Oslo" { -3.0 } else { 21.0 }
//! }
//!
//! #[tokio::main]
//! async fn main() -> Result<(), Box<dyn std::error::Error>> {
//!     let model = Anthropic::from_env("claude-sonnet-5-6")?;
//!     let agent = Agent::builder(model).tool(get_temperature).build()?;
//!     println!("{}", agent.run("Do I need a coat in Oslo?").await?);
//!     Ok(())
//! }
//! ```
//!
//! - A [`Tool`] declares its [`Effect`]. Order, approval, caching and recovery follow from it.
//! - A [`Toolbox`] holds tools behind one gate and one executor, and works without a model.
//! - A [`Run`] is one conversation: a serialisable state machine without I/O.
//! - An [`Agent`] drives runs with a [`Model`]: a [`Provider`], or a
//!   [`Scripted`](model::Scripted) one in tests.

mod agent;
mod approval;
mod call;
mod content;
mod cut;
mod error;
mod event;
mod hook;
pub mod http;
pub mod journal;
mod message;
pub mod model;
pub mod provider;
#[rustfmt::skip]
mod quirks;
mod rule;
pub mod run;
pub mod schema;
mod scope;
// These two serve the other crates of Haft, and may change in any release.
#[doc(hidden)]
pub mod search;
mod structured;
#[doc(hidden)]
pub mod text;
mod tool;
mod toolbox;
mod toolset;
mod trace;

pub use agent::{Agent, AgentBuilder, Answer, Driver, EventStream, Extract, RunError};
pub use approval::{
    Approver, AskCause, Decision, Destination, DestinationKind, Pending, Preview, SignedDecision,
};
pub use async_trait::async_trait;
pub use call::{CallId, CallRef, NotRunCause, Outcome, ParseCallIdError, ToolCall, ToolResult};
pub use content::{Content, Image, Pdf, Prompt};
pub use error::{BuildError, ToolFault};
pub use event::{Event, NumberedEvent};
/// Turns a function into a [`Tool`]: the schema comes from its parameters, and the description
/// from its doc comment.
///
/// ```
/// use haft::{Caller, State, ToolError};
/// # struct Shop;
/// # impl Shop { fn orders(&self, _: &Caller, _: &str, _: u8) -> Result<Vec<String>, ToolError> { Ok(vec![]) } }
///
/// /// Lists what one customer has bought. Returns order ids, or an empty list.
/// #[haft::tool(read, roles = ["support"])]
/// async fn search_orders(
///     shop: State<Shop>,
///     caller: Caller,
///     /// The customer's email address.
///     #[schemars(email)]
///     email: String,
///     /// How many orders to return.
///     #[schemars(range(min = 1, max = 10))]
///     limit: Option<u8>,
/// ) -> Result<Vec<String>, ToolError> {
///     shop.orders(&caller, &email, limit.unwrap_or(10))
/// }
///
/// assert_eq!(search_orders().definition().parameters["required"], haft::json!(["email"]));
/// ```
///
/// The function becomes `fn() -> Tool`. Pass its name to a builder's `tool`, or call it to
/// change its settings first, or to [`call`](Tool::call) it in a test.
///
/// - **Options.** One of `read`, `write` and `destructive` is required. `outbound`, `private`, and
///   `untrusted`, `name`, `roles`, `examples`, `returns`, `timeout`, `max_output`, `cache`,
///   `retries` or `when` `= value`, call the [`Tool`] method of that name.
/// - **Parameters** of the types [`State<T>`], [`Caller`], [`Context`] and
///   [`CancellationToken`] come from the application. Any other comes from the model, needs
///   `Deserialize` and `JsonSchema`, and takes doc comments, `#[serde]` and `#[schemars]`.
/// - **The result** is anything that converts to an [`Output`], or else anything that
///   serialises, or a `Result` of either.
/// - **A function that is not `async`** runs on a thread where it may block. It cannot be
///   stopped from outside, so a slow one should watch its [`CancellationToken`].
pub use haft_macros::tool;
pub use hook::{CheckedCall, Hook, NextRequest};
pub use message::{Message, Native, Reply};
pub use model::{Model, ToolChoice, Usage};
pub use provider::{Anthropic, Gemini, Ollama, OpenAi, OpenAiChat, Provider};
pub use rule::{Rule, RuleAction};
pub use run::{Limits, Next, Run, Stop, StopReason};
pub use schemars;
pub use scope::{Caller, Scope, State};
pub use serde_json::{Value, json};
pub use structured::{OutputFault, OutputMode, OutputSchema};
pub use text::{Secrets, SecretsError};
pub use tokio_util::sync::CancellationToken;
pub use tool::{
    Capture, Context, Definition, Effect, IntoTool, Output, Payload, Progress, Tool, ToolError,
};
pub use toolbox::{Session, Toolbox, ToolboxBuilder};
pub use toolset::{Candidate, Search, ToolList, ToolSet};

#[doc(hidden)]
pub mod __private {
    pub use serde;

    pub use crate::tool::typed::{Inject, blocking, conversions, needing};
}

#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
#[doc = include_str!("../../../docs/library.md")]
#[doc = include_str!("../../../docs/providers.md")]
struct Manual;
