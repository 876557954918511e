//! Places requests, calls and waits on one axis of time.

use std::ops::Range;

use super::{Flow, Kind};
use crate::show::one_line_preview;

/// One reply can have a thousand calls.
const MAX_BARS: usize = 200;

pub struct Bar {
    pub label: String,
    pub class: &'static str,
    pub facts: String,
    pub step: usize,
    pub call: Option<usize>,
    /// Shares of the width, in percent.
    pub left: f64,
    pub width: f64,
    time: Range<u64>,
}

pub fn duration(micros: u64) -> String {
    haft::text::duration(std::time::Duration::from_micros(micros))
}

impl Flow {
    /// The bars of these steps. There are none for a pasted conversation, which has no times.
    pub fn timeline(&self, steps: Range<usize>) -> Vec<Bar> {
        let mut bars = Vec::new();
        for (at, step) in steps.clone().zip(&self.steps[steps]) {
            let mut add = |label, class, time: Range<u64>, facts: &str, call| {
                let facts = format!("{}{facts}", duration(time.end.saturating_sub(time.start)));
                bars.push(Bar { label, class, facts, step: at, call, left: 0.0, width: 0.0, time });
            };
            let Some(turn) = self.turns.get(step.turn) else { continue };
            if let (Kind::Reply | Kind::Answer, Some(usage)) = (step.kind, turn.usage)
                && step.title != "Call"
            {
                let cached = if usage.cached_tokens > 0 {
                    format!(" ({} cached)", usage.cached_tokens)
                } else {
                    String::new()
                };
                let tokens =
                    format!(" · {} in{cached}, {} out", usage.input_tokens, usage.output_tokens);
                add("model".into(), "model", turn.time.clone(), &tokens, None);
            }
            for (index, call) in step.calls.iter().map(|index| (*index, &self.calls[*index])) {
                let label = format!("{} {}", call.label, one_line_preview(&call.made.name));
                match (step.kind, &call.wait, &call.execution) {
                    (Kind::Note, Some(wait), _) if step.title != "Approval needed" => {
                        add(label, "wait", wait.clone(), " · waiting for approval", Some(index))
                    }
                    (Kind::Execution, _, Some(ran)) => {
                        let start =
                            if ran.started_at == 0 { turn.time.end } else { ran.started_at };
                        let (class, facts) = match () {
                            () if ran.started_at == 0 => ("error", " · not run"),
                            () if ran.cached => ("cached", " · from the cache"),
                            () if call.is_error => ("error", " · failed"),
                            () if start < turn.time.end => ("tool", " · began during the stream"),
                            () => ("tool", ""),
                        };
                        add(label, class, start..start + ran.took, facts, Some(index));
                    }
                    _ => {}
                }
            }
        }
        bars.truncate(MAX_BARS);
        place(&mut bars);
        bars
    }
}

/// A person may take hours, so no stretch without work is drawn longer than the longest work.
fn place(bars: &mut [Bar]) {
    let mut work: Vec<_> =
        bars.iter().filter(|bar| bar.class != "wait").map(|bar| bar.time.clone()).collect();
    work.sort_by_key(|time| time.start);
    let longest =
        work.iter().map(|time| time.end.saturating_sub(time.start)).max().unwrap_or(0).max(1);
    let first = bars.iter().map(|bar| bar.time.start).min().unwrap_or(0);
    let mut skipped = Vec::new();
    let mut reached = first;
    for time in work {
        skipped.push(reached + longest..time.start);
        reached = reached.max(time.end);
    }
    let at = |time: u64| {
        (time.saturating_sub(first)
            - skipped.iter().map(|gap| time.min(gap.end).saturating_sub(gap.start)).sum::<u64>())
            as f64
    };
    let whole = bars.iter().map(|bar| at(bar.time.end)).fold(1.0, f64::max) / 99.5;
    for bar in bars {
        (bar.left, bar.width) = (
            at(bar.time.start) / whole,
            ((at(bar.time.end) - at(bar.time.start)) / whole).max(0.5),
        );
    }
}
