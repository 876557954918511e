//! Ranks tools with BM25F, over stems, their beginnings and pairs of them.

use std::sync::LazyLock;

use foldhash::HashMap;
use serde_json::Value;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::words::{SYNONYMS, mentions_a_date, stem, words};
use crate::{Definition, schema::walk};

/// The weight of each field, and how much its length counts against it: the name, the
/// description, and the parameters' names, descriptions and choices.
const FIELDS: [(f32, f32); 5] = [(3.0, 0.75), (2.0, 0.75), (1.0, 0.4), (0.7, 0.4), (2.0, 0.1)];
/// How slowly more mentions of a term stop counting.
const SATURATION: f32 = 2.0;

// What a term of the query counts for, where a word counts for 1.
const BEGINNING: f32 = 0.5;
const SYNONYM: f32 = 0.4;
const NUMBER: f32 = 0.3;
const PAIR: f32 = 0.2;

const BEGINNING_LENGTH: usize = 4;
const MAX_QUERY_WORDS: usize = 1024;

/// The hash of a stem, of its beginning or of two stems in a row.
type Term = u64;

/// A searchable list of tools.
#[derive(Debug)]
pub struct Index {
    /// The tools that have each term, each with what the term adds to its score.
    postings: HashMap<Term, Vec<(u32, f32)>>,
    by_name: HashMap<String, usize>,
    tools: usize,
}

impl Index {
    /// Indexes the names, descriptions and parameters of these tools.
    pub fn new<'a>(tools: impl IntoIterator<Item = &'a Definition>) -> Self {
        let mut known = HashMap::default();
        let mut by_name = HashMap::default();
        let mut read = |text: &'a str, into: &mut Vec<Term>| {
            let stems = words(text).filter_map(|w| *known.entry(w).or_insert_with(|| Stem::of(w)));
            each_term(stems, |term, _| into.push(term));
        };
        let mut documents = Vec::new();
        for tool in tools {
            let mut fields: [Vec<Term>; 5] = Default::default();
            each_text(tool, &mut |field, text| read(text, &mut fields[field]));
            by_name.insert(tool.name.to_lowercase(), documents.len());
            documents.push(fields);
        }

        let tools = documents.len();
        let total = |field: usize| documents.iter().map(|d| d[field].len()).sum::<usize>() as f32;
        let usual_lengths: [f32; 5] = std::array::from_fn(|field| total(field) / tools as f32);
        let mut postings: HashMap<Term, Vec<(u32, f32)>> = HashMap::default();
        for (fields, tool) in documents.iter().zip(0..) {
            for ((terms, (weight, damping)), usual) in fields.iter().zip(FIELDS).zip(usual_lengths)
            {
                let mention = weight / (1.0 - damping + damping * terms.len() as f32 / usual);
                for term in terms {
                    let list = postings.entry(*term).or_default();
                    match list.last_mut() {
                        Some((last, mentions)) if *last == tool => *mentions += mention,
                        _ => list.push((tool, mention)),
                    }
                }
            }
        }
        for list in postings.values_mut() {
            let having = list.len() as f32;
            let rarity = ((tools as f32 - having + 0.5) / (having + 0.5)).ln_1p();
            for (_, score) in list.iter_mut() {
                *score *= rarity / (*score + SATURATION);
            }
        }
        Self { postings, by_name, tools }
    }

    /// The positions of up to `limit` matching tools that are `eligible`, best first. A query
    /// that is a tool's name finds that tool first.
    pub fn search(
        &self,
        query: &str,
        limit: usize,
        eligible: impl Fn(usize) -> bool,
    ) -> Vec<usize> {
        let mut scores = vec![0.0; self.tools];
        for (term, weight) in query_terms(query) {
            for (tool, score) in self.postings.get(&term).into_iter().flatten() {
                scores[*tool as usize] += weight * score;
            }
        }
        if let Some(&named) = self.by_name.get(&query.trim().to_lowercase()) {
            scores[named] = f32::INFINITY;
        }
        let mut best = Vec::new();
        let mut bar = 0.0;
        for (tool, &score) in scores.iter().enumerate() {
            if score > bar && eligible(tool) {
                best.insert(best.partition_point(|&other| scores[other] >= score), tool);
                best.truncate(limit);
                if best.len() == limit {
                    bar = best.last().map_or(f32::INFINITY, |&last| scores[last]);
                }
            }
        }
        best
    }
}

#[derive(Clone, Copy)]
struct Stem {
    whole: Term,
    /// Matches `config` to `configuration`, and survives a typing slip near the end.
    beginning: Option<Term>,
    is_number: bool,
}

impl Stem {
    fn of(word: &str) -> Option<Self> {
        let stem = stem(word)?;
        let is_number = stem.starts_with(char::is_numeric);
        let beginning = stem.as_bytes().get(..BEGINNING_LENGTH).filter(|_| !is_number);
        let beginning = beginning.map(|bytes| xxh3_64_with_seed(bytes, 1));
        Some(Self { whole: xxh3_64(stem.as_bytes()), beginning, is_number })
    }
}

fn each_term(stems: impl Iterator<Item = Stem>, mut take: impl FnMut(Term, f32)) {
    let mut previous: Option<Term> = None;
    for Stem { whole, beginning, is_number } in stems {
        take(whole, if is_number { NUMBER } else { 1.0 });
        if let Some(term) = beginning {
            take(term, BEGINNING);
        }
        if let Some(previous) = previous.filter(|_| !is_number) {
            take(xxh3_64_with_seed(&whole.to_le_bytes(), previous), PAIR);
        }
        previous = Some(whole).filter(|_| !is_number);
    }
}

/// Each term once, in a fixed order, so that equal queries give equal sums.
fn query_terms(query: &str) -> Vec<(Term, f32)> {
    static GROUPS: LazyLock<Vec<Vec<Term>>> = LazyLock::new(|| {
        let term = |word: &&str| Stem::of(word).map(|stem| stem.whole);
        SYNONYMS.iter().map(|group| group.iter().filter_map(term).collect()).collect()
    });
    let implied = mentions_a_date(query).then_some("date");
    let mut terms = Vec::new();
    let stems = words(query).take(MAX_QUERY_WORDS).chain(implied).filter_map(Stem::of);
    each_term(stems, |term, weight| {
        terms.push((term, weight));
        let synonyms = GROUPS.iter().filter(|group| group.contains(&term)).flatten();
        terms.extend(synonyms.map(|synonym| (*synonym, SYNONYM)));
    });
    terms.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
    terms.dedup_by_key(|(term, _)| *term);
    terms
}

/// Gives each text of a tool with the position of its field in [`FIELDS`].
fn each_text<'a>(tool: &'a Definition, take: &mut impl FnMut(usize, &'a str)) {
    take(0, &tool.name);
    take(1, &tool.description);
    walk::each(&tool.parameters, &mut |_, schema| {
        let names = schema.get("properties").and_then(Value::as_object).into_iter().flatten();
        for (name, _) in names {
            take(2, name);
        }
        if let Some(text) = schema.get("description").and_then(Value::as_str) {
            take(3, text);
        }
        let choices = schema.get("enum").map_or(&[][..], walk::list);
        for choice in choices.iter().filter_map(Value::as_str) {
            take(4, choice);
        }
    });
}
