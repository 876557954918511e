//! A conversation as a list of steps. A stored run is one too, with its records laid over it.

mod cache;
mod injection;
mod records;
mod steps;
pub mod timeline;

use std::ops::Range;

pub use cache::{Cache, LESSON};
use haft::{Definition, Run, ToolCall, Usage, run::Execution};
use haft_diagnose::{Finding, check::Conversation};

/// The setup of a run that is one call from the form.
pub const FROM_A_FORM: &str = "inspector";

pub struct Flow {
    pub title: String,
    /// Where it comes from, and how far its JSON can be trusted.
    pub provenance: String,
    pub conversation: Conversation,
    pub run: Option<Run>,
    pub tools: Vec<Definition>,
    pub steps: Vec<Step>,
    pub turns: Vec<Turn>,
    pub calls: Vec<Call>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Prompt,
    Request,
    Reply,
    Execution,
    Results,
    Answer,
    /// Something that the runtime did or waited for.
    Note,
}

pub struct Step {
    pub kind: Kind,
    pub title: &'static str,
    pub text: String,
    /// What it added to the history.
    pub added: Range<usize>,
    /// The reply that it leads to or follows.
    pub turn: usize,
    pub calls: Vec<usize>,
    /// The run's records of it.
    pub records: Vec<usize>,
    pub findings: Vec<Finding>,
}

/// One reply.
#[derive(Default)]
pub struct Turn {
    pub calls: Range<usize>,
    pub usage: Option<Usage>,
    /// From the request to the reply's end, in microseconds.
    pub time: Range<u64>,
    /// The record of the reply.
    pub record: usize,
}

pub struct Call {
    /// Such as `2.1`.
    pub label: String,
    pub made: ToolCall,
    pub result: Option<String>,
    pub is_error: bool,
    pub execution: Option<Execution>,
    /// When it waited for a person.
    pub wait: Option<Range<u64>>,
}

impl Flow {
    pub fn of_conversation(conversation: Conversation) -> Self {
        let tools = conversation.tools().iter().map(haft_diagnose::Listed::to_definition).collect();
        let (mut steps, turns, calls) = steps::read(&conversation);
        for finding in conversation.check() {
            let message = conversation.message_of(&finding).unwrap_or(0);
            let at = steps.partition_point(|step| step.added.end <= message);
            if let Some(step) = steps.get_mut(at) {
                step.findings.push(finding.clone());
            }
        }
        let first = steps.iter().find(|step| step.title == "Prompt");
        let title =
            first.map_or("A conversation".into(), |step| crate::show::one_line_preview(&step.text));
        let provenance = format!("Pasted, and read in the dialect `{}`.", conversation.dialect());
        Self { title, provenance, conversation, run: None, tools, steps, turns, calls }
    }
}

impl Step {
    fn new(kind: Kind, title: &'static str, turn: usize, added: Range<usize>) -> Self {
        Self {
            kind,
            title,
            text: String::new(),
            added,
            turn,
            calls: Vec::new(),
            records: Vec::new(),
            findings: Vec::new(),
        }
    }
}

impl Kind {
    pub fn name(self) -> &'static str {
        ["prompt", "request", "reply", "execution", "results", "answer", "note"][self as usize]
    }
}
