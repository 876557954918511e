//! Gathers the text and calls that a decoder finds, and reports them as they come.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::arguments::value_of;
use crate::{
    Native, Reply, ToolCall, Usage,
    call::parse_arguments,
    model::{Delta, Finish, Observer, Response},
    text::{Unreadable, json},
};

/// The length of the ids that Haft makes. Mistral takes no other.
pub const ID_LENGTH: usize = 9;

/// In all the calls of one reply.
const MAX_VALUES: usize = 4 * json::MAX_VALUES;
/// The loop takes far fewer, and says so to the model.
pub const MAX_CALLS: usize = 4096;

pub struct Assembly<'a> {
    observe: Observer<'a>,
    aliases: &'a HashMap<String, String>,
    streaming: bool,
    reply: Reply,
    ids: HashSet<String>,
    /// Where each call is, by the id that it came with.
    positions: HashMap<String, Vec<usize>>,
    values: usize,
    has_thought: bool,
    /// Whether the latest call's arguments stop in the middle.
    ends_inside_call: bool,
    /// Of the current request, and of the earlier ones that made this reply.
    pub usage: Usage,
    earlier_usage: Usage,
    /// The server's id for the reply, if it is wanted.
    pub id: Option<String>,
}

impl<'a> Assembly<'a> {
    pub fn new(
        observe: Observer<'a>,
        aliases: &'a HashMap<String, String>,
        streaming: bool,
    ) -> Self {
        Self {
            observe,
            aliases,
            streaming,
            reply: Reply::default(),
            ids: HashSet::default(),
            positions: HashMap::default(),
            values: 0,
            has_thought: false,
            ends_inside_call: false,
            usage: Usage::default(),
            earlier_usage: Usage::default(),
            id: None,
        }
    }

    pub fn identify(&mut self, id: &str) {
        if let Some(wanted) = self.id.as_mut().filter(|_| !id.is_empty()) {
            id.clone_into(wanted);
        }
    }

    pub fn text(&mut self, text: &str) {
        if !text.is_empty() {
            self.reply.text.push_str(text);
            (self.observe)(Delta::Text(text));
        }
    }

    pub fn thinking(&mut self, text: &str) {
        if !text.is_empty() {
            self.has_thought = true;
            (self.observe)(Delta::Thinking(text));
        }
    }

    /// Says that the model thought, though the server may not show what.
    pub fn saw_thinking(&mut self) {
        self.has_thought = true;
    }

    /// Says that one of the provider's own tools brought in outside text.
    pub fn saw_outside_text(&mut self) {
        self.reply.untrusted = true;
    }

    /// Says whether one of the provider's own tools is at work.
    pub fn set_unfinished(&mut self, unfinished: bool) {
        self.reply.unfinished = unfinished;
    }

    /// The id itself, or a new one if it is empty or this reply has used it.
    pub fn unique_id(&mut self, id: &str) -> String {
        if !id.is_empty() && self.ids.insert(id.to_owned()) {
            return id.to_owned();
        }
        std::iter::repeat_with(fastrand::alphanumeric).take(ID_LENGTH).collect()
    }

    /// Whether this is an earlier call again. If not, it is taken to be the next one.
    pub fn is_repeat(&mut self, id: &str, name: &str, arguments: &str) -> bool {
        if id.is_empty() {
            return false;
        }
        let name = self.real_name(name);
        let calls = &self.reply.calls;
        let positions = self.positions.entry(id.to_owned()).or_default();
        if !positions.is_empty() {
            let value = value_of(arguments);
            let mut earlier = positions.iter().filter_map(|at| calls.get(*at));
            if earlier.any(|call| call.name == name && call.arguments == value) {
                return true;
            }
        }
        positions.push(calls.len());
        false
    }

    /// Adds the next call. Its arguments are parsed here, once.
    pub fn call(&mut self, id: String, name: &str, arguments: &str) -> Replay {
        let parsed = self.parse(arguments);
        self.ends_inside_call = matches!(&parsed, Err(Unreadable::Syntax(error)) if error.is_eof());
        let was_object = parsed.as_ref().is_ok_and(serde_json::Value::is_object);
        let call = ToolCall { id, ..ToolCall::from_parsed(self.real_name(name).into(), parsed) };
        let replay = (!was_object || call.malformed.is_some()).then(|| call.arguments.to_string());
        if self.reply.calls.len() < MAX_CALLS {
            let call = Arc::new(call);
            if self.streaming && !self.ends_inside_call {
                (self.observe)(Delta::Call(&call));
            }
            self.reply.calls.push(call);
        }
        Replay(replay)
    }

    /// Takes back all but the first calls, which looked whole and were not.
    pub fn keep_calls(&mut self, count: usize) {
        for call in self.reply.calls.drain(count..) {
            self.ids.remove(&call.id);
            // Those that take their place were not announced in order.
            self.streaming = false;
        }
    }

    fn parse(&mut self, arguments: &str) -> Result<serde_json::Value, Unreadable> {
        // Short arguments cannot add up to much, and are not worth counting twice.
        if arguments.len() > MAX_VALUES / MAX_CALLS {
            self.values += json::check(arguments)?;
        }
        if self.values > MAX_VALUES {
            return Err(json::Unfit::TooManyValues(MAX_VALUES).into());
        }
        parse_arguments(arguments)
    }

    fn real_name<'n>(&self, name: &'n str) -> &'n str
    where
        'a: 'n,
    {
        self.aliases.get(name).map_or(name, String::as_str)
    }

    pub fn text_so_far(&self) -> &str {
        &self.reply.text
    }

    pub fn has_calls(&self) -> bool {
        !self.reply.calls.is_empty()
    }

    pub fn has_text(&self) -> bool {
        !self.reply.text.trim_start().is_empty()
    }

    /// What to make of a stop reason that Haft does not know: an answer stands, calls never run.
    pub fn unknown_stop(&self, reason: &str) -> Finish {
        if self.has_text() && !self.has_calls() {
            Finish::Complete
        } else {
            Finish::Failed(format!("the reply ended for an unknown reason, `{reason}`"))
        }
    }

    pub fn begin_follow_up(&mut self) {
        self.earlier_usage += std::mem::take(&mut self.usage);
    }

    pub fn total_usage(&self) -> Usage {
        let mut total = self.earlier_usage;
        total += self.usage;
        total
    }

    pub fn into_response(
        self,
        native: Option<String>,
        (origin, prefix): (Arc<str>, u32),
        finish: Finish,
    ) -> Response {
        let finish = match finish {
            // Some servers report a cut-off call as a finished one.
            Finish::Complete | Finish::Paused if self.ends_inside_call => {
                Finish::CutOff { in_call: true }
            }
            Finish::Complete if self.has_thought && !self.has_text() && !self.has_calls() => {
                Finish::Malformed("the reply holds only thinking".into())
            }
            Finish::CutOff { in_call } => Finish::CutOff { in_call: in_call || self.has_calls() },
            finish => finish,
        };
        let usage = self.total_usage();
        let native = native.map(|json| Native { origin, prefix, json });
        Response { reply: Reply { native, ..self.reply }, finish, usage }
    }
}

/// The arguments to send back, where those that came are not a JSON object.
#[derive(Default)]
pub struct Replay(pub Option<String>);

impl Replay {
    pub fn or<'a>(&'a self, as_they_came: &'a str) -> &'a str {
        self.0.as_deref().unwrap_or(as_they_came)
    }
}
