//! Lets each line of a stream be looked at before rmcp parses it.

use std::io;

use bytes::{Bytes, BytesMut};
use tokio::io::AsyncRead;
use tokio_util::{
    codec::{Decoder, FramedRead},
    io::StreamReader,
};

use crate::MAX_MESSAGE_BYTES;

/// Replaces each line for which `screen` gives another. One that is too long passes as it is,
/// for rmcp to refuse.
pub fn screened(
    stream: impl AsyncRead + Send + Unpin,
    screen: impl FnMut(&[u8]) -> Option<String> + Send + Unpin,
) -> impl AsyncRead + Send + Unpin {
    StreamReader::new(FramedRead::new(stream, Lines { screen, searched: 0, is_too_long: false }))
}

struct Lines<F> {
    screen: F,
    searched: usize,
    is_too_long: bool,
}

impl<F: FnMut(&[u8]) -> Option<String>> Decoder for Lines<F> {
    type Item = Bytes;
    type Error = io::Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Bytes>> {
        let Some(found) = memchr::memchr(b'\n', &buffer[self.searched..]) else {
            self.is_too_long |= buffer.len() > MAX_MESSAGE_BYTES;
            let piece = (self.is_too_long && !buffer.is_empty()).then(|| buffer.split().freeze());
            self.searched = buffer.len();
            return Ok(piece);
        };
        let line = buffer.split_to(std::mem::take(&mut self.searched) + found + 1).freeze();
        if std::mem::take(&mut self.is_too_long) {
            return Ok(Some(line));
        }
        let replacement = (self.screen)(line.trim_ascii());
        Ok(Some(replacement.map_or(line, |text| (text + "\n").into())))
    }

    fn decode_eof(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Bytes>> {
        self.decode(buffer)
    }
}
