//! What the checker looks for, and where it notes what it finds.

use haft::provider::Api;

use super::{Conversation, Transcript, repair::Edit};
use crate::{Class, Finding, Severity};

pub struct Rule {
    name: &'static str,
    class: Class,
    why: &'static str,
    fix: &'static str,
}

macro_rules! rules {
    ($($constant:ident: $name:literal, $class:ident, $why:literal, $fix:literal;)*) => {$(
        pub const $constant: Rule = Rule { name: $name, class: Class::$class, why: $why, fix: $fix };
    )*};
}

rules! {
    CALL_WITHOUT_RESULT: "call-without-result", Protocol,
        "Every call needs a result, even one that failed or was cancelled.",
        "Add an error result that says the outcome is unknown.";
    RESULT_WITHOUT_CALL: "result-without-call", Protocol,
        "A result must answer a call of the reply before it. Trimming a history often cuts the two apart.",
        "Restore the call or its id, or remove the result.";
    SPLIT_RESULTS: "split-results", Protocol,
        "All the results of a reply belong together, right after it.",
        "Move the result next to the others.";
    RESULT_AFTER_TEXT: "result-after-text", Protocol,
        "Results come first, and any text follows them.",
        "Move the result ahead of the text.";
    WRONG_ROLE: "wrong-role", Protocol,
        "Each dialect has its own roles, and fixes which of them holds calls and results.",
        "Change the role.";
    WRONG_SHAPE: "wrong-shape", Protocol,
        "Each dialect has its own form for messages, calls and results.",
        "Write the same content in that form.";
    DUPLICATE_ID: "duplicate-id", Protocol,
        "A result finds its call by the id.",
        "Give the call and its result an id of their own.";
    BAD_ID: "bad-id", Protocol,
        "A result finds its call by the id. Anthropic takes only letters, digits, `_` and `-`, and OpenAI only short ids.",
        "Give the call and its result a plain id.";
    EMPTY_BLOCK: "empty-block", Protocol,
        "Some providers refuse blank text and empty messages, in every later request too.",
        "Remove it or, for a result, say that there was no output.";
    MISSING_SIGNATURE: "missing-signature", Protocol,
        "A model's thinking must go back exactly as it came, with its signature.",
        "Keep the provider's blocks untouched. Failing that, drop the thinking, or use Gemini's placeholder.";
    STRANDED_THINKING: "stranded-thinking", Protocol,
        "A reasoning item must be followed by the item that followed it in the reply.",
        "Restore that item, or remove the reasoning.";
    CUT_OFF_ARGUMENTS: "cut-off-arguments", Syntactic,
        "Servers refuse such arguments in a history. If they are not whole, the reply most likely hit the token limit.",
        "Write whole arguments in the dialect's form. Replay cut ones as `{}` with an error result, and raise the limit.";
    INVALID_ARGUMENTS: "invalid-arguments", Syntactic,
        "A tool that gets such arguments fails, or does the wrong thing.",
        "Validate before the tool runs, and send the problems back as an error result.";
    UNKNOWN_TOOL: "unknown-tool", Syntactic,
        "The model made up a name, or the tool was taken away.",
        "Send back an error result with the nearest names.";
    REPEATED_CALL: "repeated-call", Semantic,
        "A model that repeats a call did not get what the description led it to expect.",
        "Say in the description what comes back, and what to do when that is not enough.";
}

/// One look at a conversation: its faults, and the edits that mend them.
pub struct Review<'a> {
    pub conversation: &'a Conversation,
    pub transcript: &'a Transcript<'a>,
    pub dialect: Api,
    pub findings: Vec<Finding>,
    pub edits: Vec<Edit>,
}

impl<'a> Review<'a> {
    pub fn new(conversation: &'a Conversation, transcript: &'a Transcript) -> Self {
        Self {
            conversation,
            transcript,
            dialect: conversation.dialect,
            findings: Vec::new(),
            edits: Vec::new(),
        }
    }

    /// OpenAI refuses some things that compatible servers take.
    pub fn is_for_openai(&self) -> bool {
        ["gpt-", "o1", "o3", "o4"].iter().any(|start| self.conversation.model().starts_with(start))
    }

    /// `pointer` leads from the list of messages.
    pub fn report(&mut self, rule: Rule, refused: bool, pointer: &str, message: impl Into<String>) {
        let Rule { name, class, why, fix } = rule;
        let severity = if refused { Severity::Error } else { Severity::Warning };
        let pointer = format!("{}{pointer}", self.conversation.pointer);
        let class = Some(class);
        self.findings.push(Finding {
            rule: name,
            severity,
            message: message.into(),
            why,
            fix,
            pointer,
            tool: None,
            class,
        });
    }
}
