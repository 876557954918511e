//! `haft serve`.

use std::net::Ipv4Addr;

use haft::{CancellationToken, Value};
use haft_journal::{Location, Recorder, Store};
use haft_mcp::Server;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::TcpListener;

use crate::{
    arguments::Serve,
    failure::{Exit, Failure, Result},
    project,
    signals::{Received, Signals},
    terminal,
};

/// Each write takes a connection, and PostgreSQL has a hundred by default.
const MAX_RUNNING_ON_POSTGRES: usize = 32;
/// Enough for the server's own bounds.
const WANTED_FILES: u64 = 1 << 14;
/// How many clients may wait to be accepted.
const BACKLOG: i32 = 4096;

pub async fn serve(
    store: &Store,
    Serve { http, no_auth, search, file, identity, allow }: Serve,
) -> Result {
    let mut project = project::load(file.file.as_deref()).await?;
    let caller = identity.into_caller();
    project.check_names(&caller, &allow.globs)?;
    if !search {
        project = project.without_search();
    }
    let http = match http {
        Some(address) => Some((project.access(&caller, no_auth)?, listen(&address).await?)),
        None => None,
    };
    let toolbox = project.toolbox(&allow.globs)?;
    let secrets = toolbox.secrets().clone();
    terminal::mask_output(secrets.clone());
    let doubts = store.doubts(&secrets).await?;
    let recorder = Recorder::new(store.clone(), Value::Null, secrets);
    let journals = recorder.clone();
    let shutdown = CancellationToken::new();
    raise_limit_on_open_files();
    let is_postgres = matches!(haft_manifest::journal_location()?, Location::Postgres(_));
    let mut server = Server::new(toolbox)
        .max_running_calls(if is_postgres { MAX_RUNNING_ON_POSTGRES } else { usize::MAX })
        .on_failure(|text| terminal::note(format_args!("{text}")))
        .doubts(doubts)
        .journal(move || journals.journal())
        .cancel_on(&shutdown);
    if let Some(instructions) = project.instructions()? {
        server = server.instructions(instructions);
    }

    let mut signals = Signals::listen()?;
    let serving = async {
        let Some((access, listener)) = http else { return Ok(server.stdio(caller).await?) };
        let address = listener.local_addr()?;
        access.check(address)?;
        terminal::print(&format!("http://{address}/mcp\n"))?;
        Ok::<_, Failure>(server.http(listener, access).await?)
    };
    let (outcome, signal) = signals.cancelling(&shutdown, serving).await;
    recorder.flush().await.map_err(Failure::failed)?;
    outcome
        .map(|()| if signal == Some(Received::Interrupt) { Exit::Interrupted } else { Exit::Done })
}

/// A port without a host is on loopback.
async fn listen(address: &str) -> Result<TcpListener> {
    let listener = match address.trim_start_matches(':').parse::<u16>() {
        Ok(port) => TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await,
        Err(_) => TcpListener::bind(address).await,
    };
    let listener = listener.and_then(|listener| {
        rustix::net::listen(&listener, BACKLOG)?;
        Ok(listener)
    });
    listener.map_err(|error| {
        Failure::usage(format!(
            "cannot listen at {address}: {error}; give a free port, or HOST:PORT"
        ))
    })
}

fn raise_limit_on_open_files() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.unwrap_or(u64::MAX).min(WANTED_FILES);
    if current.is_some_and(|current| current < wanted) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
}
