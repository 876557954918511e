//! Cuts a conversation into steps.

use std::collections::HashMap;

use haft::{ToolCall, Value, provider::Api};
use haft_diagnose::check::{self, Conversation, Speaker};

use super::{Call, Kind, Step, Turn};

pub fn read(conversation: &Conversation) -> (Vec<Step>, Vec<Turn>, Vec<Call>) {
    let transcript = conversation.transcript();
    let mut steps = Vec::<Step>::new();
    let mut turns = Vec::<Turn>::new();
    let mut calls = Vec::new();
    let mut call_at = HashMap::new();
    let mut rounds = 0;
    let mut start = 0;
    let has_results = |parts: &std::ops::Range<usize>| {
        transcript.parts[parts.clone()]
            .iter()
            .any(|part| matches!(part.kind, check::Kind::Result { .. }))
    };
    // A reply, and its results, are several messages in some dialects.
    let belong_together = |(a, first): &(Speaker, _), (b, second): &(Speaker, _)| {
        conversation.dialect() == Api::OpenAi && [*a, *b] == [Speaker::Model; 2]
            || has_results(first) && has_results(second)
    };
    for group in transcript.messages.chunk_by(belong_together) {
        let (speaker, first) = &group[0];
        let added = start..start + group.len();
        let mut step = Step::new(
            Kind::Prompt,
            if *speaker == Speaker::System { "Instructions" } else { "Prompt" },
            turns.len(),
            added.clone(),
        );
        let first_call = calls.len();
        for at in group.iter().flat_map(|(_, parts)| parts.clone()) {
            match transcript.parts[at].kind {
                check::Kind::Text(text) => step.text += text,
                check::Kind::Call { name, arguments, .. } => {
                    rounds += usize::from(calls.len() == first_call);
                    call_at.insert(at, calls.len());
                    let made = arguments.as_str().map_or_else(
                        || ToolCall::new(name, arguments.clone()),
                        |json| ToolCall::parse(name, json),
                    );
                    let (result, is_error) =
                        match transcript.partner(at).map(|result| transcript.parts[result].kind) {
                            Some(check::Kind::Result { content, is_error, .. }) => {
                                (Some(as_text(content)), is_error)
                            }
                            _ => (None, false),
                        };
                    let label = format!("{rounds}.{}", calls.len() - first_call + 1);
                    calls.push(Call { label, made, result, is_error, execution: None, wait: None });
                }
                check::Kind::Result { .. } => {
                    step.calls.extend(transcript.partner(at).and_then(|call| call_at.get(&call)))
                }
                _ => {}
            }
        }
        let own = first_call..calls.len();
        let turn = turns.len();
        if *speaker == Speaker::Model || !own.is_empty() {
            steps.push(Step::new(Kind::Request, "Request", turn, start..start));
            let (kind, title) = if own.is_empty() {
                (Kind::Answer, "Answer")
            } else {
                (Kind::Reply, "Reply with calls")
            };
            steps.push(Step { kind, title, calls: own.clone().collect(), ..step });
            let executed: Vec<_> =
                own.clone().filter(|call| calls[*call].result.is_some()).collect();
            if !executed.is_empty() {
                steps.push(Step {
                    calls: executed,
                    ..Step::new(Kind::Execution, "Execution", turn, added.end..added.end)
                });
            }
            turns.push(Turn { calls: own, ..Turn::default() });
        } else if has_results(first) {
            steps.push(Step {
                kind: Kind::Results,
                title: "Results",
                turn: turn.saturating_sub(1),
                ..step
            });
        } else {
            steps.push(step);
        }
        start = added.end;
    }
    if transcript.messages.last().is_none_or(|(speaker, _)| *speaker != Speaker::Model) {
        steps.push(Step::new(Kind::Request, "Request", turns.len(), start..start));
    }
    (steps, turns, calls)
}

fn as_text(content: &Value) -> String {
    match content {
        Value::String(text) => text.clone(),
        Value::Array(blocks) => {
            let texts = blocks.iter().map(|block| {
                block["text"].as_str().map_or_else(|| format!("[{}]", block["type"]), Into::into)
            });
            texts.collect::<Vec<_>>().join("\n")
        }
        other => other.to_string(),
    }
}
