//! Gathers the text and calls that a decoder finds, and reports them as they come.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::{
    Native, Reply, ToolCall, Usage,
    call::parse_arguments,
    model::{Delta, Finish, Request, Response},
};

/// The length of the ids that Haft makes. Mistral takes no other.
pub const ID_LENGTH: usize = 9;

pub struct Assembly<'a> {
    progress: &'a (dyn Fn(Delta<'_>) + Sync),
    aliases: &'a HashMap<String, String>,
    streaming: bool,
    reply: Reply,
    ids: HashSet<String>,
    /// Whether the latest call's arguments stop in the middle.
    ends_inside_call: bool,
    /// Of the current request, and of the earlier ones that made this reply.
    pub usage: Usage,
    earlier_usage: Usage,
}

impl<'a> Assembly<'a> {
    pub fn new(request: &Request<'a>, aliases: &'a HashMap<String, String>) -> Self {
        Self {
            progress: request.progress,
            aliases,
            streaming: request.stream,
            reply: Reply::default(),
            ids: HashSet::default(),
            ends_inside_call: false,
            usage: Usage::default(),
            earlier_usage: Usage::default(),
        }
    }

    pub fn text(&mut self, text: &str) {
        if !text.is_empty() {
            self.reply.text.push_str(text);
            (self.progress)(Delta::Text(text));
        }
    }

    pub fn thinking(&mut self, text: &str) {
        if !text.is_empty() {
            (self.progress)(Delta::Thinking(text));
        }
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

    /// Adds the next call. Its arguments are parsed here, once.
    pub fn call(&mut self, id: String, name: &str, arguments: &str) -> Replay {
        let (call, replay) = self.parse_call(id, name, arguments);
        if self.streaming && !self.ends_inside_call {
            (self.progress)(Delta::Call(&call));
        }
        self.reply.calls.push(call);
        replay
    }

    /// Replaces a call that looked whole, and then went on.
    pub fn amend_call(&mut self, index: usize, id: String, name: &str, arguments: &str) -> Replay {
        let ends_inside_call = self.ends_inside_call;
        let (call, replay) = self.parse_call(id, name, arguments);
        self.ends_inside_call = ends_inside_call;
        self.reply.calls[index] = call;
        replay
    }

    fn parse_call(&mut self, id: String, name: &str, arguments: &str) -> (Arc<ToolCall>, Replay) {
        let parsed = parse_arguments(arguments);
        self.ends_inside_call = parsed.as_ref().is_err_and(serde_json::Error::is_eof);
        let was_object = parsed.as_ref().is_ok_and(serde_json::Value::is_object);
        let name = self.aliases.get(name).map_or(name, String::as_str);
        let call = ToolCall { id, ..ToolCall::from_parsed(name.to_owned(), parsed) };
        let replay = (!was_object || call.malformed.is_some()).then(|| call.arguments.to_string());
        (Arc::new(call), Replay(replay))
    }

    pub fn has_calls(&self) -> bool {
        !self.reply.calls.is_empty()
    }

    pub fn has_text(&self) -> bool {
        !self.reply.text.trim_start().is_empty()
    }

    /// What to make of a stop reason that Haft does not know: an answer stands, calls never run.
    pub fn unknown_stop(&self, reason: &str) -> Finish {
        match self.has_text() && !self.has_calls() {
            true => Finish::Complete,
            false => Finish::Failed(format!("the reply ended for an unknown reason, `{reason}`")),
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
            Finish::CutOff { in_call } => Finish::CutOff { in_call: in_call || self.has_calls() },
            finish => finish,
        };
        let (usage, native) =
            (self.total_usage(), native.map(|json| Native { origin, prefix, json }));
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
