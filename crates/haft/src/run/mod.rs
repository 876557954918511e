//! A conversation as a state machine without I/O.
//!
//! A [`Run`] changes only by taking a [`Record`], and is rebuilt by folding its records. That
//! is all there is to pausing, storing and resuming one.

mod doubts;
mod fold;
mod judge;
mod limits;
mod record;
mod repeats;
mod round;
mod stop;
mod stored;
mod text_call;
mod trust;
mod variation;

use std::{sync::Arc, time::SystemTime};

pub use doubts::{CallRef, Doubts};
pub(crate) use judge::Expectation;
pub use limits::Limits;
pub(crate) use limits::Step;
pub use record::{Entry, Execution, Record};
pub(crate) use round::{Round, Slot};
use serde_json::Value;
pub use stop::{Stop, StopReason};
pub use stored::{FORMAT_VERSION, InvalidRun};
pub(crate) use trust::Trust;

use crate::{
    CallId, Caller, Content, Decision, Message, Outcome, Pending, Prompt, Reply, ToolCall,
    ToolResult, Usage, model::Memo, scope::States,
};
use repeats::Repeats;

/// One caller's conversation with an agent, over any number of user turns.
///
/// [`Agent::drive`](crate::Agent::drive) moves it on. It serialises with serde at any point, and
/// the stored form holds its approvals, so keep it where its user cannot edit it.
#[derive(Clone, Debug)]
pub struct Run {
    pub(crate) id: Arc<str>,
    pub(crate) caller: Arc<Caller>,
    pub(crate) states: States,
    pub(crate) memo: Memo,
    pub(crate) trust: Trust,
    pub(crate) turn: Turn,
    /// A raised budget that has given a whole reply. Later requests begin with it.
    pub(crate) proven_budget: Option<u32>,
    /// The reply whose calls do not all have results yet.
    pub(crate) round: Option<Round>,
    entries: Vec<Entry>,
    messages: Vec<Message>,
    /// The message of each finished round.
    round_messages: Vec<usize>,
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
pub(crate) struct Turn {
    rounds: u32,
    /// Whether a forced `tool_choice` has had its call.
    pub met_choice: bool,
    /// The budget for the next reply, after one was cut off.
    pub raised_budget: Option<u32>,
    /// Structured outputs that were sent back.
    faults: u32,
    /// Whether one of them had the wrong shape.
    pub misshapen: bool,
    pauses: u32,
    discards_in_a_row: u32,
    errors_in_a_row: u32,
    tokens: u64,
    repeats: Repeats,
    /// The latest reply, after any paused ones that it continues.
    said: Vec<Arc<Reply>>,
    paused: bool,
    output: Option<Value>,
}

/// A decision about a call that is not waiting for one.
#[derive(Debug, thiserror::Error)]
#[error("call {0} is not waiting for approval")]
pub struct NotPending(pub CallId);

impl Run {
    /// An empty conversation with a new, random id.
    pub fn new(caller: Caller) -> Self {
        let id = getrandom::u64().unwrap_or_else(|_| fastrand::u64(..));
        let (run, caller): (Arc<str>, _) = (format!("{id:016x}").into(), Arc::new(caller));
        let mut new = Self::blank(run.clone(), caller.clone());
        new.entries.push(Entry { at: now(), record: Record::Started { run, caller } });
        new
    }

    fn blank(id: Arc<str>, caller: Arc<Caller>) -> Self {
        Self {
            id,
            caller,
            states: States::default(),
            memo: Memo::default(),
            trust: Trust::default(),
            turn: Turn::default(),
            proven_budget: None,
            round: None,
            entries: Vec::new(),
            messages: Vec::new(),
            round_messages: Vec::new(),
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
        let mut pieces: Vec<_> = pieces.into_iter().filter(|piece| !piece.is_blank()).collect();
        pieces.iter_mut().for_each(Content::make_sendable);
        if pieces.is_empty() {
            // Providers refuse blank text, now and in every later request.
            pieces.push("(empty message)".into());
        }
        self.record(Record::Prompted(pieces.into()));
    }

    /// Says that the model has seen text that a stranger may have written, such as an email
    /// pasted into the prompt. From now on its writes and outbound calls need approval.
    pub fn mark_untrusted(&mut self, source: impl Into<String>) {
        self.record(Record::Distrusted(source.into()));
    }

    /// The calls that wait for a person, in call order.
    pub fn pending(&self) -> impl Iterator<Item = &Pending> {
        self.round.iter().flat_map(|round| &round.slots).filter_map(Slot::pending)
    }

    /// Gives a person's decision about one pending call. Drive the run to act on it.
    pub fn decide(&mut self, call: CallId, decision: Decision) -> Result<(), NotPending> {
        self.slot(call).and_then(Slot::pending).ok_or(NotPending(call))?;
        self.record(Record::Decided { call, decision });
        Ok(())
    }

    /// Gives every open call an error result and stops the run. It can be prompted again.
    pub fn cancel(&mut self) {
        self.abandon(Stop::cancelled());
    }

    /// Stops the run because this program cannot drive it. Open calls stay open, for one that can.
    pub fn refuse(&mut self, why: impl Into<String>) {
        self.record(Record::Stopped(Stop::new(StopReason::SetupError, why)));
    }

    pub(crate) fn abandon(&mut self, stop: Stop) {
        let open = self.round.iter().flat_map(Round::open_calls);
        let results: Vec<_> = open.map(|(call, _, slot)| (call, slot.began)).collect();
        for (call, began) in results {
            let result = match began {
                true => ToolResult::unknown(&format!("The call was cut short: {}.", stop.detail)),
                false => ToolResult::new(Outcome::NotRun, format!("Not run: {}.", stop.detail)),
            };
            let execution = Execution::default();
            self.record(Record::Finished { call, result: result.into(), execution });
        }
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

    /// The history, which can always be sent to a model. A reply joins it once all of its calls
    /// have results.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// Every call so far, each with its result if it has one.
    pub fn calls(&self) -> impl Iterator<Item = (CallId, &ToolCall, Option<&ToolResult>)> {
        let finished = self.round_messages.iter().zip(1..).flat_map(|(&message, round)| {
            let pairs = self.messages[message].calls_and_results().enumerate();
            pairs.map(move |(index, (call, result))| (CallId::at(round, index), call, Some(result)))
        });
        let open = self.round.iter().flat_map(Round::calls);
        finished.chain(open.map(|(id, call, slot)| (id, &**call, slot.result())))
    }

    /// The text of this turn's latest reply. After a stop at the token limit it is unfinished.
    pub fn text(&self) -> String {
        self.turn.said.iter().map(|reply| reply.text.as_str()).collect()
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

    pub(crate) fn slot(&self, call: CallId) -> Option<&Slot> {
        self.round.as_ref()?.slot(call)
    }

    pub(crate) fn record(&mut self, record: Record) {
        let applied = self.apply(Entry { at: now(), record });
        debug_assert!(applied.is_ok(), "{applied:?}");
    }

    /// Drops the history, and keeps what the gate needs.
    pub(crate) fn forget_history(&mut self) {
        self.entries.clear();
        self.messages.clear();
        self.round_messages.clear();
        self.turn = Turn::default();
    }
}

impl Default for Run {
    fn default() -> Self {
        Self::new(Caller::default())
    }
}

/// Microseconds since 1970.
pub(crate) fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_micros() as u64)
}
