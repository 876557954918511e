//! What a run has cost.

use super::{Record, Run};
use crate::Usage;

/// The cost of a run's first records.
#[derive(Clone, Copy, Debug)]
pub(super) struct Bill {
    records: usize,
    /// The number of the model that they last asked.
    model: Option<u32>,
    dollars: Option<f64>,
}

impl Default for Bill {
    fn default() -> Self {
        Self { records: 0, model: None, dollars: Some(0.0) }
    }
}

impl Run {
    /// In dollars, over all turns, with discarded replies, failed attempts and summaries. It is
    /// `None` if a price is unknown, or a server did not count its tokens.
    pub fn cost(&self) -> Option<f64> {
        self.bill_so_far().dollars
    }

    /// The same, and remembers it, so that the next time adds only what is new.
    pub(super) fn settle_bill(&mut self) -> Option<f64> {
        self.bill = self.bill_so_far();
        self.bill.dollars
    }

    fn bill_so_far(&self) -> Bill {
        let Bill { records, mut model, mut dollars } = self.bill;
        for entry in self.entries.iter().skip(records) {
            if let Record::Requested(requested) = &entry.record {
                model = Some(requested.model);
            }
            let usage = entry.record.usage();
            let model = model.and_then(|number| self.model_numbered(number));
            if usage != Usage::default() {
                dollars = dollars.and_then(|sum| Some(sum + model?.cost(usage, entry.at)?));
            } else if entry.record.reply().is_some() {
                // The server gave no count, so only a free reply has a known cost.
                let some = Usage { input_tokens: 1, output_tokens: 1, ..usage };
                dollars = dollars
                    .filter(|_| model.and_then(|it| it.price).is_some_and(|it| it.of(some) == 0.0));
            }
        }
        Bill { records: self.entries.len(), model, dollars }
    }
}
