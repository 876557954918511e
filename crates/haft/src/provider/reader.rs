//! Takes a reply's bytes to its decoder, within the limits on its size.

use xxhash_rust::xxh3::xxh3_64;

use super::{
    assembly::Assembly,
    dialect::Decoder,
    failure::Failure,
    json::type_of,
    sse::{Framer, to_text},
};
use crate::{
    quirks,
    text::json::{self, SplitSurrogate},
};

/// With its framing, which in a stream is most of it.
const MAX_REPLY_BYTES: usize = 64 << 20;
/// What is kept of it, which a run and its journal hold several copies of.
const MAX_CONTENT_BYTES: usize = 32 << 20;
/// In one event or document.
const MAX_VALUES: usize = 2 * json::MAX_VALUES;
/// No event that only keeps the connection open is longer.
const MAX_KEEP_ALIVE: usize = 80;

type Fallible = Result<(), Box<Failure>>;

#[derive(Default)]
pub struct Reader {
    framer: Framer,
    events: Events,
    received: usize,
}

#[derive(Default)]
struct Events {
    surrogate: SplitSurrogate,
    last_hash: u64,
    has_news: bool,
}

impl Reader {
    pub fn push(
        &mut self,
        chunk: &[u8],
        decoder: &mut dyn Decoder,
        out: &mut Assembly,
    ) -> Fallible {
        self.received += chunk.len();
        if self.received > MAX_REPLY_BYTES {
            return Err(Failure::too_large(format_args!("{} MiB", MAX_REPLY_BYTES >> 20)).into());
        }
        self.framer.push(chunk, |data| self.events.decode(data, decoder, out))?;
        self.events.has_news |= self.framer.is_document() && !chunk.trim_ascii().is_empty();
        Ok(())
    }

    /// Whether anything has come since the last time but pings, spaces and the same event again.
    pub fn take_news(&mut self) -> bool {
        std::mem::take(&mut self.events.has_news)
    }

    pub fn finish(mut self, decoder: &mut dyn Decoder, out: &mut Assembly) -> Fallible {
        let Some(document) = self.framer.finish(|data| self.events.decode(data, decoder, out))?
        else {
            return Ok(());
        };
        let document = to_text(&document);
        check_size(&document)?;
        decoder.document(&json::replace_lone_surrogates(&document), out)
    }
}

impl Events {
    fn decode(&mut self, data: &str, decoder: &mut dyn Decoder, out: &mut Assembly) -> Fallible {
        if !self.has_news {
            let hash = xxh3_64(data.as_bytes());
            self.has_news =
                std::mem::replace(&mut self.last_hash, hash) != hash && !is_keep_alive(data);
        }
        check_size(data)?;
        decoder.event(&self.surrogate.join(data), out)
    }
}

/// `native` is the reply's own blocks.
pub fn check_content(text: &str, native: Option<&str>) -> Fallible {
    if text.len().max(native.map_or(0, str::len)) > MAX_CONTENT_BYTES {
        let limit = MAX_CONTENT_BYTES >> 20;
        return Err(Failure::too_large(format_args!("{limit} MiB of content")).into());
    }
    Ok(())
}

fn is_keep_alive(data: &str) -> bool {
    data.len() <= MAX_KEEP_ALIVE && type_of(data).is_some_and(|it| quirks::KEEP_ALIVE.contains(&it))
}

fn check_size(text: &str) -> Fallible {
    if json::has_more_values_than(MAX_VALUES, text) {
        return Err(Failure::too_large(format_args!("{MAX_VALUES} JSON values")).into());
    }
    Ok(())
}
