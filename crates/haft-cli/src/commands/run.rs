//! `haft run`, `haft chat` and `haft resume`.

use std::io::{self, IsTerminal};

use haft::{Decision, Run};
use haft_journal::Store;

use super::conversation::Conversation;
use crate::{
    arguments::{Format, Resume, Start},
    failure::{Exit, Failure, Result},
    files,
    journal::with_store,
    setup::Setup,
    terminal::{self, BOLD},
};

pub async fn run(prompt: String, start: Start, format: Format) -> Result {
    let prompt = files::argument_or_stdin(prompt).map_err(Failure::usage)?;
    if prompt.trim().is_empty() {
        return Err(Failure::usage("the prompt is empty"));
    }
    let (setup, prepared, caller) = Setup::start(start).await?;
    let mut run = Run::new(caller);
    run.prompt(prompt);
    with_store(async |store| {
        let mut conversation = Conversation::create(store, &setup, prepared, run, format).await?;
        let exit = conversation.take_turn().await;
        conversation.close().await;
        exit
    })
    .await
}

pub async fn resume(
    store: &Store,
    Resume { run, approve, deny, reason, file, allow, format }: Resume,
) -> Result {
    let mut conversation = Conversation::resume(store, &run, file, allow.globs, format).await?;
    let denial = Decision::Deny(reason.unwrap_or_default());
    let approvals = approve.into_iter().map(|call| (call, Decision::Approve));
    let waiting: Vec<_> =
        conversation.run.pending().map(|pending| pending.call.to_string()).collect();
    // Nothing is stored until all of them fit.
    for (call, decision) in approvals.chain(deny.into_iter().map(|call| (call, denial.clone()))) {
        conversation.run.decide(call, decision).map_err(|error| match waiting.as_slice() {
            [] => Failure::usage(format!("{error}; no call of this run is")),
            _ => Failure::usage(format!(
                "{error}, or is named twice; the waiting calls are {}",
                waiting.join(", ")
            )),
        })?;
    }
    let exit = conversation.take_turn().await;
    conversation.close().await;
    exit
}

pub async fn chat(resume: Option<String>, start: Start, format: Format) -> Result {
    with_store(async |store| {
        let mut conversation = match resume {
            Some(id) => {
                Conversation::resume(store, &id, start.file.file, start.allow.globs, format).await?
            }
            None => {
                let (setup, prepared, caller) = Setup::start(start).await?;
                // No run is stored until there is something in it.
                let Some(prompt) = next_prompt().await? else { return Ok(Exit::Done) };
                let mut run = Run::new(caller);
                run.prompt(prompt);
                Conversation::create(store, &setup, prepared, run, format).await?
            }
        };
        let exit = converse(&mut conversation).await;
        conversation.close().await;
        exit
    })
    .await
}

async fn converse(conversation: &mut Conversation) -> Result {
    loop {
        let exit = conversation.take_turn().await?;
        // A person can go on after a failure. A script's next line assumes that this one worked.
        let can_go_on = exit == Exit::Done || io::stdin().is_terminal() && exit != Exit::Waiting;
        if !can_go_on || conversation.terminated {
            terminal::note(format_args!("the chat ends here, and any further input is not sent"));
            return Ok(exit);
        }
        let prompt = tokio::select! {
            prompt = next_prompt() => prompt?,
            _ = conversation.signals.next() => return Ok(Exit::Interrupted),
        };
        let Some(prompt) = prompt else { return Ok(exit) };
        conversation.run.prompt(prompt);
    }
}

/// The next line that is not blank, or `None` at the end of input.
async fn next_prompt() -> io::Result<Option<String>> {
    loop {
        if io::stdin().is_terminal() {
            terminal::progress(format_args!("{BOLD}>{BOLD:#} "));
        }
        let Some(line) = terminal::read_line().await? else { return Ok(None) };
        match line.trim_start_matches('\u{feff}').trim() {
            "" => {}
            prompt => return Ok(Some(prompt.to_owned())),
        }
    }
}
