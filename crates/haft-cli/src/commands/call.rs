//! `haft call`.

use haft::{
    CancellationToken, Effect, Event, Outcome, Run, Stop, StopReason, ToolCall, Toolbox, json,
};
use haft_journal::Writer;

use crate::{
    arguments::Call,
    failure::{Exit, Failure, Result},
    files,
    journal::with_store,
    project, report,
    signals::{Received, Signals},
    terminal::{self, Progress},
};

/// The setup of a run that is one such call.
const SETUP: &str = "call";

pub async fn call(Call { tool, arguments, file, identity, allow, format }: Call) -> Result {
    let project = project::asking_at_terminal(project::load(file.file.as_deref()).await?);
    let caller = identity.into_caller();
    project.check_names(&caller, &allow.globs)?;
    let toolbox = project.toolbox(&allow.globs)?;
    let call = ToolCall::parse(&tool, &files::argument_or_stdin(arguments)?);
    let mut entry = json!({"name": call.name, "arguments": call.arguments});

    let mut run = Run::new(caller);
    toolbox.submit_without_model([call], &mut run);
    let mut tools = run.calls().filter_map(|(_, call, _)| toolbox.definition(&call.name));
    let writes = tools.any(|tool| tool.effect != Effect::Read);
    drop(tools);
    let (stop, signal) = if writes {
        with_store(async |store| {
            let mut journal = store.create(&run, &SETUP.into(), toolbox.secrets().clone()).await?;
            let ending = drive(&toolbox, &mut run, Some(&mut journal)).await;
            journal.close().await;
            ending
        })
        .await?
    } else {
        drive(&toolbox, &mut run, None).await?
    };

    let result =
        run.calls().find_map(|(.., result)| result).ok_or_else(|| Failure::failed(&stop))?;
    if format.json {
        report::add_result(&mut entry, result);
        terminal::print_json(entry)?;
    } else {
        terminal::print_data(&result.text())?;
    }
    Ok(match result.outcome {
        _ if stop.reason == StopReason::JournalError => return Err(Failure::failed(stop)),
        Outcome::Succeeded => Exit::Done,
        _ if signal.is_some() => Exit::Interrupted,
        Outcome::Unapproved => {
            terminal::note(format_args!("run this at a terminal, or pass --allow {tool}"));
            Exit::Waiting
        }
        _ => Exit::Failed,
    })
}

async fn drive(
    toolbox: &Toolbox,
    run: &mut Run,
    journal: Option<&mut Writer>,
) -> Result<(Stop, Option<Received>)> {
    let mut signals = Signals::listen()?;
    let progress = Progress::new(false);
    let show = |event| {
        if let Event::Progress { .. } = event {
            progress.show(event);
        }
    };
    let cancellation = CancellationToken::new();
    let mut driver =
        toolbox.drive(run).refuse_unapproved().on_event(show).cancel_on(cancellation.clone());
    if let Some(journal) = journal {
        driver = driver.journal(journal);
    }
    Ok(signals.cancelling(&cancellation, driver.into_future()).await)
}
