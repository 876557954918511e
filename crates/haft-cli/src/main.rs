//! The `haft` command.

mod arguments;
mod commands;
mod failure;
mod files;
mod journal;
mod project;
mod report;
mod signals;
mod telemetry;
mod terminal;

use std::process::ExitCode;

use clap::Parser;

/// Most of the work is building and dropping JSON values, at which it is faster than the system's.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let command = arguments::Cli::parse().command;
    let telemetry = telemetry::start();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let outcome = runtime.map_err(failure::Failure::from).and_then(|runtime| {
        let outcome = runtime.block_on(commands::execute(command));
        // A blocking tool that outlived its deadline must not keep the process alive.
        runtime.shutdown_background();
        outcome
    });
    drop(telemetry);
    ExitCode::from(outcome.unwrap_or_else(failure::Failure::report) as u8)
}
