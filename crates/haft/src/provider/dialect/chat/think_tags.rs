//! Chat Completions: separates thinking that a server leaves at the start of the text.

use crate::provider::assembly::Assembly;

const OPEN: &str = "<think>";
const CLOSE: &str = "</think>";

#[derive(Default)]
pub struct ThinkTags {
    place: Place,
    /// Text that may turn out to be the start of a tag.
    held: String,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Place {
    #[default]
    Start,
    Thinking,
    AfterThinking,
    Answer,
}

impl ThinkTags {
    pub fn push(&mut self, text: &str, out: &mut Assembly) {
        if self.place == Place::Answer {
            return out.text(text);
        }
        let text = std::mem::take(&mut self.held) + text;
        match (self.place, text.trim_start()) {
            (Place::Start, start) if let Some(rest) = start.strip_prefix(OPEN) => {
                self.enter(Place::Thinking, rest, out)
            }
            (Place::Start, start) if OPEN.starts_with(start) => self.held = text,
            (Place::Start, _) => self.enter(Place::Answer, &text, out),
            (Place::Thinking, _) if let Some((thinking, rest)) = text.split_once(CLOSE) => {
                out.thinking(thinking);
                self.enter(Place::AfterThinking, rest, out);
            }
            (Place::Thinking, _) => {
                let tag = text.rfind('<').filter(|&at| CLOSE.starts_with(&text[at..]));
                let (thinking, held) = text.split_at(tag.unwrap_or(text.len()));
                out.thinking(thinking);
                self.held = held.to_owned();
            }
            (_, "") => {}
            (_, answer) => self.enter(Place::Answer, answer, out),
        }
    }

    pub fn finish(&mut self, out: &mut Assembly) {
        if self.place == Place::Start {
            out.text(&self.held);
        }
    }

    fn enter(&mut self, place: Place, rest: &str, out: &mut Assembly) {
        self.place = place;
        self.push(rest, out);
    }
}
