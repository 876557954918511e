//! Splits a reply into server-sent events, wherever the network split its bytes.

use std::borrow::Cow;

use memchr::memchr2;

use super::failure::Failure;

type Fallible<T = ()> = Result<T, Box<Failure>>;

/// Servers mislabel their replies and ignore `stream`, so the first byte decides the framing.
#[derive(Default)]
pub struct Framer {
    framing: Option<Framing>,
    /// An unfinished line, or the document so far.
    buffer: Vec<u8>,
    /// The data of the event so far.
    data: Vec<u8>,
    /// Whether the last chunk ended in CR, which an LF may follow.
    after_cr: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Framing {
    Document,
    Events,
}

impl Framer {
    /// Hands on the data of each event that `chunk` completes.
    pub fn push(
        &mut self,
        mut chunk: &[u8],
        mut on_event: impl FnMut(&str) -> Fallible,
    ) -> Fallible {
        if self.framing.is_none() {
            let is_lead_in =
                |byte: &u8| byte.is_ascii_whitespace() || "\u{feff}".as_bytes().contains(byte);
            let Some(start) = chunk.iter().position(|byte| !is_lead_in(byte)) else {
                return Ok(());
            };
            chunk = &chunk[start..];
            let is_event = chunk[0] == b':' || chunk[0].is_ascii_lowercase();
            self.framing = Some(if is_event { Framing::Events } else { Framing::Document });
        }
        if self.is_document() {
            self.buffer.extend_from_slice(chunk);
            return Ok(());
        }
        while !chunk.is_empty() {
            if std::mem::take(&mut self.after_cr) && chunk[0] == b'\n' {
                chunk = &chunk[1..];
            }
            let Some(end) = memchr2(b'\n', b'\r', chunk) else { break };
            self.after_cr = chunk[end] == b'\r';
            if self.buffer.is_empty() {
                take_line(&chunk[..end], &mut self.data, &mut on_event)?;
            } else {
                self.buffer.extend_from_slice(&chunk[..end]);
                take_line(&self.buffer, &mut self.data, &mut on_event)?;
                self.buffer.clear();
            }
            chunk = &chunk[end + 1..];
        }
        self.buffer.extend_from_slice(chunk);
        Ok(())
    }

    pub fn is_document(&self) -> bool {
        self.framing == Some(Framing::Document)
    }

    /// Hands on a last event that lacks its blank line, or returns the reply if it was a document.
    pub fn finish(mut self, on_event: impl FnMut(&str) -> Fallible) -> Fallible<Option<Vec<u8>>> {
        if self.is_document() {
            return Ok(Some(self.buffer));
        }
        self.push(b"\n\n\n", on_event).map(|()| None)
    }
}

fn take_line(
    line: &[u8],
    data: &mut Vec<u8>,
    on_event: &mut impl FnMut(&str) -> Fallible,
) -> Fallible {
    if let Some(more) = line.strip_prefix(b"data:") {
        data.extend_from_slice(more);
        data.push(b'\n');
    } else if line.is_empty() {
        // Every dialect repeats an event's name inside its data.
        let text = to_text(data.trim_ascii());
        if !text.is_empty() {
            on_event(&text)?;
        }
        data.clear();
    }
    Ok(())
}

/// The strict check is much the faster, and almost always enough.
pub fn to_text(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Into::into)
}
