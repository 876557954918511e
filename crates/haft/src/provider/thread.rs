//! History that the server keeps, so that a request holds only what is new.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    Message, Reply,
    model::{Finish, Request, RequestOptions, Response},
};

/// The reply that a request goes on from.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Previous {
    /// The server's id for it.
    pub id: String,
    /// Its position in the history.
    pub position: usize,
}

/// What the server holds. It lives only in this process, and can be continued once.
pub struct Thread {
    previous: Previous,
    reply_hash: u64,
    options: RequestOptions,
}

impl Thread {
    /// A refusal, a pause or an answer that may fail its schema is not continued from.
    pub fn after(request: &Request, response: &Response, id: String) -> Option<Self> {
        let is_whole = response.finish == Finish::Complete && request.options.format.is_none();
        let reply_hash = hash(&response.reply).filter(|_| is_whole && !id.is_empty())?;
        let previous = Previous { id, position: request.messages.len() };
        Some(Self { previous, reply_hash, options: request.options.clone() })
    }

    /// Unless the run has discarded that reply, or has changed its settings.
    pub fn continue_with(self, request: &Request) -> Option<Previous> {
        let Message::Model { reply, results } = request.messages.get(self.previous.position)?
        else {
            return None;
        };
        let has_news = !results.is_empty() || request.messages.len() > self.previous.position + 1;
        let is_same = hash(reply) == Some(self.reply_hash) && self.options == request.options;
        (has_news && is_same).then_some(self.previous)
    }
}

fn hash(reply: &Reply) -> Option<u64> {
    Some(xxh3_64(reply.native.as_ref()?.json.as_bytes()))
}
