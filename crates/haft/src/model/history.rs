//! The messages of a request, and what has been worked out from them.

use std::{any::Any, fmt, ops::Deref, sync::Arc};

use parking_lot::Mutex;

use crate::Message;

/// Enough for a model and its fallbacks.
const MAX_ENCODINGS: usize = 4;

/// A list of messages that is cheap to clone and cannot be changed. To send others, collect them
/// into a new one.
#[derive(Clone, Default)]
pub struct History {
    messages: Arc<Vec<Message>>,
    /// Shared only by histories of which one is the start of the other, so it is never stale.
    encodings: Arc<Mutex<Vec<Box<dyn Any + Send>>>>,
}

impl History {
    pub(crate) fn take_encoding<T: Any>(&self, fits: impl Fn(&T) -> bool) -> Option<Box<T>> {
        let mut encodings = self.encodings.lock();
        let at = encodings.iter().position(|known| known.downcast_ref().is_some_and(&fits))?;
        encodings.remove(at).downcast().ok()
    }

    pub(crate) fn keep_encoding(&self, encoding: Box<dyn Any + Send>) {
        let mut encodings = self.encodings.lock();
        if encodings.len() == MAX_ENCODINGS {
            encodings.remove(0);
        }
        encodings.push(encoding);
    }
}

impl Deref for History {
    type Target = [Message];

    fn deref(&self) -> &[Message] {
        &self.messages
    }
}

impl From<Vec<Message>> for History {
    fn from(messages: Vec<Message>) -> Self {
        Self { messages: messages.into(), encodings: Arc::default() }
    }
}

impl From<&[Message]> for History {
    fn from(messages: &[Message]) -> Self {
        messages.to_vec().into()
    }
}

impl FromIterator<Message> for History {
    fn from_iter<I: IntoIterator<Item = Message>>(messages: I) -> Self {
        Vec::from_iter(messages).into()
    }
}

impl fmt::Debug for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.messages.fmt(f)
    }
}

/// The one history that a run adds to. Requests hold views of it.
#[derive(Debug, Default)]
pub(crate) struct Transcript(History);

impl Transcript {
    pub fn view(&self) -> History {
        self.0.clone()
    }

    pub fn is_viewed_by(&self, history: &History) -> bool {
        Arc::ptr_eq(&self.0.messages, &history.messages)
    }

    /// Copies the list only if a request still holds it.
    pub fn push(&mut self, message: Message) {
        Arc::make_mut(&mut self.0.messages).push(message);
    }

    pub fn last_mut(&mut self) -> Option<&mut Message> {
        self.0.encodings = Arc::default();
        Arc::make_mut(&mut self.0.messages).last_mut()
    }
}

impl From<Vec<Message>> for Transcript {
    fn from(messages: Vec<Message>) -> Self {
        Self(messages.into())
    }
}

/// The clone may go another way from here, so it shares no encoding.
impl Clone for Transcript {
    fn clone(&self) -> Self {
        Self(History { messages: self.0.messages.clone(), encodings: Arc::default() })
    }
}

impl Deref for Transcript {
    type Target = [Message];

    fn deref(&self) -> &[Message] {
        &self.0
    }
}
