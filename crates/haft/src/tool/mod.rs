//! Declaring a tool.

mod capture;
mod context;
mod definition;
mod error;
mod output;
mod progress;
mod scan;
#[doc(hidden)]
pub mod typed;

use std::{any::TypeId, borrow::Cow, fmt, sync::Arc, time::Duration};

pub use capture::Capture;
pub use context::Context;
pub(crate) use context::Liveness;
pub use definition::{Definition, Effect};
pub(crate) use error::Failure;
pub use error::ToolError;
use futures_util::{
    TryFutureExt,
    future::{BoxFuture, Either, err},
};
pub(crate) use output::is_wordless;
pub use output::{Output, Payload};
pub use progress::Progress;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{Preview, Scope};

type Handler =
    dyn Fn(Value, Context) -> BoxFuture<'static, Result<Output, ToolError>> + Send + Sync;
type Condition = dyn Fn(&Scope) -> bool + Send + Sync;
type Fingerprint = dyn Fn() -> String + Send + Sync;
type Previewer = dyn Fn(&Value) -> Option<Preview> + Send + Sync;
type Resolver = dyn Fn(&str) -> Option<String> + Send + Sync;

pub(crate) struct PathArgument {
    pub name: String,
    resolve: Box<Resolver>,
}

/// The id and name of a [`State`](crate::State)'s type.
pub(crate) type Need = (TypeId, &'static str);

/// Something that a model can ask to have run.
///
/// Write one with [`#[tool]`](macro@crate::tool), or at run time with [`Tool::new`]. Its schema
/// and settings are checked when a toolbox is built from it.
#[derive(Clone)]
#[must_use]
pub struct Tool {
    pub(crate) definition: Arc<Definition>,
    handler: Arc<Handler>,
    pub(crate) needs: Vec<Need>,
    condition: Option<Arc<Condition>>,
    fingerprint: Option<Arc<Fingerprint>>,
    pub(crate) preview: Option<Arc<Previewer>>,
    pub(crate) path_argument: Option<Arc<PathArgument>>,
    /// Whether it only helps to reach the other tools of its set.
    pub(crate) auxiliary: bool,
}

impl Tool {
    /// A tool from a JSON Schema. `handler` gets only arguments that passed the whole schema.
    ///
    /// ```
    /// use haft::{Effect, Tool, json};
    ///
    /// let schema = json!({"properties": {"text": {"type": "string"}}, "required": ["text"]});
    /// let echo = Tool::new("echo", "Repeats a text.", Effect::Read, schema, |arguments, _| async move {
    ///     Ok(arguments["text"].clone())
    /// });
    /// ```
    pub fn new<F, O>(
        name: impl Into<String>,
        description: impl Into<String>,
        effect: Effect,
        parameters: Value,
        handler: impl Fn(Value, Context) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<O, ToolError>> + Send + 'static,
        O: Into<Output> + 'static,
    {
        Self::from_definition(
            Definition::new(name.into(), description.into(), effect, parameters),
            handler,
        )
    }

    /// A tool with another's name, schema and settings, such as a stub of it in a test.
    pub fn from_definition<F, O>(
        definition: Definition,
        handler: impl Fn(Value, Context) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<O, ToolError>> + Send + 'static,
        O: Into<Output> + 'static,
    {
        Self {
            definition: definition.into(),
            handler: erase(handler),
            needs: Vec::new(),
            condition: None,
            fingerprint: None,
            preview: None,
            path_argument: None,
            auxiliary: false,
        }
    }

    /// A tool whose schema is that of the type that `handler` takes.
    pub fn typed<A, F, O>(
        name: impl Into<String>,
        description: impl Into<String>,
        effect: Effect,
        handler: impl Fn(A, Context) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        F: Future<Output = Result<O, ToolError>> + Send + 'static,
        O: Into<Output> + Send + 'static,
    {
        let handler = move |arguments, context| match serde_path_to_error::deserialize(arguments) {
            Ok(arguments) => Either::Left(handler(arguments, context)),
            // The type is stricter than its schema.
            Err(error) => Either::Right(err(ToolError::new(Output::trusted(format!(
                "Invalid arguments, so the tool did not run. `{}`: {}",
                error.path(),
                error.inner()
            ))))),
        };
        Self::new(name, description, effect, crate::schema::of::<A>(), handler)
    }

    /// The tool's name, schema and settings.
    pub fn definition(&self) -> &Definition {
        &self.definition
    }

    /// Runs the tool's own code, with no gate, deadline or masking. It is for a
    /// [wrapper](Self::wrap), which has those around it already, and for tests.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() {
    /// use haft::{Caller, Context, Scope, json};
    ///
    /// /// Greets the user.
    /// #[haft::tool(read)]
    /// async fn greet(caller: Caller, greeting: String) -> String {
    ///     format!("{greeting}, {}.", caller.id.unwrap_or_default())
    /// }
    ///
    /// let context = Context::new(&greet(), Scope::new(Caller::new("Alex")));
    /// let output = greet().call(json!({"greeting": "Hello"}), context).await;
    /// assert_eq!(output.unwrap().text(), "Hello, Alex.");
    /// # }
    /// ```
    pub fn call(
        &self,
        arguments: Value,
        context: Context,
    ) -> impl Future<Output = Result<Output, ToolError>> + Send + Unpin + use<> {
        (self.handler)(arguments, context)
    }

    /// Puts code around each call. `around` gets the tool as it was, to [`call`](Self::call).
    /// The name, schema, effect and all other settings stay.
    pub fn wrap<F, O>(
        self,
        around: impl Fn(Tool, Value, Context) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<O, ToolError>> + Send + 'static,
        O: Into<Output> + 'static,
    {
        let inner = self.clone();
        let handler = erase(move |arguments, context| around(inner.clone(), arguments, context));
        Self { handler, ..self }
    }

    /// Whether the two are clones of one tool.
    pub(crate) fn is_clone_of(&self, other: &Self) -> bool {
        fn address<T: ?Sized>(part: &Option<Arc<T>>) -> Option<*const ()> {
            part.as_ref().map(|part| Arc::as_ptr(part).cast())
        }
        Arc::ptr_eq(&self.definition, &other.definition)
            && Arc::ptr_eq(&self.handler, &other.handler)
            && address(&self.condition) == address(&other.condition)
            && address(&self.fingerprint) == address(&other.fingerprint)
            && address(&self.preview) == address(&other.preview)
            && address(&self.path_argument) == address(&other.path_argument)
    }

    fn with(mut self, change: impl FnOnce(&mut Definition)) -> Self {
        change(Arc::make_mut(&mut self.definition));
        self
    }

    /// Renames the tool.
    pub fn name(self, name: impl Into<String>) -> Self {
        self.with(|tool| tool.name = name.into())
    }

    /// Replaces what the model is told about the tool.
    pub fn description(self, description: impl Into<String>) -> Self {
        self.with(|tool| tool.description = description.into())
    }

    /// Replaces the effect.
    pub fn effect(self, effect: Effect) -> Self {
        self.with(|tool| tool.effect = effect)
    }

    /// Says that the schema is another program's, and means only what JSON Schema says: no
    /// default is filled in, and a field that it does not list is passed on. Output that breaks
    /// its [`returns`](Self::returns) gets a note, and is no error.
    pub fn literal(self, literal: bool) -> Self {
        self.with(|tool| tool.literal = literal)
    }

    /// Arguments to show the model. Each must pass the schema.
    pub fn examples(self, examples: impl IntoIterator<Item = Value>) -> Self {
        self.with(|tool| tool.examples = examples.into_iter().collect())
    }

    /// A JSON Schema for the output. Output that breaks it becomes an error result.
    pub fn returns(self, schema: Value) -> Self {
        self.with(|tool| tool.returns = Some(schema))
    }

    /// The deadline of each call. The default is 30 seconds.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.with(|tool| tool.timeout = timeout)
    }

    /// The most characters that a result may have. The default is 32,000.
    pub fn max_output(self, characters: usize) -> Self {
        self.with(|tool| tool.max_output = characters)
    }

    /// Reuses a read's result for this long, for the same caller and arguments.
    pub fn cache(self, time_to_live: Duration) -> Self {
        self.with(|tool| tool.cache = Some(time_to_live))
    }

    /// Runs a read again, up to this many times, after a timeout or a
    /// [transient](ToolError::transient) error.
    pub fn retries(self, retries: u32) -> Self {
        self.with(|tool| tool.retries = retries)
    }

    /// Makes the tool absent for callers who have none of these roles.
    pub fn roles<R: Into<String>>(self, roles: impl IntoIterator<Item = R>) -> Self {
        self.with(|tool| tool.roles = Some(roles.into_iter().map(Into::into).collect()))
    }

    /// Makes the tool absent while `condition` is false. It is asked before each request, and
    /// again before each call.
    pub fn when(mut self, condition: impl Fn(&Scope) -> bool + Send + Sync + 'static) -> Self {
        self.condition = Some(Arc::new(condition));
        self
    }

    /// Says whether a stranger may have written the results, as is assumed by default. Once the
    /// model has seen one, its writes and outbound calls need approval. A result with no free
    /// text, such as a number, never counts.
    pub fn untrusted(self, untrusted: bool) -> Self {
        self.with(|tool| tool.untrusted = untrusted)
    }

    /// Says that a stranger wrote the tool's name, description and schema. A model that is shown
    /// any of them has seen untrusted text.
    pub fn untrusted_definition(self, untrusted: bool) -> Self {
        self.with(|tool| tool.untrusted_definition = untrusted)
    }

    /// Says that the model chooses where the call goes, so that even a read can carry data away.
    pub fn outbound(self, outbound: bool) -> Self {
        self.with(|tool| tool.outbound = outbound)
    }

    /// Says that its results must not be carried out. Once the model has seen one, and untrusted
    /// text too, every [outbound](Self::outbound) call waits for a person, whatever is allowed.
    pub fn private(self, private: bool) -> Self {
        self.with(|tool| tool.private = private)
    }

    /// Shows a person who is asked about a call what it would do. `preview` gets valid arguments,
    /// must change nothing, and should be quick.
    pub fn preview(
        mut self,
        preview: impl Fn(&Value) -> Option<Preview> + Send + Sync + 'static,
    ) -> Self {
        self.preview = Some(Arc::new(preview));
        self
    }

    /// Says that an argument is a path, and where each leads once links are followed. Rules judge
    /// that, and a person can approve its folder. `resolve` gives `None` for a path that the tool
    /// will refuse.
    pub fn path_argument(
        mut self,
        name: impl Into<String>,
        resolve: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        let argument = PathArgument { name: name.into(), resolve: Box::new(resolve) };
        self.path_argument = Some(Arc::new(argument));
        self
    }

    pub(crate) fn resolve_path<'a>(&self, arguments: &'a Value) -> Cow<'a, Value> {
        let mut resolved = Cow::Borrowed(arguments);
        if let Some(PathArgument { name, resolve }) = self.path_argument.as_deref()
            && let Some(given) = arguments[name].as_str()
            && let Some(path) = resolve(given).filter(|path| path != given)
        {
            resolved.to_mut()[name] = path.into();
        }
        resolved
    }

    /// Describes what stands behind the tool, such as a command line. An approval lapses when
    /// it changes. It is stored with the run, so leave secrets out.
    pub fn binding(self, binding: impl Into<String>) -> Self {
        self.with(|tool| tool.binding = Some(binding.into()))
    }

    /// Adds to the [`binding`](Self::binding) what can change while the tool exists, such as the
    /// hash of a script. It is worked out for each question, and again before an approved call.
    pub fn fingerprint(mut self, fingerprint: impl Fn() -> String + Send + Sync + 'static) -> Self {
        self.fingerprint = Some(Arc::new(fingerprint));
        self
    }

    /// The parts that a person's approval is bound to. Stored runs hold this, so a new key
    /// would make every stored approval lapse.
    pub(crate) fn identity(&self) -> Value {
        let tool = self.definition();
        let mut binding = tool.binding.clone();
        if let Some(fingerprint) = &self.fingerprint {
            binding.get_or_insert_default().push_str(&fingerprint());
        }
        json!({
            "description": tool.description,
            "effect": tool.effect,
            "parameters": tool.parameters,
            "outbound": tool.outbound,
            "binding": binding,
        })
    }

    /// Whether the tool is absent for some callers or at some times.
    pub(crate) fn is_restricted(&self) -> bool {
        self.definition.roles.is_some() || self.condition.is_some()
    }

    pub(crate) fn is_conditional(&self) -> bool {
        self.condition.is_some()
    }

    pub(crate) fn exists_in(&self, scope: &Scope) -> bool {
        self.definition.is_for(&scope.caller)
            && self.condition.as_ref().is_none_or(|condition| condition(scope))
    }
}

fn erase<F, O>(handler: impl Fn(Value, Context) -> F + Send + Sync + 'static) -> Arc<Handler>
where
    F: Future<Output = Result<O, ToolError>> + Send + 'static,
    O: Into<Output> + 'static,
{
    Arc::new(move |arguments, context| Box::pin(handler(arguments, context).map_ok(Into::into)))
}

impl fmt::Debug for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.definition.fmt(f)
    }
}

/// A [`Tool`], or a function marked with [`#[tool]`](macro@crate::tool).
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tool",
    note = "put `#[haft::tool(read)]` on the function, or make a tool with `Tool::new`"
)]
pub trait IntoTool {
    /// Makes the tool.
    fn into_tool(self) -> Tool;
}

impl IntoTool for Tool {
    fn into_tool(self) -> Tool {
        self
    }
}

#[diagnostic::do_not_recommend]
impl<F: FnOnce() -> Tool> IntoTool for F {
    fn into_tool(self) -> Tool {
        self()
    }
}
