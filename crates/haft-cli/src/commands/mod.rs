//! One module for each group of commands.

mod call;
mod check;
mod conversation;
mod eval;
mod export;
mod init;
mod inspect;
mod lint;
mod outcome;
mod run;
mod serve;
mod show;
mod stored;
#[cfg_attr(not(feature = "temporal"), path = "temporal/absent.rs")]
mod temporal;
mod tools;

use clap::CommandFactory;

use crate::{
    arguments::{Cli, Command},
    failure::{Exit, Result},
    journal::with_store,
    terminal,
};

pub async fn execute(command: Command) -> Result {
    match command {
        Command::Init { folder } => init::init(&folder),
        Command::Tools { search, limit, file, identity, format } => {
            tools::tools(search.map(|query| (query, limit)), file, identity, format).await
        }
        Command::Serve(serve) => with_store(async |store| serve::serve(store, serve).await).await,
        Command::Lint(lint) => lint::lint(lint).await,
        Command::Check(check) => check::check(check).await,
        Command::Eval(eval) => eval::eval(eval).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "haft", &mut script);
            terminal::print(&String::from_utf8_lossy(&script))?;
            Ok(Exit::Done)
        }
        Command::Call(call) => call::call(call).await,
        Command::Run { prompt, start, temporal, format } => {
            run::run(prompt, start, temporal, format).await
        }
        Command::Inspect(inspect) => {
            with_store(async |store| inspect::inspect(store, inspect).await).await
        }
        Command::Worker(worker) => {
            with_store(async |store| temporal::worker(store, worker).await).await
        }
        Command::Cancel { run } => with_store(async |store| run::cancel(store, &run).await).await,
        Command::Chat { resume, start, format } => run::chat(resume, start, format).await,
        Command::Resume(resume) => with_store(async |store| run::resume(store, resume).await).await,
        Command::Runs { limit, filter, format } => {
            with_store(async |store| stored::list(store, limit, filter, format).await).await
        }
        Command::Show { run, full, format } => {
            with_store(async |store| show::show(store, &run, full, format).await).await
        }
        Command::Export { run, case: true, .. } => {
            with_store(async |store| export::export_case(store, &run).await).await
        }
        Command::Export { run, dialect, request, case: false } => {
            with_store(async |store| export::export(store, &run, dialect, request).await).await
        }
        Command::Delete { runs, older_than } => {
            with_store(async |store| stored::delete(store, &runs, older_than).await).await
        }
    }
}
