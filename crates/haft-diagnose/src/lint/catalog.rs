//! What the rules need to know about all the tools together.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use haft::{
    Value,
    provider::Api,
    schema,
    search::{stem, words},
};

use super::{
    in_parallel,
    vocabulary::{Gist, prose},
};
use crate::Listed;

/// Each tool is compared with at most this many others, so that the work grows linearly.
const MAX_RELATIVES: usize = 48;
/// A longer description has room to tell its tool from any other.
const GIST_LENGTH: usize = 160;

pub struct Catalog<'a> {
    pub tools: &'a [Listed],
    pub provider: Option<Api>,
    /// Those of each tool's name, and of the start of its description.
    pub gists: Vec<(Gist, Gist)>,
    pub first_named: HashMap<&'a str, usize>,
    /// The ids that outputs hold, if every tool declares its output: the stem of what each
    /// identifies, with the tools that give it.
    pub ids_given: Option<HashMap<String, HashSet<usize>>>,
    by_stem: HashMap<String, Vec<usize>>,
}

impl<'a> Catalog<'a> {
    pub fn new(tools: &'a [Listed], provider: Option<Api>) -> Self {
        let gists = in_parallel(tools.len(), |at| {
            let start = haft::text::shorten(prose(&tools[at].description), GIST_LENGTH);
            (Gist::of(&tools[at].name), Gist::of(&start))
        });
        let mut by_stem: HashMap<_, Vec<_>> = HashMap::default();
        for (at, (name, description)) in gists.iter().enumerate() {
            for stem in name.subject.union(&description.subject) {
                by_stem.entry(stem.clone()).or_default().push(at);
            }
        }
        let first_named =
            tools.iter().enumerate().rev().map(|(at, tool)| (tool.name.as_str(), at)).collect();
        Self { tools, provider, gists, first_named, ids_given: ids_given(tools), by_stem }
    }

    /// Nearby tools that share the rarest word which this one shares with any.
    pub fn relatives(&self, index: usize) -> BTreeSet<usize> {
        let (name, description) = &self.gists[index];
        let nearby = |gist: &Gist| {
            let sharing =
                gist.subject.iter().map(|stem| &self.by_stem[stem]).filter(|tools| tools.len() > 1);
            let rarest = sharing.min_by_key(|tools| tools.len()).map_or(&[][..], Vec::as_slice);
            let start =
                rarest.partition_point(|other| *other < index).saturating_sub(MAX_RELATIVES / 2);
            rarest[start..].iter().copied().take(MAX_RELATIVES)
        };
        let differs = |other: &usize| self.tools[*other].name != self.tools[index].name;
        nearby(name).chain(nearby(description)).filter(differs).collect()
    }
}

/// What a field such as `order_id` identifies: `Some(None)` for a bare `id`.
pub fn identified_by(field: &str) -> Option<Option<String>> {
    let words: Vec<_> = words(field).collect();
    let (last, rest) = words.split_last()?;
    ["id", "ids", "uuid"]
        .contains(&&*last.to_lowercase())
        .then(|| rest.last().and_then(|word| stem(word)))
}

fn ids_given(tools: &[Listed]) -> Option<HashMap<String, HashSet<usize>>> {
    let mut given: HashMap<_, HashSet<_>> = HashMap::default();
    for (at, tool) in tools.iter().enumerate() {
        schema::each(tool.returns.as_ref()?, &mut |pointer, schema| {
            let fields = schema.get("properties").and_then(Value::as_object).into_iter().flatten();
            for thing in fields.filter_map(|(name, _)| identified_by(name)) {
                // A bare `id` belongs to whatever the tool, or the value around it, is named for.
                let around = words(&tool.name).chain(words(pointer)).filter_map(stem);
                let things: Vec<_> = thing.map_or_else(|| around.collect(), |thing| vec![thing]);
                for thing in things {
                    given.entry(thing).or_default().insert(at);
                }
            }
        });
    }
    (tools.len() > 1).then_some(given)
}
