//! Finds secrets, and long pieces of them, in one pass.
//!
//! Each spelling is cut into seeds. Where a seed is found, the match is widened both ways.

use std::ops::Range;

use aho_corasick::{AhoCorasick, AhoCorasickKind, BuildError};

use super::spellings::{MIN_DISTINCT, Spelling};

const SEED: usize = MIN_DISTINCT;
/// Any piece of this length holds a whole seed. Keys begin with up to 13 public characters.
const MIN_PIECE: usize = 2 * SEED;

#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    Whole,
    AnyPart,
}

pub struct Finder {
    pub spellings: Vec<Spelling>,
    automaton: AhoCorasick,
    /// For each seed, its spelling and where in that it lies.
    seeds: Vec<(usize, Range<usize>)>,
}

impl Finder {
    pub fn new(spellings: Vec<Spelling>) -> Result<Self, BuildError> {
        let mut seeds = Vec::new();
        for (index, spelling) in spellings.iter().enumerate() {
            let length = spelling.text.len();
            let last = length.saturating_sub(SEED);
            let starts = (0..last).step_by(SEED).chain([last]);
            seeds.extend(starts.map(|start| (index, start..length.min(start + SEED))));
        }
        let texts = seeds.iter().map(|(at, seed)| &spellings[*at].text.as_bytes()[seed.clone()]);
        // A DFA would take longer to build than a short run takes.
        let automaton =
            AhoCorasick::builder().kind(Some(AhoCorasickKind::ContiguousNFA)).build(texts)?;
        Ok(Self { spellings, automaton, seeds })
    }

    /// In order, and with no overlaps.
    pub fn find(&self, text: &str, extent: Extent) -> Vec<(Range<usize>, &Spelling)> {
        let mut found: Vec<(Range<usize>, &Spelling)> = Vec::new();
        for hit in self.automaton.find_overlapping_iter(text) {
            let is_within = |range: &Range<_>| range.start <= hit.start() && hit.end() <= range.end;
            if found.last().is_some_and(|(last, _)| is_within(last)) {
                continue;
            }
            let (index, seed) = &self.seeds[hit.pattern()];
            let spelling = &self.spellings[*index];
            let bytes = text.as_bytes();
            let secret = spelling.text.as_bytes();
            let before =
                common(bytes[..hit.start()].iter().rev(), secret[..seed.start].iter().rev());
            let after = common(bytes[hit.end()..].iter(), secret[seed.end..].iter());
            let range = hit.start() - before..hit.end() + after;
            let counts = if range.len() == secret.len() {
                secret.len() >= MIN_DISTINCT || is_word(text, &range)
            } else {
                let is_start = before == seed.start;
                extent == Extent::AnyPart && gives_much_away(bytes, &range, is_start)
            };
            if counts {
                let start = range.start;
                let end = range.end;
                found.push((
                    text.floor_char_boundary(start)..text.ceil_char_boundary(end),
                    spelling,
                ));
            }
        }
        found.sort_by_key(|(range, _)| (range.start, std::cmp::Reverse(range.end)));
        found.dedup_by(|(later, _), (earlier, _)| {
            let overlaps = later.start < earlier.end;
            if overlaps && extent == Extent::AnyPart {
                earlier.end = earlier.end.max(later.end);
            }
            overlaps
        });
        found
    }
}

fn common<'a>(one: impl Iterator<Item = &'a u8>, other: impl Iterator<Item = &'a u8>) -> usize {
    one.zip(other).take_while(|(one, other)| one == other).count()
}

fn is_word(text: &str, range: &Range<usize>) -> bool {
    let before = &text[..range.start];
    let follows_escape = ["\\n", "\\t"].iter().any(|escape| before.ends_with(escape));
    (follows_escape || !before.ends_with(char::is_alphanumeric))
        && !text[range.end..].starts_with(char::is_alphanumeric)
}

/// Whether a piece is long, or is all that a cut has left. Hosts and phrases do not count.
fn gives_much_away(text: &[u8], piece: &Range<usize>, is_start: bool) -> bool {
    let rest = &text[piece.end..];
    let is_cut = is_start && (rest.is_empty() || rest.starts_with("…".as_bytes()));
    let needed = if is_cut { SEED } else { MIN_PIECE };
    let mut runs = text[piece.clone()].split(|byte| b" \n.:".contains(byte));
    runs.any(|run| run.len() >= needed)
}
