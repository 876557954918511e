//! What the words of a name or a description say about a tool.

use std::{collections::BTreeSet, sync::LazyLock};

use foldhash::HashMap;
use haft::search::{SYNONYMS, stem, words};

/// A pattern that is compiled once, and ignores letter case.
macro_rules! pattern {
    ($($piece:literal)+) => {{
        #[allow(clippy::expect_used, reason = "the pattern is a constant")]
        static PATTERN: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new(&concat!("(?i)", $($piece),+).replace(r"\b", r"(?-u:\b)")).expect("a valid pattern"));
        &*PATTERN
    }};
}
pub(super) use pattern;

/// The kind of job that a verb names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Job {
    Get,
    Find,
    Compute,
    Create,
    Change,
    Remove,
    Send,
    /// Any other that changes something.
    Act,
}

impl Job {
    pub fn writes(self) -> bool {
        !matches!(self, Self::Get | Self::Find | Self::Compute)
    }
}

const VERBS: [(Job, &str); 8] = [
    (Job::Compute, "calculate compute convert translate validate verify simulate"),
    (
        Job::Get,
        "get fetch retrieve read show view load lookup look check describe inspect download extract",
    ),
    (Job::Find, "search find list query browse filter enumerate"),
    (Job::Create, "create add insert make register upload append book schedule"),
    (
        Job::Change,
        "update edit modify change set patch replace write save rename overwrite upsert put",
    ),
    (
        Job::Remove,
        "delete remove erase drop destroy purge archive trash cancel deactivate disable revoke wipe truncate terminate void",
    ),
    (Job::Send, "send post publish submit notify"),
    (
        Job::Act,
        "move merge deploy transfer pay charge refund approve reject reset restart assign mark grant enable install push kill rotate increment clear",
    ),
];

/// They fit any tool, and so tell none from another.
const EMPTY_WORDS: &str = "data info information detail item thing stuff object record entry value result \
    input output request tool function helper util utility handler handle process do run execute exec perform \
    manage manager call action operation op task job main api misc general generic go work service all \
    given specific specified provided various new v up my";

static JOBS: LazyLock<HashMap<&str, Job>> = LazyLock::new(|| {
    VERBS.iter().flat_map(|(job, verbs)| verbs.split(' ').map(|verb| (verb, *job))).collect()
});

/// For each stem, the one that stands for its meaning. An empty word has none.
static MEANINGS: LazyLock<HashMap<String, Option<String>>> = LazyLock::new(|| {
    let nouns = SYNONYMS.iter().filter(|group| !JOBS.contains_key(group[0]) && group[0] != "buy");
    let nouns = nouns.flat_map(|group| group.iter().map(|word| (*word, stem(group[0]))));
    let empty = EMPTY_WORDS.split(' ').map(|word| (word, None));
    nouns.chain(empty).filter_map(|(word, meaning)| Some((stem(word)?, meaning))).collect()
});

pub fn job_of(word: &str) -> Option<Job> {
    let word = word.to_lowercase();
    let forms = [Some(word.as_str()), word.strip_suffix('s'), word.strip_suffix("es")];
    forms.into_iter().flatten().find_map(|form| JOBS.get(form).copied())
}

/// A name or a description, as its first verb and the other words that mean something.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Gist {
    pub job: Option<Job>,
    pub subject: BTreeSet<String>,
}

impl Gist {
    pub fn of(text: &str) -> Self {
        let mut gist = Self { job: None, subject: BTreeSet::new() };
        for word in words(text).filter(|word| !word.starts_with(char::is_numeric)) {
            match gist.job.is_none().then(|| job_of(word)).flatten() {
                Some(job) => gist.job = Some(job),
                None => gist.subject.extend(
                    stem(word).and_then(|stem| MEANINGS.get(&stem).cloned().unwrap_or(Some(stem))),
                ),
            }
        }
        gist
    }
}

/// A description without what generators add to every one, such as a list of error codes.
pub fn prose(description: &str) -> &str {
    let end = pattern!(r"\n\s*(error )?responses:")
        .find(description)
        .map_or(description.len(), |found| found.start());
    let text = &description[..end];
    text.split_once(" | ")
        .filter(|(brand, _)| !brand.contains(' '))
        .map_or(text, |(_, rest)| rest)
        .trim()
}
