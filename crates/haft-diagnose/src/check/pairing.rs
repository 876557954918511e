//! Ties each call to its result, wherever that has ended up.

use std::ops::Range;

use foldhash::HashMap;
use haft::provider::Api;

use super::{Kind, Part, Speaker};

/// How far back a result looks among unanswered calls of one name or id.
const MAX_CANDIDATES: usize = 1024;

#[derive(Debug)]
pub struct Pairing {
    /// For each part.
    pub partners: Vec<Option<usize>>,
    pub replies: Vec<Reply>,
}

/// A reply that has calls.
#[derive(Debug)]
pub struct Reply {
    /// In Responses a reply is several messages, and in Gemini it may be.
    pub last_message: usize,
    pub calls: Vec<usize>,
}

impl Pairing {
    pub fn new(dialect: Api, parts: &[Part], messages: &[(Speaker, Range<usize>)]) -> Self {
        // Gemini pairs by name, and the others by id.
        let key_and_id = |at: usize| match parts[at].kind {
            Kind::Call { id, name, .. } | Kind::Result { id, name, .. }
                if dialect == Api::Gemini =>
            {
                (name, id)
            }
            Kind::Call { id, .. } | Kind::Result { id, .. } => (id, ""),
            _ => ("", ""),
        };
        let mut partners = vec![None; parts.len()];
        let mut replies = Vec::<Reply>::new();
        let mut open: HashMap<&str, Vec<(usize, usize)>> = HashMap::default();
        let mut answer = |result: usize, open: &mut HashMap<&str, Vec<(usize, usize)>>| {
            let (key, id) = key_and_id(result);
            let calls = open.get_mut(key)?;
            let fits = |(_, (_, call)): &(usize, &(usize, usize))| {
                id.is_empty() || [id, ""].contains(&key_and_id(*call).1)
            };
            // The first such call of the latest reply that has one.
            let candidates = calls.iter().enumerate().rev().take(MAX_CANDIDATES).filter(fits);
            let (at, _) =
                candidates.max_by_key(|(_, (reply, call))| (*reply, std::cmp::Reverse(*call)))?;
            let (_, call) = calls.remove(at);
            (partners[call], partners[result]) = (Some(result), Some(call));
            Some(())
        };

        let mut early = Vec::new();
        for (message, (speaker, own)) in messages.iter().enumerate() {
            let goes_on = dialect == Api::OpenAi && *speaker == Speaker::Model;
            if let Some(reply) =
                replies.last_mut().filter(|reply| goes_on && reply.last_message + 1 == message)
            {
                reply.last_message = message;
            }
            for at in own.clone() {
                if parts[at].is_call() {
                    if replies.last().is_none_or(|reply| reply.last_message != message) {
                        replies.push(Reply { last_message: message, calls: Vec::new() });
                    }
                    open.entry(key_and_id(at).0).or_default().push((replies.len(), at));
                    if let Some(reply) = replies.last_mut() {
                        reply.calls.push(at);
                    }
                } else if parts[at].is_result() && answer(at, &mut open).is_none() {
                    early.push(at);
                }
            }
        }
        // A result that stands before its call. Only an id can show that.
        for result in early
            .into_iter()
            .filter(|result| dialect != Api::Gemini || !key_and_id(*result).1.is_empty())
        {
            answer(result, &mut open);
        }
        // Gemini takes model turns in a row as one, and their results together after the last.
        replies.dedup_by(|later, earlier| {
            let goes_on = dialect == Api::Gemini
                && earlier.last_message + 1 == later.last_message
                && earlier.calls.iter().all(|call| partners[*call].is_some());
            if goes_on {
                earlier.last_message = later.last_message;
                earlier.calls.append(&mut later.calls);
            }
            goes_on
        });
        Self { partners, replies }
    }
}
