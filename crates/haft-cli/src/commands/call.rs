//! `haft call`.

use haft::{CancellationToken, Event, Outcome, Run, ToolCall, json};

use crate::{
    arguments::Call,
    failure::{Exit, Failure, Result},
    files,
    manifest::Manifest,
    report,
    signals::Signals,
    terminal::{self, Progress},
};

pub async fn call(Call { tool, arguments, file, identity, allow, format }: Call) -> Result {
    let (manifest, caller) = (Manifest::load(file.file.as_deref()).await?, identity.into_caller());
    manifest.check_names(&caller, &allow.globs)?;
    let toolbox = manifest.toolbox(&allow.globs)?;
    let call =
        ToolCall::parse(&tool, &files::argument_or_stdin(arguments).map_err(Failure::usage)?);
    let mut entry = json!({"name": call.name, "arguments": call.arguments});

    let (mut signals, mut run) = (Signals::listen()?, Run::new(caller));
    let progress = Progress::new(false);
    let show = |event| {
        if let Event::Progress { .. } = event {
            progress.show(event);
        }
    };
    toolbox.submit_without_model([call], &mut run);
    let cancellation = CancellationToken::new();
    let driver =
        toolbox.drive(&mut run).refuse_unapproved().on_event(show).cancel_on(cancellation.clone());
    let (stop, signal) = signals.cancelling(&cancellation, driver.into_future()).await;
    let result =
        run.calls().find_map(|(.., result)| result).ok_or_else(|| Failure::failed(stop))?;
    if format.json {
        report::add_result(&mut entry, result);
        terminal::print_json(entry)?;
    } else {
        terminal::print_data(&result.text())?;
    }
    Ok(match result.outcome {
        Outcome::Succeeded => Exit::Done,
        _ if signal.is_some() => Exit::Interrupted,
        Outcome::Unapproved => {
            terminal::note(format_args!("run this at a terminal, or pass --allow {tool}"));
            Exit::Waiting
        }
        _ => Exit::Failed,
    })
}
