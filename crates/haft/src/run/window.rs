//! How much the model's context window holds, in the bytes of [`size`](crate::model::size).

use super::{Input, Record, Requested, Run, Settings, now};
use crate::{Model, Usage, model::ModelInfo};

/// Prose and code take three or four.
const BYTES_PER_TOKEN: f64 = 3.5;
/// A count that implies more is not of the whole request.
const MAX_BYTES_PER_TOKEN: u64 = 8;
/// Below this no table is consulted. A smaller window is learned from its first refusal.
const SIZE_WORTH_A_LOOK: u64 = 64 << 10;
/// What fits, of a request that was refused with no counts.
const FITTING_SHARE: f64 = 0.75;

#[derive(Clone, Debug, Default)]
pub(super) struct Window {
    /// The number of the latest request's model, among the run's inputs.
    model: Option<u32>,
    /// The size of that request's system prompt and tools.
    pub overhead: u64,
    /// The size of the latest request that was counted, and its tokens.
    counted: Option<(u64, u64)>,
    /// Each model's capacity, as a refusal showed it.
    learned: Vec<(u32, u64)>,
    /// A model's window in tokens, once the table has been consulted.
    looked_up: Option<(u32, Option<u64>)>,
    pub overflows_in_a_row: u32,
}

impl Run {
    /// How full the model's context window is, from 0 to 1, if its size is known.
    pub fn context_fill(&self) -> Option<f64> {
        let capacity = self.capacity_for(self.model()?.context_window(now()))?;
        Some((self.request_size() as f64 / capacity as f64).min(1.0))
    }

    /// The model that was last asked. A run of format 1 recorded none.
    pub fn model(&self) -> Option<&ModelInfo> {
        self.model_numbered(self.window.model?)
    }

    /// After a change of model, what the run knows of a window is the old one's.
    pub(crate) fn knows_window_of(&self, model: &dyn Model) -> bool {
        let is_its = |last: &ModelInfo| model.models().iter().any(|it| it.name == last.name);
        self.window.overflows_in_a_row > 0 || self.model().is_none_or(is_its)
    }

    pub(super) fn model_numbered(&self, number: u32) -> Option<&ModelInfo> {
        match self.inputs.defined.get(number as usize)? {
            Input::Model(model) => Some(model),
            _ => None,
        }
    }

    pub(super) fn request_size(&self) -> u64 {
        self.window.overhead + self.view.size
    }

    pub(super) fn capacity(&mut self, settings: &Settings) -> Option<u64> {
        let model = self.window.model;
        if settings.window.is_none()
            && self.request_size() > SIZE_WORTH_A_LOOK
            && self.window.looked_up.map(|(number, _)| number) != model
        {
            self.window.looked_up = model.zip(self.model().map(|it| it.context_window(now())));
        }
        let looked_up = self.window.looked_up.filter(|(number, _)| Some(*number) == model);
        self.capacity_for(settings.window.or(looked_up.and_then(|(_, tokens)| tokens)))
    }

    /// From the provider's latest count, so that only what is new is an estimate.
    fn capacity_for(&self, tokens: Option<u64>) -> Option<u64> {
        let (size, counted) = self.window.counted.unwrap_or_default();
        let by_tokens = |tokens: u64| {
            if counted > tokens {
                (size as f64 * tokens as f64 / counted as f64) as u64
            } else {
                size.saturating_add(((tokens - counted) as f64 * BYTES_PER_TOKEN) as u64)
            }
        };
        let mut learned = self.window.learned.iter().rev();
        let learned = learned.find(|(model, _)| Some(*model) == self.window.model);
        let capacities = tokens.map(by_tokens).into_iter().chain(learned.map(|(_, it)| *it));
        Some(capacities.min()?.max(1))
    }

    pub(super) fn note_request(&mut self, requested: &Requested) {
        let size_of = |number: u32| match self.inputs.defined.get(number as usize) {
            Some(Input::System(system)) => system.len() as u64,
            Some(Input::Tools(tools)) => tools.size(),
            _ => 0,
        };
        self.window.overhead = size_of(requested.tools) + requested.system.map_or(0, size_of);
        self.window.model = Some(requested.model);
    }

    /// Takes the count of the request that has just been answered.
    pub(super) fn note_count(&mut self, usage: Usage) {
        let size = self.request_size();
        if usage.input_tokens.saturating_mul(MAX_BYTES_PER_TOKEN) >= size {
            self.window.counted = Some((size, usage.input_tokens));
        }
        self.window.overflows_in_a_row = 0;
    }

    pub(super) fn note_overflow(&mut self, capacity: u64) {
        self.window.learned.extend(self.window.model.map(|model| (model, capacity)));
        self.window.overflows_in_a_row += 1;
    }

    /// Learns from a refusal, which may give the request's tokens and the window's.
    pub(super) fn record_overflow(&mut self, message: &str) {
        let mut counts = token_counts(message);
        counts.sort_unstable();
        counts.dedup();
        let share = match counts.as_slice() {
            [.., window, request] => (*window as f64 / *request as f64).clamp(0.25, 1.0),
            _ => FITTING_SHARE,
        };
        self.record(Record::Overflowed { capacity: (self.request_size() as f64 * share) as u64 });
    }
}

fn token_counts(message: &str) -> Vec<u64> {
    let words: Vec<_> = message.split_whitespace().chain([""]).collect();
    let count = |pair: &[&str]| {
        let digits = pair[0].trim_matches(|c: char| c.is_ascii_punctuation()).replace(',', "");
        let count = digits.parse().ok().filter(|count| (1000..20_000_000).contains(count));
        count.filter(|_| !pair[1].starts_with("byte"))
    };
    words.windows(2).filter_map(count).collect()
}
