//! Mends a history, and leaves every other byte as it was.

use haft::{Value, json};
use serde_json::value::RawValue;

use super::{Conversation, Part, dialect::blocks_key};
use crate::{locate, locate::span_of};

/// One repair can uncover the next, as when removing a block leaves a message empty.
const MAX_PASSES: usize = 16;

/// A message, and perhaps the key and position of a block in it.
pub type Place = (usize, Option<(&'static str, usize)>);

pub enum Edit {
    /// Sets the field at these keys, or removes it if the value is null. No keys mean the whole.
    Set(Place, Vec<&'static str>, Value),
    Remove(Place),
    /// Puts a reply's results right after it, in call order.
    Gather {
        after: usize,
        joins_next: bool,
        sources: Vec<Origin>,
    },
}

pub enum Origin {
    At(Place),
    New(Value),
}

impl Part<'_> {
    pub(super) fn place(&self) -> Place {
        (self.message, self.block)
    }
}

impl Conversation {
    /// The text that this was parsed from, with the history mended. Messages that need no
    /// repair, and all around them, keep their exact text. A
    /// [framework's](Self::framework) messages are never changed.
    pub fn repair(&mut self, json: &str) -> String {
        if self.converted.is_some() {
            return json.into();
        }
        // For each message that is untouched, its position in `json`.
        let mut origins: Vec<_> = (0..self.messages.len()).map(Some).collect();
        let mut passes = 0;
        while passes < MAX_PASSES
            && let edits = self.review(&self.transcript()).edits
            && !edits.is_empty()
        {
            self.apply(edits, &mut origins);
            passes += 1;
        }
        let list = locate(json, [self.pointer.as_str()]).remove(0);
        let written: Vec<&RawValue> = serde_json::from_str(&json[list.clone()]).unwrap_or_default();
        let (Some(first), Some(last), 1..) = (written.first(), written.last(), passes) else {
            return json.into();
        };
        let start = span_of(first.get(), json).start;
        let end = span_of(last.get(), json).end;
        let indent = &json[list.start + 1..start];
        let write = |(message, origin): (&Value, &Option<usize>)| match origin
            .and_then(|at| written.get(at))
        {
            Some(untouched) => untouched.get().to_owned(),
            None if first.get().contains('\n') => format!("{message:#}").replace('\n', indent),
            None => message.to_string(),
        };
        let messages: Vec<_> = self.messages.iter().zip(&origins).map(write).collect();
        [&json[..start], &messages.join(&format!(",{indent}")), &json[end..]].concat()
    }

    /// Takes the last result out or, given an id, makes it answer that one.
    pub(crate) fn damage_last_result(&mut self, id: Option<&str>) {
        let last = self.transcript().parts.into_iter().rfind(Part::is_result);
        let edit = last.map(|part| match id {
            Some(id) if self.dialect == haft::provider::Api::Gemini => {
                Edit::Set(part.place(), vec!["functionResponse", "name"], id.into())
            }
            Some(id) => Edit::Set(part.place(), part.id_path(self.dialect), id.into()),
            None => Edit::Remove(part.place()),
        });
        self.apply(edit.into_iter().collect(), &mut vec![None; self.messages.len()]);
    }

    /// What is taken out leaves a null behind, so that every place holds until the end.
    fn apply(&mut self, edits: Vec<Edit>, origins: &mut Vec<Option<usize>>) {
        let key = blocks_key(self.dialect);
        let messages = &mut self.messages;
        let mut inserted = vec![Vec::new(); messages.len()];
        let mut joined = Vec::new();
        // Results move only once all else is right, since a new role or id changes their place.
        let may_gather = edits.iter().all(|edit| matches!(edit, Edit::Gather { .. }));
        for edit in edits {
            match edit {
                Edit::Set(place, keys, value) => {
                    _ = reach(messages, origins, place).and_then(|part| set(part, &keys, value))
                }
                Edit::Remove(place) => _ = reach(messages, origins, place).map(Value::take),
                Edit::Gather { .. } if !may_gather => {}
                Edit::Gather { after, joins_next, sources } => {
                    let results = sources.into_iter().filter_map(|source| match source {
                        Origin::At(place) => {
                            let origin = origins[place.0].filter(|_| place.1.is_none());
                            Some((reach(messages, origins, place)?.take(), origin))
                        }
                        Origin::New(result) => Some((result, None)),
                    });
                    match key {
                        Some(_) if joins_next => joined.push((after + 1, results.map(|(result, _)| result).collect::<Vec<_>>())),
                        Some(key) => inserted[after].push((json!({"role": "user", key: results.map(|(result, _)| result).collect::<Value>()}), None)),
                        None => inserted[after].extend(results),
                    }
                }
            }
        }
        for (message, results) in joined {
            key.and_then(|key| messages[message].get_mut(key)?.as_array_mut())
                .map(|blocks| blocks.splice(..0, results).count());
        }
        let old = std::mem::take(messages).into_iter().zip(std::mem::take(origins)).zip(inserted);
        (*messages, *origins) = old
            .flat_map(|((mut message, origin), inserted)| {
                let stays = origin.is_some() || sweep(&mut message);
                stays.then_some((message, origin)).into_iter().chain(inserted)
            })
            .unzip();
    }
}

fn reach<'a>(
    messages: &'a mut [Value],
    origins: &mut [Option<usize>],
    (message, block): Place,
) -> Option<&'a mut Value> {
    origins[message] = None;
    match block {
        Some((key, at)) => messages[message].get_mut(key)?.get_mut(at),
        None => messages.get_mut(message),
    }
}

fn set(part: &mut Value, keys: &[&str], value: Value) -> Option<Value> {
    let Some((last, parents)) = keys.split_last() else {
        return Some(std::mem::replace(part, value));
    };
    let mut parent = part.as_object_mut()?;
    for key in parents {
        let inner = parent.entry(*key).or_insert(Value::Null);
        if !inner.is_object() {
            *inner = json!({});
        }
        parent = inner.as_object_mut()?;
    }
    if value.is_null() { parent.shift_remove(*last) } else { parent.insert((*last).into(), value) }
}

/// Closes the gaps in a message, and says whether anything is left of it.
fn sweep(message: &mut Value) -> bool {
    let keeps_blocks = |key: &&str| {
        let Some(Value::Array(blocks)) = message.get_mut(*key) else { return true };
        let had_some = !blocks.is_empty();
        blocks.retain(|block| !block.is_null());
        !had_some || !blocks.is_empty()
    };
    ["content", "parts"].iter().all(keeps_blocks) && !message.is_null()
}
