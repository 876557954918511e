//! A conversation as a state machine without I/O.
//!
//! A [`Run`] changes only by taking a [`Record`], and is rebuilt by folding its records. That
//! is all there is to pausing, storing and resuming one.

mod archive;
mod attempts;
mod calls;
mod compaction;
mod cost;
mod decisions;
mod doubts;
mod evidence;
mod fold;
mod inputs;
mod judge;
mod limits;
mod migrate;
mod next;
mod record;
mod repeats;
mod request;
mod round;
mod stop;
mod stored;
mod summary;
mod text_call;
mod trust;
mod variation;
mod view;
mod window;

use std::{collections::BTreeMap, sync::Arc, time::SystemTime};

pub(crate) use archive::MAX_STORED_CHARACTERS;
pub use attempts::PastAttempt;
pub use calls::NotPending;
pub(crate) use compaction::Plan;
pub use decisions::PastDecision;
pub use doubts::Doubts;
pub use evidence::Evidence;
pub(crate) use evidence::{Known, comparable_value};
pub use inputs::{Input, MessageRange, Requested};
pub(crate) use judge::Expectation;
pub use limits::Limits;
pub use migrate::migrate;
pub use next::Next;
pub use record::{Entry, Execution, Record};
pub(crate) use request::Settings;
pub(crate) use round::Slot;
use serde_json::Value;
pub use stop::{Rejection, Stop, StopReason};
pub use stored::{FORMAT_VERSION, InvalidRun};
pub(crate) use trust::{Standing, Trust};
pub use view::{Compaction, Summary};

use crate::{
    CallId, Caller, Content, Message, Prompt, Reply, Usage,
    model::Transcript,
    scope::{States, new_run_id},
};
use inputs::Inputs;
use repeats::Repeats;
use round::{Calls, Round};

/// One caller's conversation with an agent, over any number of user turns.
///
/// [`Agent::drive`](crate::Agent::drive) moves it on. It serialises with serde at any point, and
/// the stored form holds its approvals, so keep it where its user cannot edit it.
#[derive(Clone, Debug)]
pub struct Run {
    pub(crate) id: Arc<str>,
    pub(crate) caller: Arc<Caller>,
    pub(crate) states: States,
    trust: Trust,
    evidence: evidence::Reader,
    latest_prompt: Option<Arc<[Content]>>,
    turn: Turn,
    /// A raised budget that has given a whole reply. Later requests begin with it.
    proven_budget: Option<u32>,
    /// The reply whose calls do not all have results yet.
    round: Option<Round>,
    entries: Vec<Entry>,
    messages: Transcript,
    view: view::View,
    window: window::Window,
    bill: cost::Bill,
    /// The text of each result that is over its cap.
    uncut: BTreeMap<CallId, Arc<str>>,
    inputs: Inputs,
    /// The calls of each finished round, and the position of its message.
    closed_rounds: Vec<(Calls, usize)>,
    /// Prompts that came during a round, and follow its results.
    queued: Vec<Arc<[Content]>>,
    rounds: u32,
    usage: Usage,
    stop: Option<Stop>,
    /// When it was last prompted or resumed.
    clock_started_at: u64,
}

/// What has happened since the last prompt. Limits apply to this.
#[derive(Clone, Debug, Default)]
struct Turn {
    rounds: u32,
    /// Whether a forced `tool_choice` has had its call.
    met_choice: bool,
    /// The budget for the next reply, after one was cut off.
    raised_budget: Option<u32>,
    /// Structured outputs that were sent back.
    faults: u32,
    /// Whether one of them had the wrong shape.
    output_failed_schema: bool,
    /// The model has refused to be forced to call a tool, so it is asked in words.
    cannot_force: bool,
    /// The model has refused the output format, so it gets the output tool.
    cannot_format: bool,
    pauses: u32,
    discards_in_a_row: u32,
    errors_in_a_row: u32,
    tokens: u64,
    repeats: Repeats,
    /// The latest reply, after any paused ones that it continues.
    latest_replies: Vec<Arc<Reply>>,
    paused: bool,
    output: Option<Value>,
}

impl Run {
    /// An empty conversation with a new, random id.
    pub fn new(caller: Caller) -> Self {
        let run = new_run_id();
        let caller = Arc::new(caller);
        let mut new = Self::blank(run.clone(), caller.clone());
        new.entries.push(Entry { at: now(), record: Record::Started { run, caller } });
        new
    }

    fn blank(id: Arc<str>, caller: Arc<Caller>) -> Self {
        Self {
            id,
            caller,
            states: States::default(),
            trust: Trust::default(),
            evidence: evidence::Reader::default(),
            latest_prompt: None,
            turn: Turn::default(),
            proven_budget: None,
            round: None,
            entries: Vec::new(),
            messages: Transcript::default(),
            view: Default::default(),
            window: Default::default(),
            bill: Default::default(),
            uncut: BTreeMap::new(),
            inputs: Inputs::default(),
            closed_rounds: Vec::new(),
            queued: Vec::new(),
            rounds: 0,
            usage: Usage::default(),
            stop: None,
            clock_started_at: 0,
        }
    }

    /// Gives this run's tools a [`State`](crate::State) of their own. It hides the toolbox's
    /// value of the same type, and is not stored with the run. Results may depend on it, so
    /// the run shares no cached result with another.
    #[must_use]
    pub fn with_state<T: Send + Sync + 'static>(mut self, state: T) -> Self {
        self.states.insert_distinct(state);
        self
    }

    /// Like [`with_state`](Self::with_state), for a value that no result depends on, such as a
    /// connection to report through. The run still shares its caller's cached results.
    #[must_use]
    pub fn with_incidental_state<T: Send + Sync + 'static>(mut self, state: T) -> Self {
        self.states.insert(state);
        self
    }

    /// Begins a user turn. If calls are still open, the prompt follows their results.
    pub fn prompt(&mut self, prompt: impl Into<Prompt>) {
        let Prompt { content, untrusted } = prompt.into();
        if untrusted {
            self.mark_untrusted("the prompt");
        }
        self.prompt_with(content);
    }

    /// Begins a user turn with several pieces, such as a question and an image.
    pub fn prompt_with(&mut self, pieces: impl IntoIterator<Item = Content>) {
        self.record(Record::Prompted(sendable_pieces(pieces).into()));
    }

    /// Adds a conversation that took place elsewhere. None of its calls runs again. Nothing says
    /// who wrote their results, so any with words in it counts as untrusted.
    pub fn import(
        &mut self,
        messages: impl IntoIterator<Item = Message>,
    ) -> Result<(), InvalidRun> {
        let entry = |message| Entry { at: now(), record: Record::Imported(sendable(message)) };
        self.extend(messages.into_iter().map(entry))
    }

    /// Says that the model has seen text that a stranger may have written, such as an email
    /// pasted into the prompt. From now on its writes and outbound calls need approval.
    /// To rules, a prompt that comes just before or after this is not the user's own words.
    pub fn mark_untrusted(&mut self, source: impl Into<String>) {
        self.record(Record::Distrusted(source.into()));
    }

    /// Says that the model has seen data that must not be carried out. See
    /// [`Tool::private`](crate::Tool::private).
    pub fn mark_private(&mut self, source: impl Into<String>) {
        self.record(Record::SawPrivate(source.into()));
    }

    pub(crate) fn note_untrusted(&mut self, source: impl Into<String>) {
        self.record(Record::SawUntrusted(source.into()));
    }

    /// The text of the latest prompt.
    pub fn latest_prompt(&self) -> Option<std::borrow::Cow<'_, str>> {
        self.latest_prompt.as_deref().map(Content::join_text)
    }

    /// Gives every open call an error result and stops the run. It can be prompted again.
    pub fn cancel(&mut self) {
        self.abandon(Stop::cancelled());
    }

    /// Stops the run because this program cannot drive it. Open calls stay open, for one that can.
    pub fn refuse(&mut self, why: impl Into<String>) {
        self.halt(Stop::new(StopReason::SetupError, why));
    }

    /// Stops the run, and leaves any open calls open.
    pub(crate) fn halt(&mut self, stop: Stop) {
        self.record(Record::Stopped(stop));
    }

    /// The run's id: sixteen hexadecimal digits.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Whom the run acts for.
    pub fn caller(&self) -> &Caller {
        &self.caller
    }

    /// The whole history, whatever has been compacted. A reply joins it once all of its calls
    /// have results.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// The text of this turn's latest reply. After a stop at the token limit it is unfinished.
    pub fn text(&self) -> String {
        self.turn.latest_replies.iter().map(|reply| reply.text.as_str()).collect()
    }

    /// This turn's structured output, once it has passed every check.
    pub fn output(&self) -> Option<&Value> {
        self.turn.output.as_ref()
    }

    /// How many replies had calls, over all turns.
    pub fn rounds(&self) -> u32 {
        self.rounds
    }

    /// Tokens used over all turns, discarded replies included.
    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// Why the run stopped, or `None` if it has more to do.
    pub fn stop(&self) -> Option<&Stop> {
        self.stop.as_ref()
    }

    /// Everything that has happened, in order.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub(crate) fn trust(&self) -> &Trust {
        &self.trust
    }

    fn record(&mut self, record: Record) {
        self.record_at(now(), record);
    }

    fn record_at(&mut self, at: u64, record: Record) {
        let applied = self.apply(Entry { at, record });
        debug_assert!(applied.is_ok(), "{applied:?}");
    }

    /// Drops the history, and keeps what the gate needs.
    pub(crate) fn forget_history(&mut self) {
        self.entries.clear();
        self.evidence.restart();
        self.messages = Transcript::default();
        self.view = Default::default();
        self.closed_rounds.clear();
        self.turn = Turn::default();
    }
}

impl Default for Run {
    fn default() -> Self {
        Self::new(Caller::default())
    }
}

fn sendable(mut message: Message) -> Message {
    match &mut message {
        Message::User(content) => *content = sendable_pieces(content.iter().cloned()).into(),
        Message::Model { results, .. } => {
            for result in results {
                let content = &mut Arc::make_mut(result).content;
                *content = sendable_pieces(std::mem::take(content));
            }
        }
    }
    message
}

fn sendable_pieces(pieces: impl IntoIterator<Item = Content>) -> Vec<Content> {
    let mut pieces: Vec<_> = pieces.into_iter().filter(|piece| !piece.is_blank()).collect();
    for piece in &mut pieces {
        piece.make_sendable();
    }
    if pieces.is_empty() {
        // Providers refuse blank text, now and in every later request.
        pieces.push("(empty message)".into());
    }
    pieces
}

/// Microseconds since 1970.
pub(crate) fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_micros() as u64)
}
