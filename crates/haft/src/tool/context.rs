//! What a running tool can know besides its arguments.

use std::{
    ops::Deref,
    sync::{Arc, OnceLock, Weak},
};

use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::{CallId, Capture, Definition, Progress, Scope, Secrets, Tool};

/// Output that is checked against a schema must be kept whole, so it has a bound of its own.
const MAX_CHECKED_CHARACTERS: usize = 4 << 20;

/// One call's surroundings: the caller and state of its [`Scope`], and a cancellation signal.
/// The model sees none of it.
///
/// A write that hands work to a thread or a task should hand it a clone. If the call is cut
/// short, its run starts no other write while one is held.
#[derive(Clone, Debug)]
pub struct Context(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    id: CallId,
    scope: Arc<Scope>,
    tool: Arc<Definition>,
    secrets: Secrets,
    /// Characters that are worth capturing beyond the output cap.
    stored: usize,
    /// Made on first use, which also tells the executor that the tool listens.
    cancellation: OnceLock<CancellationToken>,
    /// Absent if nobody listens.
    progress: Option<mpsc::Sender<Progress>>,
}

impl Context {
    /// For [calling a tool](Tool::call) outside a run.
    pub fn new(tool: &Tool, scope: Scope) -> Self {
        Self::in_run(
            CallId::at(1, 0),
            scope.into(),
            tool.definition.clone(),
            Secrets::default(),
            None,
            0,
        )
    }

    pub(crate) fn in_run(
        id: CallId,
        scope: Arc<Scope>,
        tool: Arc<Definition>,
        secrets: Secrets,
        progress: Option<mpsc::Sender<Progress>>,
        stored: usize,
    ) -> Self {
        Self(Arc::new(Inner {
            id,
            scope,
            tool,
            secrets,
            stored,
            progress,
            cancellation: OnceLock::new(),
        }))
    }

    /// The call's place in its run. With the run's id it makes an idempotency key.
    pub fn call_id(&self) -> CallId {
        self.0.id
    }

    /// The tool that is running.
    pub fn tool(&self) -> &Definition {
        &self.0.tool
    }

    /// Fires at the deadline, or when the run is cancelled. A tool that has asked for this gets
    /// three more seconds to return what it has so far; any other is dropped at once.
    pub fn cancellation(&self) -> &CancellationToken {
        self.0.cancellation.get_or_init(CancellationToken::new)
    }

    /// Tells whoever watches the run how far the call has got. It never waits: reports that come
    /// faster than they are shown are dropped.
    pub fn report(&self, mut progress: Progress) {
        if let Some(sender) = &self.0.progress {
            progress.message = progress.message.map(|message| self.mask(&message).into_owned());
            let _ = sender.try_send(progress);
        }
    }

    /// A buffer for output of any length, sized to this tool's output cap.
    pub fn capture(&self) -> Capture {
        let whole = if self.tool().returns.is_some() { MAX_CHECKED_CHARACTERS } else { 0 };
        self.capture_up_to(self.tool().max_output.max(whole).max(self.0.stored))
    }

    /// A buffer that keeps at least this many characters at each end.
    pub fn capture_up_to(&self, characters: usize) -> Capture {
        Capture::new(characters, self.0.secrets.clone())
    }

    /// Masks secrets. Results are masked anyway, so this is for text that the tool itself is
    /// about to cut, where half a secret would go unnoticed.
    pub fn mask<'t>(&self, text: &'t str) -> std::borrow::Cow<'t, str> {
        self.0.secrets.mask(text)
    }

    pub(crate) fn liveness(&self) -> Liveness {
        Liveness(Arc::downgrade(&self.0))
    }

    pub(crate) fn listens_for_cancellation(&self) -> bool {
        self.0.cancellation.get().is_some()
    }
}

/// Tells whether a call is still at work, which it is while anything holds its context.
pub(crate) struct Liveness(Weak<Inner>);

impl Liveness {
    pub fn is_alive(&self) -> bool {
        self.0.strong_count() > 0
    }
}

impl Deref for Context {
    type Target = Scope;

    fn deref(&self) -> &Scope {
        &self.0.scope
    }
}
