//! A toolbox as an MCP server.

mod approval;
mod arguments;
mod capacity;
mod export;
mod handler;
mod http;
mod listener;
mod report;
mod sessions;
mod turn;
mod undelivered;

use std::{collections::HashMap, sync::Arc};

use haft::{Caller, CancellationToken, Toolbox, journal::Journal, run::Doubts};
pub use http::Access;
use rmcp::{
    ErrorData, RoleServer, ServiceExt,
    model::ProtocolVersion,
    service::{RequestContext, ServerInitializeError},
    transport::{async_rw::AsyncRwTransport, io::stdio_pipes},
};
use tokio::sync::Semaphore;
use tokio_util::task::TaskTracker;

use crate::{Error, MAX_MESSAGE_BYTES, lines::screened, log::Log};
use handler::Handler;

/// The client, for a served tool that takes a `State<Peer>` in order to use more of the protocol.
pub type Peer = rmcp::Peer<RoleServer>;

type Journals = dyn Fn() -> Box<dyn Journal> + Send + Sync;

/// Offers a toolbox to MCP clients. Each call is a run of its own, through the usual gate.
///
/// A server sees no conversation, so a write needs approval whenever its caller has an
/// untrusted tool. Approval is asked of the client's user where the client can do that, and the
/// call is otherwise refused. A write runs to its end even if its client leaves.
#[derive(Clone)]
#[must_use]
pub struct Server {
    toolbox: Toolbox,
    journals: Option<Arc<Journals>>,
    instructions: Option<String>,
    doubts: Arc<HashMap<Caller, Doubts>>,
    shutdown: CancellationToken,
    calls: TaskTracker,
    running: Arc<Semaphore>,
    log: Log,
}

impl Server {
    /// A server that stores nothing.
    pub fn new(toolbox: Toolbox) -> Self {
        Self {
            toolbox,
            journals: None,
            instructions: None,
            doubts: Arc::default(),
            shutdown: CancellationToken::new(),
            calls: TaskTracker::new(),
            running: Semaphore::new(capacity::max_running()).into(),
            log: Log::default(),
        }
    }

    /// Stores each call in a journal that `make` returns.
    pub fn journal<J: Journal + 'static>(
        self,
        make: impl Fn() -> J + Send + Sync + 'static,
    ) -> Self {
        Self { journals: Some(Arc::new(move || Box::new(make()))), ..self }
    }

    /// Starts with the writes whose outcome an earlier server left unknown.
    pub fn doubts(self, by_caller: HashMap<Caller, Doubts>) -> Self {
        Self { doubts: Arc::new(by_caller), ..self }
    }

    /// Lowers how many calls run at once. The others wait their turn. By default it is as many as
    /// the limit on open files allows, and at most 256.
    pub fn max_running_calls(self, calls: usize) -> Self {
        Self { running: Semaphore::new(calls.clamp(1, capacity::max_running())).into(), ..self }
    }

    /// Takes the report of each failure of the server's own, such as a full journal. By default
    /// it is a `tracing` warning.
    pub fn on_failure(self, log: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { log: Log(Arc::new(log)), ..self }
    }

    /// What clients are told about the tools as a whole.
    pub fn instructions(self, text: impl Into<String>) -> Self {
        Self { instructions: Some(text.into()), ..self }
    }

    /// Cancels running calls and stops serving when `token` fires.
    pub fn cancel_on(self, token: &CancellationToken) -> Self {
        Self { shutdown: token.child_token(), ..self }
    }

    /// Serves one caller on standard input and output, until the client leaves.
    pub async fn stdio(self, caller: Caller) -> Result<(), Error> {
        let (read, write) = stdio_pipes();
        let read = screened(read, arguments::screen);
        let transport = AsyncRwTransport::new(read, write).with_max_line_length(MAX_MESSAGE_BYTES);
        let handler = Handler::new(self.clone(), caller);
        let connection = self.shutdown.child_token();
        let outcome = match handler.serve_with_ct(transport, connection.clone()).await {
            Ok(service) => service.waiting().await.map(drop).map_err(|error| error.to_string()),
            Err(ServerInitializeError::ConnectionClosed(_) | ServerInitializeError::Cancelled) => {
                Ok(())
            }
            Err(error) => Err(error.to_string()),
        };
        connection.cancel();
        self.finish().await;
        outcome.map_err(Error::Serving)
    }

    /// Lets every call that is still running end and be stored.
    async fn finish(&self) {
        self.calls.close();
        self.calls.wait().await;
    }
}

/// Whether a request follows 2026-07-28 or later, where a server sends no requests of its own.
fn is_stateless(request: &RequestContext<RoleServer>) -> bool {
    let first = ProtocolVersion::V_2026_07_28;
    request.protocol_version().is_some_and(|version| version.as_str() >= first.as_str())
}

fn internal(error: impl ToString) -> ErrorData {
    ErrorData::internal_error(error.to_string(), None)
}
