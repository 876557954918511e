//! The tool `read_result`, with which a model reads what was cut or cleared from its own run.

use std::{
    borrow::Cow,
    sync::{Arc, LazyLock},
};

use regex::RegexBuilder;
use serde::Deserialize;
use serde_json::json;

use super::Run;
use crate::{
    CallId, Content, Definition, Effect, NotRunCause, Outcome, ToolCall, ToolResult, model::Offer,
    schema::Schema, text::quoted,
};

/// The most characters of one result that a run stores.
pub(crate) const MAX_STORED_CHARACTERS: usize = 2_000_000;
const MAX_PAGE: usize = 16_000;
const MIN_PAGE: usize = 300;
/// Bytes of a line that are shown on each side of a match.
const AROUND: usize = 150;

const DESCRIPTION: &str = "Reads more of an earlier call's result that was cut or cleared. Give an \
    offset to read on from there, or a pattern to find the lines that match it. It runs no tool again.";

#[derive(Deserialize)]
struct Arguments {
    call: String,
    #[serde(default)]
    offset: usize,
    pattern: Option<String>,
}

static PARAMETERS: LazyLock<Option<Schema>> = LazyLock::new(|| {
    let properties = json!({
        "call": {"type": "string", "description": "The call, as the notice in its result gives it."},
        "offset": {"type": "integer", "minimum": 0, "description": "The character to begin at, from 0."},
        "pattern": {"type": "string", "description": "A regular expression, in any letter case."},
    });
    Schema::new(json!({"type": "object", "properties": properties, "required": ["call"]})).ok()
});

impl Run {
    /// Whether anything has been cut or cleared.
    pub(crate) fn has_archive(&self) -> bool {
        self.view.compacted.is_some() || !self.uncut.is_empty()
    }

    /// These tools, and the reader under this name.
    pub(crate) fn with_reader(tools: &Arc<Offer>, name: &str) -> Arc<Offer> {
        struct WithReader(Arc<Offer>);
        let extend = || {
            let parameters = PARAMETERS.as_ref().map(|it| it.json().clone()).unwrap_or_default();
            let reader = Definition::new(name.into(), DESCRIPTION.into(), Effect::Read, parameters);
            WithReader(
                Offer::new(tools.definitions().iter().cloned().chain([reader.into()])).into(),
            )
        };
        tools.prepared(name.len() as u64, extend).0.clone()
    }

    /// The text of a call's result, as it was before any cut.
    pub fn whole_text<'a>(&'a self, call: CallId, result: &'a ToolResult) -> Cow<'a, str> {
        self.uncut.get(&call).map_or_else(|| result.text(), |whole| Cow::from(&**whole))
    }

    /// The run has had each result once, so its trust already reflects all that this gives.
    pub(crate) fn read_result(&self, call: &ToolCall) -> ToolResult {
        let invalid = |text| ToolResult::not_run(NotRunCause::InvalidArguments, text);
        let Arguments { call, offset, pattern } = match read_arguments(call, self) {
            Ok(arguments) => arguments,
            Err(problems) => return invalid(format!("Invalid arguments:\n{problems}")),
        };
        let found = call.trim().parse().ok().and_then(|id| Some((id, self.result(id)?)));
        let Some((id, result)) = found else {
            let rounds = self.closed_rounds.len();
            return invalid(format!(
                "There is no result of call {}. Write its round and position, from \"1.1\" to round {rounds}.",
                quoted([&call])
            ));
        };
        let text = self.whole_text(id, result);
        let start = text.char_indices().nth(offset).map_or(text.len(), |(at, _)| at);
        let capacity = self.compactions().last().map(|it| it.compaction.capacity as usize);
        let page = capacity.map_or(MAX_PAGE, |it| (it / 10).clamp(MIN_PAGE, MAX_PAGE));
        let mut content: Vec<Content> = Vec::new();
        match pattern.filter(|pattern| !pattern.is_empty()) {
            Some(pattern) => content.push(search(&text[start..], offset, &pattern, page).into()),
            None => {
                content.push(read_page(&text, start, offset, page).into());
                let attachments =
                    result.content.iter().filter(|it| offset == 0 && it.is_attachment());
                content.extend(attachments.cloned());
            }
        }
        ToolResult::with_content(Outcome::Succeeded, content)
    }
}

fn read_arguments(call: &ToolCall, run: &Run) -> Result<Arguments, String> {
    if let Some(reason) = &call.malformed {
        return Err(reason.clone());
    }
    let mut arguments = call.arguments.clone();
    // 2.1 looks like a number, and then 2.10 cannot be told from it.
    if arguments["call"].is_f64() {
        let id = arguments["call"].to_string();
        if format!("{id}0").parse().is_ok_and(|other| run.call(other).is_some()) {
            return Err(format!("give `call` as a string: \"{id}\" or \"{id}0\""));
        }
        arguments["call"] = id.into();
    }
    if let Some(schema) = &*PARAMETERS {
        schema.accept(&mut arguments).map_err(|problems| problems.to_string())?;
    }
    serde_json::from_value(arguments).map_err(|error| error.to_string())
}

fn read_page(text: &str, start: usize, offset: usize, page: usize) -> String {
    let shown = &text[start..text.floor_char_boundary(start + page)];
    let total = text.chars().count();
    let end = offset.saturating_add(shown.chars().count());
    if end < total {
        format!("{shown}\n[Characters {offset} to {end} of {total}. Go on with offset {end}.]")
    } else {
        format!("{shown}\n[That is the end, at character {total}.]")
    }
}

fn search(text: &str, mut offset: usize, pattern: &str, page: usize) -> String {
    let compile =
        |pattern: &str| RegexBuilder::new(pattern).case_insensitive(true).multi_line(true).build();
    // A model often means its text literally.
    let Ok(regex) = compile(pattern).or_else(|_| compile(&regex::escape(pattern))) else {
        return "The pattern is too large.".into();
    };
    let mut lines = String::new();
    let mut counted = 0;
    let mut done = 0;
    while let Some(found) = regex.find_at(text, done).filter(|_| done < text.len()) {
        let earliest = text.ceil_char_boundary(found.start().saturating_sub(AROUND)).max(done);
        let latest = text.floor_char_boundary(found.start() + 2 * AROUND);
        let start =
            text[earliest..found.start()].rfind('\n').map_or(earliest, |at| earliest + at + 1);
        let end = text[found.start()..latest].find('\n').map_or(latest, |at| found.start() + at);
        offset += text[counted..start].chars().count();
        counted = start;
        if lines.len() > page {
            return lines
                + &format!("[There are more. Go on with the same pattern and offset {offset}.]");
        }
        lines += &format!("offset {offset}: {}\n", &text[start..end]);
        done = if text[end..].starts_with('\n') { end + 1 } else { end };
    }
    if lines.is_empty() { "Nothing matches.".into() } else { lines }
}
