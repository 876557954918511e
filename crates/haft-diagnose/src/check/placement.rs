//! Each call has one result, and it stands in its place.

use foldhash::HashSet;
use haft::{provider::Api, text::quoted};

use super::{
    Kind, Part,
    dialect::{blocks_key, unknown_result},
    pairing::Reply,
    repair::{Edit, Origin},
    rules::*,
};
use crate::{spelled, text};

pub fn review(review: &mut Review) {
    strays(review);
    other_calls(review);
    for reply in &review.transcript.pairing.replies {
        placement(review, reply);
    }
}

/// Responses has further kinds of call that the application answers.
fn other_calls(review: &mut Review) {
    let mut answered = HashSet::default();
    let parts = review.transcript.parts.iter().rev().filter(|_| review.dialect == Api::OpenAi);
    let open = parts.filter(|part| answered.insert(text(&part.json["call_id"])));
    for call in open.collect::<Vec<_>>() {
        let kind = match text(&call.json["type"]) {
            "custom_tool_call" => "custom_tool_call_output",
            "tool_search_call" if call.json["execution"] == "client" => "function_call_output",
            _ => continue,
        };
        review.report(CALL_WITHOUT_RESULT, true, &call.pointer(), "this call has no result");
        let mut result = unknown_result(Api::OpenAi, text(&call.json["call_id"]), "");
        result["type"] = kind.into();
        let sources = vec![Origin::New(result)];
        review.edits.push(Edit::Gather { after: call.message, joins_next: false, sources });
    }
}

fn strays(review: &mut Review) {
    let transcript = review.transcript;
    // Then the server holds the start of the history.
    let is_continued = spelled(
        &review.conversation.settings,
        &["previous_response_id", "conversation", "cachedContent"],
    )
    .is_some();
    let first_call = transcript.pairing.replies.first().map_or(usize::MAX, |reply| reply.calls[0]);
    // A tool that is still `running` has further results, and a provider's own kind of call may
    // be answered like a function.
    let expected = transcript.parts.iter().filter_map(|part| match part.kind {
        Kind::Result { id, .. } if part.json["status"] == "running" => Some(id),
        Kind::Other => part.json["call_id"].as_str(),
        _ => None,
    });
    let expected: HashSet<_> = expected.collect();
    for (at, part) in
        transcript.parts.iter().enumerate().filter(|(at, _)| transcript.partner(*at).is_none())
    {
        if let Kind::Result { id, name, .. } = part.kind
            && !(is_continued && at < first_call)
            && !expected.contains(id)
        {
            let text = format!(
                "no call is waiting for the result {}",
                quoted([if id.is_empty() { name } else { id }])
            );
            review.report(RESULT_WITHOUT_CALL, true, &part.pointer(), text);
            review.edits.push(Edit::Remove(part.place()));
        }
    }
}

fn placement(review: &mut Review, reply: &Reply) {
    let dialect = review.dialect;
    let transcript = review.transcript;
    let next = reply.last_message + 1;
    // The results' place: the start of the next message, or the next messages.
    let in_blocks = blocks_key(dialect).is_some();
    let start = transcript.messages[reply.last_message].1.end;
    let in_place = |part: &&Part| {
        (part.is_result()
            || part.json["type"].as_str().is_some_and(|kind| kind.ends_with("_output")))
            && (!in_blocks || part.message == next)
    };
    let end = start + transcript.parts[start..].iter().take_while(in_place).count();

    let mut sources = Vec::new();
    let mut must_gather = false;
    for &at in &reply.calls {
        let call = &transcript.parts[at];
        let Kind::Call { id, name, .. } = call.kind else { continue };
        let Some(found) = transcript.partner(at) else {
            review.report(
                CALL_WITHOUT_RESULT,
                true,
                &call.pointer(),
                format!("this call of {} has no result", quoted([name])),
            );
            sources.push(Origin::New(unknown_result(dialect, id, name)));
            must_gather = true;
            continue;
        };
        let result = &transcript.parts[found];
        sources.push(Origin::At(result.place()));
        if (start..end).contains(&found) {
            continue;
        }
        let is_in_next = in_blocks && result.message == next;
        let follows_text = found > end
            && matches!(transcript.parts[end].kind, Kind::Text(_))
            && (is_in_next || !in_blocks || end == start);
        let refused = match dialect {
            Api::OpenAi => found < at,
            Api::Gemini => !is_in_next,
            _ => true,
        };
        let (rule, problem) = if follows_text || is_in_next {
            (RESULT_AFTER_TEXT, "comes after other content")
        } else {
            (SPLIT_RESULTS, "is not right after its call")
        };
        review.report(
            rule,
            refused,
            &result.pointer(),
            format!("the result of {} {problem}", quoted([name])),
        );
        must_gather |= refused;
    }
    if must_gather {
        let joins_next = in_blocks
            && sources
                .iter()
                .any(|source| matches!(source, Origin::At((message, _)) if *message == next));
        review.edits.push(Edit::Gather { after: reply.last_message, joins_next, sources });
    }
}
