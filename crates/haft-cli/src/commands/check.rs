//! `haft check`.

use std::path::Path;

use haft::{Run, provider::Api};
use haft_diagnose::{
    Error, Finding, Severity,
    check::{Conversation, request_of},
    locate,
};

use super::export::request_body;
use crate::{
    arguments::Check,
    failure::{Exit, Failure, Result},
    files,
    journal::with_store,
    terminal::{self, Findings},
};

pub async fn check(Check { input, fix, dialect, model, format }: Check) -> Result {
    let name = input.display().to_string();
    let mut text = read(&input, dialect).await?;
    let conversation = match Conversation::parse(&text, dialect) {
        // A run that an application serialised.
        Err(Error::NoConversation) if let Ok(run) = serde_json::from_str::<Run>(&text) => {
            text = request_of(&run, &[], dialect.unwrap_or(Api::OpenAiChat))
                .map_err(Failure::failed)?;
            Conversation::parse(&text, dialect)
        }
        conversation => conversation,
    };
    let conversation = conversation.map_err(|error| Failure::usage(format!("{name}: {error}")))?;
    let mut conversation =
        model.iter().fold(conversation, |conversation, model| conversation.with_model(model));
    let findings = place(conversation.check(), &name, &text);
    if !fix {
        // Freeing a large conversation takes as long as checking it, and the process ends here.
        std::mem::forget(conversation);
        return Ok(findings.print(format.json, false)?);
    }
    terminal::print_data(conversation.repair(&text).trim_end())?;
    let left =
        conversation.check().iter().filter(|finding| finding.severity == Severity::Error).count();
    let repaired = findings.count(Severity::Error).saturating_sub(left);
    terminal::progress(format_args!("{}{repaired} repaired, {left} left\n", findings.text()));
    Ok(if left == 0 { Exit::Done } else { Exit::Failed })
}

async fn read(input: &Path, dialect: Option<Api>) -> Result<String> {
    let id =
        input.to_str().filter(|id| !input.exists() && id.chars().all(|c| c.is_ascii_hexdigit()));
    match id {
        Some(id) => with_store(async |store| request_body(store, id, dialect).await).await,
        None => files::read_file_or_stdin(input).map_err(Failure::usage),
    }
}

fn place(found: Vec<Finding>, name: &str, text: &str) -> Findings {
    let (spans, mut findings) =
        (locate(text, found.iter().map(|finding| finding.pointer.as_str())), Findings::default());
    findings.add(name, text, found.into_iter().zip(spans));
    findings
}
