//! What a run's requests were made of. Each part is stored once, and then named by its number.

use std::{ops::Range, sync::Arc};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Record, Run, Settings};
use crate::{
    Message,
    model::{Attempt, History, ModelInfo, Offer, Request, RequestOptions},
};

/// A part of a request, other than its messages.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Input {
    /// A model.
    Model(Arc<ModelInfo>),
    /// A system prompt.
    System(Arc<str>),
    /// A set of tools.
    Tools(Arc<Offer>),
    /// A request's settings.
    Options(RequestOptions),
}

/// An [`Attempt`] as it is stored. Its numbers count the run's [`Record::Defined`], from 0.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Requested {
    /// The model.
    pub model: u32,
    /// The system prompt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub system: Option<u32>,
    /// The tools.
    pub tools: u32,
    /// The settings.
    pub options: u32,
    /// The messages, if they were not the run's whole history.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub messages: Option<Box<[MessageRange]>>,
    /// How many messages the run had.
    pub history_length: usize,
    /// See [`Attempt::encoding`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub encoding: Option<Box<Value>>,
    /// See [`Attempt::continues`].
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub continues: bool,
}

/// Neighbouring messages of a request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MessageRange {
    /// Of the run's own history, as compacted then.
    History(Range<usize>),
    /// Of its [`Record::Rewritten`].
    Rewritten(Range<usize>),
}

#[derive(Clone, Debug, Default)]
pub(super) struct Inputs {
    pub defined: Vec<Input>,
    rewritten: Vec<Message>,
    rewritten_at: HashMap<Message, usize>,
}

impl Inputs {
    pub fn add_rewritten(&mut self, message: &Message) {
        self.rewritten_at.insert(message.clone(), self.rewritten.len());
        self.rewritten.push(message.clone());
    }
}

impl Run {
    /// Records an attempt that began at this time.
    pub(crate) fn record_attempt(&mut self, at: u64, attempt: Attempt, settings: &Settings) {
        let Attempt { model, request, encoding, continues } = attempt;
        let model = settings.describe(model);
        let Request { system, messages, tools, options } = request;
        let is_whole = self.visible().is_viewed_by(&messages);
        let requested = Requested {
            model: self.define(at, Input::Model(model)),
            system: system.map(|system| self.define(at, Input::System(system))),
            tools: self.define(at, Input::Tools(tools)),
            options: self.define(at, Input::Options(options)),
            messages: (!is_whole).then(|| self.ranges_of(at, &messages)),
            history_length: self.messages.len(),
            encoding: encoding.map(Box::new),
            continues,
        };
        self.record_at(at, Record::Requested(requested));
    }

    fn define(&mut self, at: u64, input: Input) -> u32 {
        let defined = &mut self.inputs.defined;
        if let Some(number) = defined.iter().rposition(|known| *known == input) {
            // One that was loaded gives way to the live one, which compares by its address.
            defined[number] = input;
            return number as u32;
        }
        let number = defined.len() as u32;
        self.record_at(at, Record::Defined(input));
        number
    }

    fn ranges_of(&mut self, at: u64, messages: &[Message]) -> Box<[MessageRange]> {
        let mut ranges = Vec::new();
        let mut searched = 0;
        for message in messages {
            let found = self.visible()[searched..].iter().position(|own| own.is_clone_of(message));
            if let Some(offset) = found {
                let index = searched + offset;
                searched = index + 1;
                match ranges.last_mut() {
                    Some(MessageRange::History(last)) if last.end == index => last.end += 1,
                    _ => ranges.push(MessageRange::History(index..index + 1)),
                }
            } else {
                let index = self.rewritten_index(at, message);
                match ranges.last_mut() {
                    Some(MessageRange::Rewritten(last)) if last.end == index => last.end += 1,
                    _ => ranges.push(MessageRange::Rewritten(index..index + 1)),
                }
            }
        }
        ranges.into()
    }

    fn rewritten_index(&mut self, at: u64, message: &Message) -> usize {
        if let Some(&index) = self.inputs.rewritten_at.get(message) {
            return index;
        }
        self.record_at(at, Record::Rewritten(message.clone()));
        self.inputs.rewritten.len() - 1
    }

    /// The attempt again, unless it names what the run does not have.
    pub(super) fn attempt_of(&self, requested: &Requested, position: usize) -> Option<Attempt> {
        let input = |number: u32| self.inputs.defined.get(number as usize).cloned();
        let Input::Model(model) = input(requested.model)? else { return None };
        let Input::Tools(tools) = input(requested.tools)? else { return None };
        let Input::Options(options) = input(requested.options)? else { return None };
        let system = match requested.system.map(input) {
            Some(Some(Input::System(system))) => Some(system),
            Some(_) => return None,
            None => None,
        };
        let request =
            Request { system, messages: self.messages_of(requested, position)?, tools, options };
        let encoding = requested.encoding.as_deref().cloned();
        Some(Attempt { model, request, encoding, continues: requested.continues })
    }

    fn messages_of(&self, requested: &Requested, position: usize) -> Option<History> {
        let visible = self.visible_at(position, requested.history_length)?;
        let Some(ranges) = &requested.messages else { return Some(visible) };
        let mut messages = Vec::new();
        for range in ranges {
            match range.clone() {
                MessageRange::History(range) => messages.extend_from_slice(visible.get(range)?),
                MessageRange::Rewritten(range) => {
                    messages.extend_from_slice(self.inputs.rewritten.get(range)?);
                }
            }
        }
        Some(messages.into())
    }
}
