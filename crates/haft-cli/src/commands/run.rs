//! `haft run`, `haft chat` and `haft resume`.

use std::{
    io::{self, IsTerminal},
    path::PathBuf,
};

use haft::{Caller, Decision, Prompt, Run};
use haft_journal::{Decisions, Store};
use haft_manifest::{Project, Setup, StoredRun, files::read_schema};

use super::{conversation::Conversation, temporal};
use crate::{
    arguments::{Format, Resume, Start, Temporal},
    failure::{Exit, Failure, Result},
    files,
    journal::with_store,
    project::{self, prepare_for_terminal},
    terminal::{self, BOLD},
};

pub async fn run(prompt: String, start: Start, pool: Temporal, format: Format) -> Result {
    let prompt = files::argument_or_stdin(prompt)?;
    if prompt.trim().is_empty() {
        return Err(Failure::usage("the prompt is empty"));
    }
    let prompt = marked(prompt, start.untrusted);
    let (setup, project, caller) = set_up(start).await?;
    let mut run = Run::new(caller);
    run.prompt(prompt);
    if pool.address.is_some() {
        return with_store(async |store| {
            temporal::submit(store, pool, run, setup, project, format).await
        })
        .await;
    }
    let prepared = prepare_for_terminal(&setup, project)?;
    with_store(async |store| {
        let stored = StoredRun::start(store, &setup, prepared, run).await?;
        Conversation::new(stored, &setup, format)?.take_last_turn().await
    })
    .await
}

fn marked(text: String, untrusted: bool) -> Prompt {
    if untrusted { Prompt::untrusted(text) } else { text.into() }
}

async fn set_up(
    Start { file, options, identity, allow, .. }: Start,
) -> Result<(Setup, Project, Caller)> {
    let project =
        project::load_or_bare(file.file.as_deref(), options.request.model.is_some()).await?;
    let caller = identity.into_caller();
    project.check_names(&caller, &allow.globs)?;
    let mut run_options = options.request.to_run_options();
    run_options.max_rounds = options.max_rounds;
    let mut setup = Setup::new(&project, run_options)?;
    setup.output_schema = options.output_schema.as_deref().map(read_schema).transpose()?;
    setup.allow = allow.globs;
    Ok((setup, project, caller))
}

/// A stored run's id, setup and project, with what the command line changes.
async fn find(
    store: &Store,
    id: &str,
    file: Option<PathBuf>,
    allow: Vec<String>,
) -> Result<(String, Setup, Project)> {
    let id = store.find(id).await?;
    let mut setup = Setup::load(store, &id).await?;
    if setup.is_on_temporal() && !allow.is_empty() {
        return Err(Failure::usage(
            "workers drive this run, and --allow cannot be added now; use --approve",
        ));
    }
    setup.manifest = file.or(setup.manifest);
    let project = project::connect(setup.manifest()?).await?;
    project.check_names(&Default::default(), &allow)?;
    setup.allow.extend(allow);
    Ok((id, setup, project))
}

pub async fn resume(
    store: &Store,
    Resume { run, approve, deny, by, reason, model, base_url, detach, file, allow, format }: Resume,
) -> Result {
    let (id, mut setup, project) = find(store, &run, file, allow.globs).await?;
    let mut changed_setup = None;
    if model.is_some() || base_url.is_some() {
        if setup.is_on_temporal() {
            return Err(Failure::usage("workers drive this run, and its model cannot be changed"));
        }
        // Only the model is kept, and not what else this command adds.
        let mut stored = Setup::load(store, &id).await?;
        stored.change_model(&project, model.clone(), base_url.clone())?;
        setup.change_model(&project, model, base_url)?;
        changed_setup = Some(haft::json!(stored));
    }
    let by = by.unwrap_or_else(haft_journal::local_user);
    let denial = Decision::Deny(reason.clone().unwrap_or_default()).by(&by);
    let mut approval = Decision::Approve.by(by);
    approval.reason = reason;
    let approvals = approve.into_iter().map(|call| (call, approval.clone()));
    let denials = deny.into_iter().map(|call| (call, denial.clone()));
    let decisions = Decisions::new(approvals.chain(denials));
    if setup.is_on_temporal() {
        return temporal::resume(store, &id, &setup, project, decisions, detach, format).await;
    } else if detach {
        return Err(Failure::usage("only a run on Temporal can be detached from"));
    }
    let prepared = prepare_for_terminal(&setup, project)?;
    let stored = StoredRun::resume(store, &id, prepared, decisions).await?;
    if let Some(changed) = &changed_setup {
        store.replace_setup(&id, changed).await?;
    }
    Conversation::new(stored, &setup, format)?.take_last_turn().await
}

pub async fn cancel(store: &Store, id: &str) -> Result {
    let id = store.find(id).await?;
    if Setup::load(store, &id).await.is_ok_and(|setup| setup.is_on_temporal()) {
        return temporal::cancel(store, &id).await;
    }
    match store.cancel(&id).await {
        Err(busy @ haft_journal::Error::Busy(_)) => {
            return Err(Failure::failed(format!("{busy}; interrupt that process")));
        }
        cancelled => cancelled?,
    }
    terminal::progress(format_args!("Cancelled run {id}.\n"));
    Ok(Exit::Done)
}

pub async fn chat(resume: Option<String>, start: Start, format: Format) -> Result {
    let untrusted = start.untrusted;
    with_store(async |store| {
        let mut conversation = match resume {
            Some(id) => {
                let (id, setup, project) =
                    find(store, &id, start.file.file, start.allow.globs).await?;
                if setup.is_on_temporal() {
                    return Err(Failure::usage(
                        "workers drive this run, and a chat cannot take it over",
                    ));
                }
                let prepared = prepare_for_terminal(&setup, project)?;
                let stored = StoredRun::resume(store, &id, prepared, Decisions::default()).await?;
                Conversation::new(stored, &setup, format)?
            }
            None => {
                let (setup, project, caller) = set_up(start).await?;
                let prepared = prepare_for_terminal(&setup, project)?;
                // No run is stored until there is something in it.
                let Some(prompt) = next_prompt().await? else { return Ok(Exit::Done) };
                let mut run = Run::new(caller);
                run.prompt(marked(prompt, untrusted));
                let stored = StoredRun::start(store, &setup, prepared, run).await?;
                Conversation::new(stored, &setup, format)?
            }
        };
        let exit = converse(&mut conversation, untrusted).await;
        conversation.stored.close().await;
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
        conversation.stored.run.prompt(marked(prompt, untrusted));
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
