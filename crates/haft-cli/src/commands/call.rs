//! `haft call`.

use haft::{Outcome, Session, ToolCall, json};

use crate::{
    arguments::Call,
    failure::{Exit, Failure, Result},
    files,
    manifest::Manifest,
    report,
    signals::Signals,
    terminal,
};

pub async fn call(Call { tool, arguments, file, identity, allow, format }: Call) -> Result {
    let (manifest, caller) = (Manifest::load(file.file.as_deref()).await?, identity.into_caller());
    manifest.check_names(&caller, &allow.globs)?;
    let toolbox = manifest.toolbox(&allow.globs)?;
    let call =
        ToolCall::parse(&tool, &files::argument_or_stdin(arguments).map_err(Failure::usage)?);
    let mut entry = json!({"name": call.name, "arguments": call.arguments});

    let (mut signals, mut session) = (Signals::listen()?, Session::new(caller));
    let result = tokio::select! {
        mut results = toolbox.execute([call], &mut session) => results.remove(0),
        _ = signals.next() => return Ok(Exit::Interrupted),
    };
    if format.json {
        report::add_result(&mut entry, &result);
        terminal::print_json(&entry)?;
    } else {
        terminal::print_data(&result.text())?;
    }
    Ok(match result.outcome {
        Outcome::Succeeded => Exit::Done,
        Outcome::Unapproved => {
            terminal::note(format_args!("run this at a terminal, or pass --allow {tool}"));
            Exit::Waiting
        }
        _ => Exit::Failed,
    })
}
