//! Collecting output of any length in bounded memory.

use crate::{Image, Output, Secrets, content::image};

/// Collects a stream of bytes, keeping only as much of its head and tail as the output cap can
/// use. Get one from [`Context::capture`](crate::Context::capture).
#[derive(Debug)]
pub struct Capture {
    head: Vec<u8>,
    tail: Vec<u8>,
    /// Bytes to keep at each end.
    keep: usize,
    /// Characters dropped between the two.
    omitted: u64,
    secrets: Secrets,
}

impl Capture {
    pub(crate) fn new(characters: usize, secrets: Secrets) -> Self {
        let keep =
            characters.saturating_mul(char::MAX.len_utf8()).saturating_add(secrets.longest());
        Self { head: Vec::new(), tail: Vec::new(), keep, omitted: 0, secrets }
    }

    /// Adds the next bytes of the stream.
    pub fn push(&mut self, bytes: &[u8]) {
        if self.head.is_empty() && image::media_type_of(bytes).is_some() {
            self.keep = self.keep.max(image::MAX_BASE64);
        }
        let (head, tail) = bytes.split_at(bytes.len().min(self.keep - self.head.len()));
        self.head.extend_from_slice(head);
        self.tail.extend_from_slice(tail);
        // Letting the tail double first keeps the cost of moving it linear.
        if self.tail.len() / 2 > self.keep {
            let excess = self.tail.len() - self.keep;
            self.omitted += bytecount::num_chars(&self.tail[..excess]) as u64;
            self.tail.drain(..excess);
        }
    }

    /// The text so far, without its final line break. Bytes that are not UTF-8 become `�`. An
    /// image is returned as one, and any other binary data is only named.
    pub fn finish(mut self) -> Output {
        let is_garbled = str::from_utf8(&self.head).is_err_and(|error| error.error_len().is_some());
        if is_garbled && self.head.contains(&0) {
            return match image::media_type_of(&self.head) {
                Some(media_type) => Image::new(media_type, self.head).into(),
                None => Output::trusted("[The output is binary data, and not text.]"),
            };
        }
        let mut text = if self.omitted == 0 {
            self.head.append(&mut self.tail);
            String::from_utf8_lossy(&self.head).into_owned()
        } else {
            self.join_across_gap()
        };
        text.truncate(text.trim_end_matches(['\r', '\n']).len());
        Output { content: vec![text.into()], omitted: self.omitted, ..Output::default() }
    }

    /// Only the last `characters` of the text, with secrets masked before the cut.
    pub fn finish_tail(self, characters: usize) -> String {
        let secrets = self.secrets.clone();
        let text = secrets.mask(&self.finish().text()).into_owned();
        match text.char_indices().nth_back(characters) {
            Some((at, cut)) => format!("…{}", &text[at + cut.len_utf8()..]),
            None => text,
        }
    }

    /// Half a secret on either side of the gap could not be recognised later, so that much goes.
    fn join_across_gap(&mut self) -> String {
        let [head, tail] = [&self.head, &self.tail]
            .map(|bytes| self.secrets.mask(&String::from_utf8_lossy(bytes)).into_owned());
        let margin = self.secrets.longest();
        let (head, lost_head) =
            head.split_at(head.floor_char_boundary(head.len().saturating_sub(margin)));
        let (lost_tail, tail) = tail.split_at(tail.ceil_char_boundary(margin));
        self.omitted += (lost_head.chars().count() + lost_tail.chars().count()) as u64;
        [head, tail].concat()
    }
}
