//! Adds trials up, and says whether two subjects differ by more than chance.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{Trial, Verdict};

/// A difference that chance gives less often than this is taken to be real.
const SIGNIFICANCE: f64 = 0.05;

/// The result of an eval, as it is saved.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// The name of the file of cases.
    pub cases: String,
    /// Whether every trial was made.
    pub complete: bool,
    /// One subject, or two.
    pub sides: Vec<Side>,
    /// How the second differs from the first.
    pub comparison: Option<Comparison>,
}

/// How one subject did.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Side {
    /// Such as its manifest's name.
    pub name: String,
    /// How many trials got each verdict.
    pub counts: BTreeMap<Verdict, usize>,
    /// The share that was right, of those in which the provider did not fail.
    pub pass_rate: f64,
    /// Which tools were called in place of which, commonest first.
    pub confusions: Vec<Confusion>,
    /// Every trial.
    pub trials: Vec<Trial>,
}

/// One tool that was called in place of another.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Confusion {
    /// The right tool.
    pub expected: String,
    /// The one that the model chose.
    pub called: String,
    /// How often.
    pub times: usize,
}

/// How a second subject differs from the first.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Comparison {
    /// The cases in which the second was right more often.
    pub better: usize,
    /// Those in which it was right less often.
    pub worse: usize,
    /// How often chance alone would split them at least as unevenly: a two-sided sign test.
    /// Each case counts once, since its repeats are not independent.
    pub p_value: f64,
    /// Whether that is 5% or more.
    pub could_be_chance: bool,
    /// The cases whose verdicts differ.
    pub changed: Vec<Change>,
}

/// A case that two subjects did differently.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Change {
    /// The first subject's trials.
    pub before: Vec<Trial>,
    /// The second's.
    pub after: Vec<Trial>,
}

impl Report {
    /// Adds up the trials of one subject or two, each with its name.
    pub fn new(cases: String, complete: bool, sides: Vec<(String, Vec<Trial>)>) -> Self {
        let sides: Vec<_> =
            sides.into_iter().map(|(name, trials)| Side::new(name, trials)).collect();
        let comparison = sides.get(1).map(|second| Comparison::new(&sides[0], second));
        Self { cases, complete, sides, comparison }
    }
}

impl Side {
    fn new(name: String, trials: Vec<Trial>) -> Self {
        let count =
            |verdict| (verdict, trials.iter().filter(|trial| trial.verdict == verdict).count());
        let mut times = IndexMap::new();
        for pair in trials.iter().flat_map(|trial| &trial.confused) {
            *times.entry(pair.clone()).or_default() += 1;
        }
        let mut confusions: Vec<_> = times
            .into_iter()
            .map(|((expected, called), times)| Confusion { expected, called, times })
            .collect();
        confusions.sort_by_key(|confusion| std::cmp::Reverse(confusion.times));
        let pass_rate = share_right(trials.iter().filter(|trial| trial.verdict != Verdict::Failed));
        Self { name, counts: Verdict::ALL.map(count).into(), pass_rate, confusions, trials }
    }

    /// How many trials got this verdict.
    pub fn count(&self, verdict: Verdict) -> usize {
        self.counts.get(&verdict).copied().unwrap_or(0)
    }

    /// The trials in which the provider did not fail, by case.
    fn by_case(&self) -> IndexMap<&str, Vec<Trial>> {
        let mut cases: IndexMap<_, Vec<_>> = IndexMap::new();
        for trial in self.trials.iter().filter(|trial| trial.verdict != Verdict::Failed) {
            cases.entry(trial.case.as_str()).or_default().push(trial.clone());
        }
        cases
    }
}

fn share_right<'a>(trials: impl IntoIterator<Item = &'a Trial>) -> f64 {
    let (right, all) = trials.into_iter().fold((0, 0), |(right, all), trial| {
        (right + u32::from(trial.verdict == Verdict::Right), all + 1)
    });
    f64::from(right) / f64::from(all.max(1))
}

impl Change {
    /// How the share of right trials moved.
    pub fn direction(&self) -> std::cmp::Ordering {
        share_right(&self.after).total_cmp(&share_right(&self.before))
    }
}

impl Comparison {
    fn new(first: &Side, second: &Side) -> Self {
        let mut seconds = second.by_case();
        let both = first.by_case().into_iter().filter_map(|(case, before)| {
            Some(Change { before, after: seconds.swap_remove(case)? })
        });
        let verdicts = |trials: &[Trial]| {
            trials.iter().map(|trial| trial.verdict).collect::<std::collections::BTreeSet<_>>()
        };
        let changed: Vec<_> = both
            .filter(|change| {
                change.direction().is_ne() || verdicts(&change.before) != verdicts(&change.after)
            })
            .collect();
        let better = changed.iter().filter(|change| change.direction().is_gt()).count();
        let worse = changed.iter().filter(|change| change.direction().is_lt()).count();
        let p_value = sign_test(better, worse);
        Self { better, worse, p_value, could_be_chance: p_value >= SIGNIFICANCE, changed }
    }

    /// The outcome in a sentence.
    pub fn summary(&self, second: &str) -> String {
        let Self { better, worse, p_value, .. } = self;
        let judgement = if self.could_be_chance {
            "That could be chance"
        } else {
            "That is unlikely to be chance"
        };
        format!(
            "{second} is better in {better} and worse in {worse} of the cases. {judgement} (sign test, p = {p_value:.3})."
        )
    }
}

/// In logarithms, because 2^-n underflows for a large set.
fn sign_test(better: usize, worse: usize) -> f64 {
    let all = (better + worse) as f64;
    let mut log_chance = -all * std::f64::consts::LN_2;
    let mut tail = 0.0;
    for count in (0..=better.min(worse)).map(|count| count as f64) {
        tail += log_chance.exp();
        log_chance += ((all - count) / (count + 1.0)).ln();
    }
    (2.0 * tail).min(1.0)
}
