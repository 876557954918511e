//! A toolbox as an MCP server.

mod approval;
mod export;
mod handler;
mod http;
mod report;

use std::sync::Arc;

use haft::{Caller, CancellationToken, Toolbox, journal::Journal};
pub use http::Access;
use rmcp::{
    RoleServer, ServiceExt,
    model::ProtocolVersion,
    service::{RequestContext, ServerInitializeError},
    transport::{async_rw::AsyncRwTransport, io::stdio_pipes},
};
use tokio_util::task::TaskTracker;

use crate::{Error, MAX_MESSAGE_BYTES};
use handler::Handler;

/// The client, for a served tool that takes a `State<Peer>` in order to use more of the protocol.
pub type Peer = rmcp::Peer<RoleServer>;

type Journals = dyn Fn() -> Box<dyn Journal> + Send + Sync;

/// Offers a toolbox to MCP clients. Each call is a run of its own, through the usual gate.
///
/// A server sees no conversation, so a write needs approval whenever its caller has an
/// untrusted tool. Approval is asked of the client's user where the client can do that, and the
/// call is otherwise refused.
#[derive(Clone)]
#[must_use]
pub struct Server {
    toolbox: Toolbox,
    journals: Option<Arc<Journals>>,
    instructions: Option<String>,
    shutdown: CancellationToken,
    calls: TaskTracker,
}

impl Server {
    /// A server that stores nothing.
    pub fn new(toolbox: Toolbox) -> Self {
        let (shutdown, calls) = Default::default();
        Self { toolbox, journals: None, instructions: None, shutdown, calls }
    }

    /// Stores each call in a journal that `make` returns.
    pub fn journal<J: Journal + 'static>(
        self,
        make: impl Fn() -> J + Send + Sync + 'static,
    ) -> Self {
        Self { journals: Some(Arc::new(move || Box::new(make()))), ..self }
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
        let transport = AsyncRwTransport::new(read, write).with_max_line_length(MAX_MESSAGE_BYTES);
        let handler = Handler::new(self.clone(), caller);
        let outcome = match handler.serve_with_ct(transport, self.shutdown.child_token()).await {
            Ok(service) => service.waiting().await.map(drop).map_err(|error| error.to_string()),
            Err(ServerInitializeError::ConnectionClosed(_) | ServerInitializeError::Cancelled) => {
                Ok(())
            }
            Err(error) => Err(error.to_string()),
        };
        self.finish().await;
        outcome.map_err(Error::Serving)
    }

    /// Lets every call that is still running end and be stored.
    async fn finish(&self) {
        self.shutdown.cancel();
        self.calls.close();
        self.calls.wait().await;
    }
}

/// Whether a request follows 2026-07-28 or later, where a server sends no requests of its own.
fn is_stateless(request: &RequestContext<RoleServer>) -> bool {
    let first = ProtocolVersion::V_2026_07_28;
    request.protocol_version().is_some_and(|version| version.as_str() >= first.as_str())
}
