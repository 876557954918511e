//! Whom a run acts for, and the application's values that its tools can reach.

use std::{
    any::{Any, TypeId},
    fmt,
    ops::Deref,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use serde::{Deserialize, Serialize};

/// The person or service that a run acts for. The model can neither see nor change it.
///
/// The default caller has no id and no roles.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Caller {
    /// Keeps one user's cached results from another's.
    pub id: Option<String>,
    /// Decide which tools exist for this caller.
    pub roles: Vec<String>,
}

impl Caller {
    /// A caller with an id and no roles.
    pub fn new(id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), roles: Vec::new() }
    }

    /// Adds a role.
    #[must_use]
    pub fn role(mut self, role: impl Into<String>) -> Self {
        self.roles.push(role.into());
        self
    }
}

/// A value from the application, found by its type. As a tool's parameter it is invisible to
/// the model.
#[derive(Debug)]
pub struct State<T>(Arc<T>);

impl<T> Clone for State<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T> Deref for State<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// Values by type. A later one hides an earlier one of the same type.
#[derive(Clone, Default)]
pub(crate) struct States {
    values: Vec<Arc<dyn Any + Send + Sync>>,
    /// The same only for values that give the same results. It is 0 without any of a run's own.
    pub identity: u64,
}

impl States {
    pub fn insert<T: Send + Sync + 'static>(&mut self, value: T) {
        self.values.push(Arc::new(value));
    }

    pub fn insert_distinct<T: Send + Sync + 'static>(&mut self, value: T) {
        static NEXT_IDENTITY: AtomicU64 = AtomicU64::new(1);
        self.identity = NEXT_IDENTITY.fetch_add(1, Ordering::Relaxed);
        self.insert(value);
    }

    pub fn overlaid_with(&self, other: &Self) -> Self {
        Self { values: [self.values.as_slice(), &other.values].concat(), identity: other.identity }
    }

    pub fn find(&self, id: TypeId) -> Option<&Arc<dyn Any + Send + Sync>> {
        self.values.iter().rfind(|value| (***value).type_id() == id)
    }
}

impl fmt::Debug for States {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} values", self.values.len())
    }
}

/// What a run shares with its tools and their conditions: its id, its caller and the
/// application's state.
#[derive(Debug)]
pub struct Scope {
    pub(crate) run: Arc<str>,
    pub(crate) caller: Arc<Caller>,
    pub(crate) states: States,
}

impl Scope {
    /// A scope outside any run, for [calling a tool](crate::Tool::call) directly.
    pub fn new(caller: Caller) -> Self {
        Self { run: new_run_id(), caller: caller.into(), states: States::default() }
    }

    /// Adds a [`State`].
    #[must_use]
    pub fn with_state<T: Send + Sync + 'static>(mut self, state: T) -> Self {
        self.states.insert(state);
        self
    }

    /// The run's id.
    pub fn run_id(&self) -> &str {
        &self.run
    }

    /// Whom the run acts for.
    pub fn caller(&self) -> &Caller {
        &self.caller
    }

    /// The run's own value of this type, or else the toolbox's.
    pub fn state<T: Send + Sync + 'static>(&self) -> Option<State<T>> {
        Arc::clone(self.states.find(TypeId::of::<T>())?).downcast().ok().map(State)
    }
}

pub(crate) fn new_run_id() -> Arc<str> {
    let id = getrandom::u64().unwrap_or_else(|_| fastrand::u64(..));
    format!("{id:016x}").into()
}
