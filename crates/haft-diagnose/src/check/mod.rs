//! Finds faults in a conversation, in any dialect, and repairs its history.

mod calls;
mod dialect;
mod framework;
mod history;
mod import;
mod of_run;
mod pairing;
mod placement;
mod repair;
mod rules;
mod shape;
mod transcript;

pub use framework::Framework;
use haft::{Value, provider::Api, text::json};
pub use of_run::{dialect_of, request_of};
pub use transcript::{Kind, Part, Speaker, Transcript};

use crate::{Error, Finding, Listed, spelled, text};
use pairing::Pairing;
use rules::Review;

const LISTS: [&str; 3] = ["messages", "input", "contents"];
const MESSAGE_KEYS: [&str; 22] = [
    "role",
    "type",
    "content",
    "parts",
    "tool_calls",
    "tool_call_id",
    "function_call",
    "refusal",
    "audio",
    "name",
    "id",
    "status",
    "call_id",
    "arguments",
    "output",
    "summary",
    "encrypted_content",
    "phase",
    "reasoning",
    "reasoning_content",
    "reasoning_details",
    "extra_content",
];
/// They are about a provider's own form, which a framework writes for itself.
const RULES_OF_FORM: [&str; 4] = ["empty-block", "wrong-role", "wrong-shape", "bad-id"];

/// A request's body, or a bare list of messages.
#[derive(Clone, Debug)]
pub struct Conversation {
    /// The body without its messages.
    settings: Value,
    messages: Vec<Value>,
    /// Where the messages are, as a JSON pointer.
    pointer: String,
    dialect: Api,
    tools: Vec<Listed>,
    /// Whose messages these were made from, and the position of each one's original.
    converted: Option<(Framework, Vec<usize>)>,
}

impl Conversation {
    /// Reads JSON. Without a `dialect`, the one that it is written in is detected.
    pub fn parse(written: &str, dialect: Option<Api>) -> Result<Self, Error> {
        let mut settings: Value = serde_json::from_str(&json::replace_lone_surrogates(written))?;
        let key = spelled(&settings, &LISTS);
        let mut messages =
            match key.map(|key| settings[key].take()).unwrap_or_else(|| settings.take()) {
                Value::Array(messages)
                    if messages.is_empty() || messages.iter().any(dialect::is_message) =>
                {
                    messages
                }
                // A lone prompt has no history to be wrong.
                Value::String(_) | Value::Object(_) if key.is_some_and(|key| key != LISTS[0]) => {
                    Vec::new()
                }
                _ => return Err(Error::NoConversation),
            };
        let pointer = key.map(|key| format!("/{key}")).unwrap_or_default();
        let tools = Listed::all_in(settings["tools"].clone());
        if let Some(framework) =
            Framework::detect(&messages).filter(|_| matches!(key, None | Some("messages")))
        {
            let convert =
                |(at, message)| framework.convert(message).into_iter().map(move |it| (it, at));
            let (messages, origins) = messages.iter().enumerate().flat_map(convert).unzip();
            let dialect = Api::OpenAiChat;
            let converted = Some((framework, origins));
            return Ok(Self { settings, messages, pointer, dialect, tools, converted });
        }
        // Gemini takes a lone block in place of a list.
        for (key, blocks) in messages.iter_mut().filter_map(Value::as_object_mut).flatten() {
            if key == "parts" && blocks.is_object() {
                *blocks = vec![blocks.take()].into();
            }
        }
        let detected = dialect::detect(key, &settings, &messages);
        let given = dialect.map(|api| if api == Api::Ollama { Api::OpenAiChat } else { api });
        let dialect = given.unwrap_or(detected);
        if dialect != detected && !dialect::could_be(dialect, key, &messages) {
            return Err(Error::Setting(format!(
                "it is written for `{detected}`, and not `{dialect}`"
            )));
        }
        let conversation = Self { settings, messages, pointer, dialect, tools, converted: None };
        match conversation.find_unknown_field() {
            Some((message, field)) => Err(Error::UnknownForm { message: message + 1, field }),
            None => Ok(conversation),
        }
    }

    /// A message that seems empty, but holds something under a key that no dialect has.
    fn find_unknown_field(&self) -> Option<(usize, String)> {
        let transcript = self.transcript();
        let empty =
            transcript.messages.iter().enumerate().filter(|(_, (_, parts))| parts.is_empty());
        empty.into_iter().find_map(|(at, _)| {
            let holds_something = |(key, value): &(&String, &Value)| {
                let is_filled =
                    !text(value).is_empty() || value.get(0).is_some() || value.is_object();
                is_filled && !MESSAGE_KEYS.contains(&key.as_str())
            };
            Some((at, self.messages[at].as_object()?.iter().find(holds_something)?.0.clone()))
        })
    }

    /// The framework whose messages these are, unless they are a provider's.
    pub fn framework(&self) -> Option<Framework> {
        self.converted.as_ref().map(|(framework, _)| *framework)
    }

    /// Names the model, which Gemini's requests do not. Some rules depend on it.
    #[must_use]
    pub fn with_model(mut self, model: &str) -> Self {
        self.settings["model"] = model.into();
        self
    }

    /// The dialect that it is read in.
    pub fn dialect(&self) -> Api {
        self.dialect
    }

    /// The request's tools.
    pub fn tools(&self) -> &[Listed] {
        &self.tools
    }

    /// The messages as they were written.
    pub fn messages(&self) -> &[Value] {
        &self.messages
    }

    /// The request, with these messages in place of its own.
    pub fn with_messages(&self, messages: Vec<Value>) -> Value {
        let mut request = self.settings.clone();
        if let Some(list) = request.pointer_mut(&self.pointer) {
            *list = messages.clone().into();
        }
        request
    }

    /// The messages, in a form that is the same for every dialect.
    pub fn transcript(&self) -> Transcript<'_> {
        Transcript::new(self.dialect, &self.messages)
    }

    /// The position of the message that a finding is in.
    pub fn message_of(&self, finding: &Finding) -> Option<usize> {
        finding.pointer.strip_prefix(&self.pointer)?.split('/').nth(1)?.parse().ok()
    }

    /// Which call a finding is about, counted from 0 over the whole conversation.
    pub fn call_of(&self, finding: &Finding) -> Option<usize> {
        let transcript = self.transcript();
        let pointer = format!("{}/", finding.pointer.strip_prefix(&self.pointer)?);
        let at = transcript
            .parts
            .iter()
            .rposition(|part| pointer.starts_with(&(part.pointer() + "/")))?;
        let call = if transcript.parts[at].is_call() { at } else { transcript.partner(at)? };
        Some(transcript.parts[..call].iter().filter(|part| part.is_call()).count())
    }

    /// Every fault, in the order of the messages. Only what a provider refuses is an error.
    pub fn check(&self) -> Vec<Finding> {
        let transcript = self.transcript();
        let mut review = self.review(&transcript);
        calls::review(&mut review);
        let mut findings = review.findings;
        findings.sort_by_cached_key(|finding| self.message_of(finding));
        if let Some((_, origins)) = &self.converted {
            findings.retain(|finding| !RULES_OF_FORM.contains(&finding.rule));
            for finding in &mut findings {
                if let Some(origin) = self.message_of(finding).and_then(|at| origins.get(at)) {
                    finding.pointer = format!("{}/{origin}", self.pointer);
                }
            }
        }
        findings
    }

    fn review<'a>(&'a self, transcript: &'a Transcript) -> Review<'a> {
        let mut review = Review::new(self, transcript);
        shape::messages(&mut review);
        if review.findings.is_empty() {
            shape::parts(&mut review);
            history::review(&mut review);
        }
        review
    }

    fn model(&self) -> &str {
        text(&self.settings["model"])
    }
}
