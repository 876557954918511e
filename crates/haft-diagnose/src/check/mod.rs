//! Finds faults in a conversation, in any dialect, and repairs its history.

mod calls;
mod dialect;
mod history;
mod pairing;
mod placement;
mod repair;
mod rules;
mod shape;
mod transcript;

use std::sync::Arc;

use haft::{Definition, Run, Value, provider::Api};
pub use transcript::{Kind, Part, Speaker, Transcript};

use crate::{Error, Finding, Listed, spelled, text};
use pairing::Pairing;
use rules::Review;

const LISTS: [&str; 3] = ["messages", "input", "contents"];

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
}

impl Conversation {
    /// Reads JSON. Without a `dialect`, the one that it is written in is detected.
    pub fn parse(json: &str, dialect: Option<Api>) -> Result<Self, Error> {
        let mut settings: Value = serde_json::from_str(json)?;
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
        let (pointer, tools) = (
            key.map(|key| format!("/{key}")).unwrap_or_default(),
            Listed::all_in(settings["tools"].clone()),
        );
        Ok(Self { settings, messages, pointer, dialect, tools })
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
        request
            .pointer_mut(&self.pointer)
            .into_iter()
            .for_each(|list| *list = messages.clone().into());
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

    /// Every fault, in the order of the messages. Only what a provider refuses is an error.
    pub fn check(&self) -> Vec<Finding> {
        let transcript = self.transcript();
        let mut review = self.review(&transcript);
        calls::review(&mut review);
        review.findings.sort_by_cached_key(|finding| self.message_of(finding));
        review.findings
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

/// The body of the request that would continue a run in this dialect.
pub fn request_of(run: &Run, tools: &[Arc<Definition>], dialect: Api) -> Result<String, Error> {
    let failed = |error: &dyn std::fmt::Display| Error::Setting(error.to_string());
    let provider = dialect.offline().map_err(|error| failed(&error))?;
    provider.request_body(None, tools, run.messages()).map_err(|error| failed(&error))
}
