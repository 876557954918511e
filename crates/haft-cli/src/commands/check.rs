//! `haft check`.

use std::path::Path;

use haft::{Run, provider::Api};
use haft_diagnose::{
    Error, Finding, Severity,
    check::{Conversation, dialect_of, request_of},
    locate,
};

use super::export::next_body;
use crate::{
    arguments::Check,
    failure::{Exit, Failure, Result},
    files,
    journal::with_store,
    terminal::{self, Findings},
};

pub async fn check(Check { input, fix, dialect, model, format }: Check) -> Result {
    let name = input.display().to_string();
    let (mut text, run) = read(&input, dialect).await?;
    let conversation = match Conversation::parse(&text, dialect) {
        // A run that an application serialised.
        Err(Error::NoConversation) if let Ok(run) = serde_json::from_str::<Run>(&text) => {
            let api = dialect.or_else(|| dialect_of(&run)).unwrap_or(Api::OpenAiChat);
            text = request_of(&run, api, "model", &[]).map_err(Failure::failed)?;
            Conversation::parse(&text, dialect)
        }
        conversation => conversation,
    };
    let conversation = conversation.map_err(|error| Failure::usage(format!("{name}: {error}")))?;
    let mut conversation =
        model.iter().fold(conversation, |conversation, model| conversation.with_model(model));
    let findings = match run {
        Some(run) => place_in_run(&conversation, &run),
        None => place(conversation.check(), &name, &text),
    };
    if let Some(framework) =
        conversation.framework().filter(|_| fix && findings.count(Severity::Error) > 0)
    {
        terminal::progress(format_args!("{}", findings.text()));
        return Err(Failure::usage(format!(
            "{name}: these are messages of {framework}, which can be checked but not repaired; \
             mend them as the findings say, or give the request that is sent to the provider"
        )));
    }
    if !fix {
        // Freeing a large conversation takes as long as checking it, and the process ends here.
        std::mem::forget(conversation);
        let has_errors = findings.print(format.json)? == Some(haft_diagnose::Severity::Error);
        return Ok(if has_errors { Exit::Failed } else { Exit::Done });
    }
    terminal::print_data(conversation.repair(&text).trim_end())?;
    let left =
        conversation.check().iter().filter(|finding| finding.severity == Severity::Error).count();
    let repaired = findings.count(Severity::Error).saturating_sub(left);
    terminal::progress(format_args!("{}{repaired} repaired, {left} left\n", findings.text()));
    Ok(if left == 0 { Exit::Done } else { Exit::Failed })
}

/// The conversation as JSON, and the stored run that it is of.
async fn read(input: &Path, dialect: Option<Api>) -> Result<(String, Option<Run>)> {
    let id =
        input.to_str().filter(|id| !input.exists() && id.chars().all(|c| c.is_ascii_hexdigit()));
    let Some(id) = id else {
        return Ok((files::read_file_or_stdin(input)?, None));
    };
    with_store(async |store| {
        let run = store.load(&store.find(id).await?).await?;
        Ok((next_body(store, &run, dialect).await?, Some(run)))
    })
    .await
}

/// The user has not seen the run's JSON, so the findings point into a list of its calls.
fn place_in_run(conversation: &Conversation, run: &Run) -> Findings {
    let mut text = String::new();
    let mut lines = Vec::new();
    for (id, call, _) in run.calls() {
        let start = text.len();
        text += &format!("call {id}: {} {}", call.name, call.arguments);
        lines.push(start..text.len());
        text.push('\n');
    }
    let line_of = |finding: &Finding| lines.get(conversation.call_of(finding)?).cloned();
    let place = |finding| {
        let line = line_of(&finding).unwrap_or_default();
        (finding, line)
    };
    let mut findings = Findings::default();
    findings.add(&format!("run {}", run.id()), &text, conversation.check().into_iter().map(place));
    findings
}

fn place(found: Vec<Finding>, name: &str, text: &str) -> Findings {
    let spans = locate(text, found.iter().map(|finding| finding.pointer.as_str()));
    let mut findings = Findings::default();
    findings.add(name, text, found.into_iter().zip(spans));
    findings
}
