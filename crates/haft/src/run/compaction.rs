//! Decides how to make room in the context window.
//!
//! Changing the history loses the prompt cache, so it is done seldom and in bulk. The latest round
//! is cut before it is first sent, which loses nothing. Then old results are cleared, and only if
//! that is not enough is the start summarised.

use std::{collections::HashSet, ops::Range, sync::Arc};

use super::{Compaction, Record, Run, Settings, Stop, StopReason};
use crate::{CallId, Effect, Message, ToolResult, model::size};

/// The share of the window that the history may fill. The rest is for the reply, and for error.
const USABLE: f64 = 0.8;
/// The share of that which earlier prompts may take.
const EARLIER_PROMPTS: f64 = 0.4;
// These are shares of the room: what is usable, less the tools and the prompts.
const ONE_ROUND: f64 = 0.4;
const RECENT: f64 = 0.12;
/// Clearing is enough if what is left of the older rounds is less than this.
const ENOUGH: f64 = 0.33;
/// The least room, as a share of the window, however much the tools and the prompts take.
const LEAST_ROOM: f64 = 0.05;

const MAX_RECENT_MESSAGES: usize = 5;
/// In bytes: what is kept of a write's result, and the least that is kept of a new result.
const BRIEF: u64 = 500;
/// About the size of a cleared result.
const NOTICE: u64 = 70;
const MAX_WITHOUT_PROGRESS: usize = 3;
/// How often one request is made smaller after a refusal.
const MAX_OVERFLOWS: u32 = 5;

pub(crate) struct Plan {
    pub(super) compaction: Compaction,
    /// How many messages of the history a summary must stand for, if one is needed.
    pub(super) summary_length: Option<usize>,
    pub(super) room: u64,
    /// The positions of the prompts that a summary would leave.
    pub(super) kept_prompts: Vec<usize>,
}

fn share(whole: u64, part: f64) -> u64 {
    (whole as f64 * part) as u64
}

impl Plan {
    pub fn needs_summary(&self) -> bool {
        self.summary_length.is_some()
    }
}

impl Run {
    /// What must change before the next request, if anything must and can.
    pub(crate) fn plan_compaction(&mut self, settings: &Settings) -> Option<Plan> {
        if !settings.compacts {
            return None;
        }
        let capacity = self.capacity(settings)?;
        let usable = share(capacity, USABLE);
        let size = self.request_size();
        let latest = size::of_message(self.visible().last()?);
        if size <= usable && latest <= share(usable, ONE_ROUND / 2.0) {
            return None;
        }
        let length = self.messages.len();
        let (kept_prompts, prompts_size) = self.choose_prompts(share(usable, EARLIER_PROMPTS));
        let floor = self.window.overhead + prompts_size;
        let room = usable.saturating_sub(floor).max(share(capacity, LEAST_ROOM));
        let mut plan = Plan {
            compaction: Compaction { capacity, ..Compaction::default() },
            summary_length: None,
            room,
            kept_prompts,
        };

        let start = self.summarised_length();
        let mut saved = self.cut_latest_round(share(room, ONE_ROUND), &mut plan.compaction.cuts);
        let last_prompt = self.view.prompts.last().map(|at| size::of_message(&self.messages[*at]));
        let can_fit = self.window.overhead + last_prompt.unwrap_or_default() < capacity;
        if can_fit && size.saturating_sub(saved) > floor + room {
            let has_overflowed = self.window.overflows_in_a_row > 0;
            let is_too_large = has_overflowed && latest.saturating_sub(saved) > room;
            let recent = if is_too_large { length } else { self.recent_start(start, &plan) };
            let recent_size =
                (recent..length).map(|at| self.size_unless_kept(at, &plan)).sum::<u64>();
            saved = self.clear_results(start..recent, &mut plan.compaction.cuts);
            let older = size.saturating_sub(floor + recent_size + saved);
            // A summary is best made of the results themselves, if the model can still read them.
            let can_wait = size + share(room, RECENT) > capacity && saved > 0;
            if older > share(room, ENOUGH) && recent > start && !can_wait {
                plan.summary_length = Some(recent);
            }
            plan.compaction.follows_no_progress = self.has_only_repeated();
        }
        (plan.needs_summary() || !plan.compaction.cuts.is_empty()).then_some(plan)
    }

    /// Stops the run if making room has not helped it, time after time.
    pub(crate) fn stop_if_stuck(&mut self, plan: &Plan) {
        let earlier = self.entries.iter().rev().map(|entry| &entry.record);
        let earlier = earlier.take_while(|it| !matches!(it, Record::Resumed | Record::Prompted(_)));
        let verdicts = earlier.filter_map(|record| match record {
            Record::Compacted(it)
                if it.summary.is_some() || it.cuts.iter().any(|cut| cut.1 == 0) =>
            {
                Some(it.follows_no_progress)
            }
            _ => None,
        });
        let is_idle = plan.compaction.follows_no_progress;
        if is_idle && verdicts.take_while(|is_idle| *is_idle).count() + 1 >= MAX_WITHOUT_PROGRESS {
            let detail = format!(
                "the context filled up {MAX_WITHOUT_PROGRESS} times, and the model only repeated \
                 earlier calls; the task needs a larger window, or smaller steps"
            );
            self.halt(Stop::new(StopReason::ContextFull, detail));
        }
    }

    /// Whether a request that was refused for its size can be made smaller.
    pub(super) fn can_shrink(&mut self, settings: &Settings) -> bool {
        self.window.overflows_in_a_row <= MAX_OVERFLOWS && self.plan_compaction(settings).is_some()
    }

    pub(crate) fn record_compaction(&mut self, plan: Plan, reader: &str) {
        let compaction = Compaction { reader: reader.into(), ..plan.compaction };
        self.record(Record::Compacted(Arc::new(compaction)));
    }

    /// The message at this position in the history, as the model now sees it.
    pub(super) fn visible_message(&self, position: usize) -> &Message {
        let visible = self.visible();
        &visible[visible.len() - (self.messages.len() - position)]
    }

    /// The latest prompt, and within `budget` the first and the newest others, with their size.
    fn choose_prompts(&self, budget: u64) -> (Vec<usize>, u64) {
        let Some((&latest, earlier)) = self.view.prompts.split_last() else {
            return (Vec::new(), 0);
        };
        let mut kept = vec![latest];
        let mut total = 0;
        for &position in earlier.iter().take(1).chain(earlier.iter().skip(1).rev()) {
            let size = size::of_message(&self.kept_prompt(position, false));
            if total + size <= budget {
                total += size;
                kept.push(position);
            }
        }
        kept.sort_unstable();
        (kept, total + size::of_message(&self.messages[latest]))
    }

    fn size_unless_kept(&self, position: usize, plan: &Plan) -> u64 {
        if plan.kept_prompts.binary_search(&position).is_ok() {
            0
        } else {
            size::of_message(self.visible_message(position))
        }
    }

    /// The position of the first of the messages that stay as they are.
    fn recent_start(&self, start: usize, plan: &Plan) -> usize {
        let length = self.messages.len();
        let mut total = 0;
        let recent = (start..length).rev().take(MAX_RECENT_MESSAGES).take_while(|&at| {
            total += self.size_unless_kept(at, plan);
            at + 1 == length || total <= share(plan.room, RECENT)
        });
        recent.last().unwrap_or(length)
    }

    fn visible_results(&self, position: usize) -> impl Iterator<Item = (CallId, &ToolResult)> {
        let round = self.round_at(position);
        let results = self.visible_message(position).calls_and_results().enumerate();
        results.filter_map(move |(index, (_, result))| Some((CallId::at(round?, index), result)))
    }

    /// Adds a cut, unless it would save next to nothing. Returns what it saves.
    fn add_cut(
        &self,
        call: CallId,
        result: &ToolResult,
        kept: u64,
        cuts: &mut Vec<(CallId, u64)>,
    ) -> u64 {
        let before = self.view.compacted.as_ref().and_then(|compacted| compacted.kept.get(&call));
        let saved = size::of_result(result).saturating_sub(kept.max(NOTICE));
        if saved < NOTICE || before.is_some_and(|before| *before <= kept) {
            return 0;
        }
        cuts.push((call, kept));
        saved
    }

    /// Shares `budget` among the latest results. What a short one leaves goes to the longer.
    fn cut_latest_round(&self, mut budget: u64, cuts: &mut Vec<(CallId, u64)>) -> u64 {
        let latest = self.messages.len() - 1;
        if latest < self.summarised_length() {
            return 0;
        }
        let mut results: Vec<_> = self.visible_results(latest).collect();
        results.sort_by_key(|(_, result)| size::of_result(result));
        let mut saved = 0;
        for (index, (call, result)) in results.iter().enumerate() {
            let own = budget / (results.len() - index) as u64;
            saved += self.add_cut(*call, result, own.max(BRIEF), cuts);
            budget -= own.min(size::of_result(result));
        }
        saved
    }

    /// A write's result keeps its head and tail, and so says what became of it.
    fn clear_results(&self, positions: Range<usize>, cuts: &mut Vec<(CallId, u64)>) -> u64 {
        let reads = self.reads_since(positions.start);
        let mut saved = 0;
        for (call, result) in positions.flat_map(|position| self.visible_results(position)) {
            saved +=
                self.add_cut(call, result, if reads.contains(&call) { 0 } else { BRIEF }, cuts);
        }
        saved
    }

    fn reads_since(&self, position: usize) -> HashSet<CallId> {
        let earlier_rounds = self.closed_rounds.partition_point(|(_, at)| *at < position) as u32;
        let finished = self.entries.iter().rev().filter_map(|entry| match &entry.record {
            Record::Finished { call, execution, .. } => Some((*call, execution.effect)),
            _ => None,
        });
        let since = finished.take_while(|(call, _)| call.round > earlier_rounds);
        since.filter(|(_, effect)| *effect == Some(Effect::Read)).map(|(call, _)| call).collect()
    }

    /// Whether each call since the past last changed had been made before, with the same result.
    fn has_only_repeated(&self) -> bool {
        let Some(last) = self.compactions().iter().rfind(|it| it.changes_the_past) else {
            return false;
        };
        let mut made = HashSet::new();
        let mut repeats = 0;
        for (id, call, result) in self.calls() {
            let is_new = made.insert((&call.name, &call.arguments, result.map(size::of_result)));
            if id.round > last.rounds {
                if is_new {
                    return false;
                }
                repeats += 1;
            }
        }
        repeats > 0
    }
}
