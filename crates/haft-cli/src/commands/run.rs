//! `haft run`, `haft chat` and `haft resume`.

use std::{
    io::{self, IsTerminal},
    path::PathBuf,
};

use haft::{Decision, Prompt, Run};
use haft_journal::Store;

use super::{conversation::Conversation, temporal};
use crate::{
    arguments::{Format, Resume, Start, Temporal},
    failure::{Exit, Failure, Result},
    files,
    journal::with_store,
    manifest::Manifest,
    setup::Setup,
    terminal::{self, BOLD},
};

pub async fn run(prompt: String, start: Start, pool: Temporal, format: Format) -> Result {
    let prompt = files::argument_or_stdin(prompt).map_err(Failure::usage)?;
    if prompt.trim().is_empty() {
        return Err(Failure::usage("the prompt is empty"));
    }
    let prompt = marked(prompt, start.untrusted);
    let (setup, manifest, caller) = Setup::start(start).await?;
    let mut run = Run::new(caller);
    run.prompt(prompt);
    if pool.address.is_some() {
        return with_store(async |store| {
            temporal::submit(store, pool, run, setup, manifest, format).await
        })
        .await;
    }
    let prepared = setup.prepare(manifest)?;
    with_store(async |store| {
        let mut conversation = Conversation::create(store, &setup, prepared, run, format).await?;
        let exit = conversation.take_turn().await;
        conversation.close().await;
        exit
    })
    .await
}

fn marked(text: String, untrusted: bool) -> Prompt {
    if untrusted { Prompt::untrusted(text) } else { text.into() }
}

/// A stored run's id, setup and manifest, with what the command line changes.
async fn find(
    store: &Store,
    id: &str,
    file: Option<PathBuf>,
    allow: Vec<String>,
) -> Result<(String, Setup, Manifest)> {
    let id = store.find(id).await?;
    let mut setup = Setup::load(store, &id).await?;
    if setup.is_on_temporal() && !allow.is_empty() {
        return Err(Failure::usage(
            "workers drive this run, and --allow cannot be added now; use --approve",
        ));
    }
    setup.manifest = file.or(setup.manifest);
    let manifest = setup.manifest().await?;
    manifest.check_names(&Default::default(), &allow)?;
    setup.allow.extend(allow);
    Ok((id, setup, manifest))
}

pub async fn resume(
    store: &Store,
    Resume { run, approve, deny, reason, detach, file, allow, format }: Resume,
) -> Result {
    let (id, setup, manifest) = find(store, &run, file, allow.globs).await?;
    let denial = Decision::Deny(reason.unwrap_or_default());
    let approvals = approve.into_iter().map(|call| (call, Decision::Approve));
    let decisions = approvals.chain(deny.into_iter().map(|call| (call, denial.clone())));
    if setup.is_on_temporal() {
        return temporal::resume(store, &id, &setup, manifest, decisions.collect(), detach, format)
            .await;
    } else if detach {
        return Err(Failure::usage("only a run on Temporal can be detached from"));
    }
    let mut conversation = Conversation::resume(store, &id, &setup, manifest, format).await?;
    let waiting: Vec<_> =
        conversation.run.pending().map(|pending| pending.call.to_string()).collect();
    // Nothing is stored until all of them fit.
    for (call, decision) in decisions {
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
    let untrusted = start.untrusted;
    with_store(async |store| {
        let mut conversation = match resume {
            Some(id) => {
                let (id, setup, manifest) =
                    find(store, &id, start.file.file, start.allow.globs).await?;
                if setup.is_on_temporal() {
                    return Err(Failure::usage(
                        "workers drive this run, and a chat cannot take it over",
                    ));
                }
                Conversation::resume(store, &id, &setup, manifest, format).await?
            }
            None => {
                let (setup, manifest, caller) = Setup::start(start).await?;
                let prepared = setup.prepare(manifest)?;
                // No run is stored until there is something in it.
                let Some(prompt) = next_prompt().await? else { return Ok(Exit::Done) };
                let mut run = Run::new(caller);
                run.prompt(marked(prompt, untrusted));
                Conversation::create(store, &setup, prepared, run, format).await?
            }
        };
        let exit = converse(&mut conversation, untrusted).await;
        conversation.close().await;
        exit
    })
    .await
}

async fn converse(conversation: &mut Conversation, untrusted: bool) -> Result {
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
        conversation.run.prompt(marked(prompt, untrusted));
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
