//! `haft show`.

use std::{borrow::Cow, time::Duration};

use haft::{
    CallId, Content, Decision, Run, ToolCall, ToolResult,
    run::{PastDecision, Record},
    text::duration,
};
use haft_journal::Store;

use super::stored::UNFINISHED;
use crate::{
    arguments::Format,
    failure::{Exit, Result},
    report,
    terminal::{
        self, BOLD, DIM, ERROR, SUCCESS, WARNING, describe_caller, describe_compaction,
        describe_pending, one_line_preview, visible,
    },
};

/// How many characters of each call and result are shown, unless all are asked for.
const SHORT: usize = 160;

pub async fn show(store: &Store, id: &str, full: bool, format: Format) -> Result {
    let run = store.load(&store.find(id).await?).await?;
    if format.json {
        terminal::print_json(report::run(&run))?;
        return Ok(Exit::Done);
    }
    let mut transcript = Transcript { text: header(&run), full, is_cut: false };
    transcript.add_records(&run);
    terminal::print(&transcript.text)?;
    if transcript.is_cut {
        terminal::note(format_args!("long calls and results are cut; --full shows them whole"));
    }
    Ok(Exit::Done)
}

fn header(run: &Run) -> String {
    let entries = run.entries();
    let start = entries.first().map_or(0, |entry| entry.at);
    let took = entries.last().map_or(0, |entry| entry.at.saturating_sub(start));
    let usage = run.usage();
    let facts = [
        ("run", Some(run.id().to_owned())),
        ("model", run.model().map(haft::model::ModelInfo::id)),
        ("caller", describe_caller(run.caller())),
        (
            "time",
            Some(format!("{}, for {}", report::time(start), duration(Duration::from_micros(took)))),
        ),
        ("tokens", Some(format!("{} in, {} out", usage.input_tokens, usage.output_tokens))),
        ("cost", run.cost().filter(|_| run.model().is_some()).map(report::dollars)),
    ];
    let mut text = String::new();
    for (label, fact) in facts {
        if let Some(fact) = fact {
            text += &format!("{DIM}{label:7}{DIM:#} {}\n", one_line_preview(&fact, usize::MAX));
        }
    }
    text + "\n"
}

struct Transcript {
    text: String,
    full: bool,
    is_cut: bool,
}

impl Transcript {
    fn add_records(&mut self, run: &Run) {
        let decisions = run.decisions();
        let mut calls = run.calls();
        for entry in run.entries() {
            match &entry.record {
                Record::Prompted(content) => self.say("user", &Content::join_text(content)),
                Record::Noted(note) => self.say("haft", note),
                Record::Compacted(compaction) => {
                    let summary = compaction.summary.as_ref();
                    self.say(
                        "compacted",
                        &describe_compaction(
                            compaction.cuts.len(),
                            summary.is_some(),
                            summary.is_some_and(|it| it.is_missing),
                        ),
                    );
                    if let Some(summary) = summary.filter(|_| self.full) {
                        self.say("summary", &summary.text);
                    }
                }
                Record::Discarded { reason, .. } => self.say("discarded", reason),
                Record::Proposed { verdict: Ok(output), .. } => {
                    self.say("output", &output.to_string())
                }
                Record::Proposed { verdict: Err(fault), .. } => {
                    self.say("sent back", &fault.to_string())
                }
                Record::Replied { reply, .. }
                | Record::Imported(haft::Message::Model { reply, .. }) => {
                    self.say("model", &reply.text);
                    for (id, call, result) in calls.by_ref().take(reply.calls.len()) {
                        self.add_call(id, call, decisions.get(&id), result);
                    }
                }
                Record::Imported(haft::Message::User(content)) => {
                    self.say("user", &Content::join_text(content));
                }
                _ => {}
            }
        }
        self.text.extend(run.pending().map(|pending| describe_pending(pending, run.caller())));
        let stop = run.stop().map_or(UNFINISHED.into(), ToString::to_string);
        self.text += &format!("{DIM}run {}: {}{DIM:#}\n", run.id(), visible(&stop));
    }

    fn say(&mut self, who: &str, text: &str) {
        if !text.trim().is_empty() {
            self.text += &format!("{BOLD}{who}:{BOLD:#} {}\n", indented(text));
        }
    }

    fn add_call(
        &mut self,
        id: CallId,
        call: &ToolCall,
        decision: Option<&PastDecision>,
        result: Option<&ToolResult>,
    ) {
        let arguments = self.fit(&call.arguments.to_string());
        self.text +=
            &format!("{DIM}→ {id}{DIM:#} {} {arguments}\n", one_line_preview(&call.name, 100));
        if let Some(decision) = decision {
            let decision = one_line_preview(&describe_decision(decision, result), usize::MAX);
            self.text += &format!("  {WARNING}·{WARNING:#} {decision}\n");
        }
        if let Some(result) = result {
            let (style, mark) = if result.is_error() { (ERROR, '✗') } else { (SUCCESS, '✓') };
            let text = self.fit(&result.text());
            self.text += &format!("  {style}{mark}{style:#} {text}\n");
        }
    }

    fn fit(&mut self, text: &str) -> String {
        if self.full {
            return indented(text);
        }
        self.is_cut |= text.trim().chars().nth(SHORT).is_some();
        one_line_preview(text, SHORT)
    }
}

fn describe_decision(decision: &PastDecision, result: Option<&ToolResult>) -> String {
    let (decision, by, at, reason) = match *decision {
        PastDecision::Person { decision, by, at, reason } => (decision, by, at, reason),
        PastDecision::Rule(rule) => return format!("{} by {rule}", report::ruling(result)),
    };
    let scope = match decision {
        Decision::Always => ", with later calls of this tool",
        Decision::AlwaysThere => ", with later calls to the same place",
        _ => "",
    };
    let by = by.map_or(Cow::from(""), |by| format!(" by {by}").into());
    let reason = reason.map(|reason| format!(": {reason}")).unwrap_or_default();
    format!("{}{by} at {}{scope}{reason}", report::answer(decision), report::time(at))
}

fn indented(text: &str) -> String {
    visible(text.trim()).replace('\n', "\n    ")
}
