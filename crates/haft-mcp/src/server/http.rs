//! Serves over Streamable HTTP, to callers who are known by their tokens.

use std::{io, sync::Arc};

use axum::{
    Router,
    extract::{Request, State},
    http::{Method, StatusCode, header},
    response::{IntoResponse, Response},
    routing::any,
    serve::ListenerExt,
};
use haft::Caller;
use rmcp::transport::{
    StreamableHttpServerConfig, StreamableHttpService,
    streamable_http_server::session::local::LocalSessionManager,
};
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;
use tower_http::cors::{AllowHeaders, Any, CorsLayer};

use super::{Server, handler::Handler};
use crate::{Error, MAX_MESSAGE_BYTES};

const MIN_TOKEN_LENGTH: usize = 16;

/// Who may use a server over HTTP. Requests for another host than this machine, and any from a
/// web page, are refused unless [`host`](Self::host) or [`origin`](Self::origin) allows them.
#[derive(Clone, Default)]
#[must_use]
pub struct Access {
    /// A caller without a token needs none.
    callers: Vec<(Option<String>, Caller)>,
    hosts: Vec<String>,
    origins: Vec<String>,
}

/// Each caller has a service of their own, so no session or approval passes between them.
type Doors = Arc<[(Option<String>, StreamableHttpService<Arc<Handler>, LocalSessionManager>)]>;

impl Access {
    /// Lets in whoever sends this bearer token, of at least 16 characters, as this caller.
    pub fn token(mut self, token: &str, caller: Caller) -> Result<Self, Error> {
        let token = Some(token.trim().to_owned());
        let refuse = |reason: &str| Err(Error::Setting(reason.into()));
        if token.iter().any(|token| token.len() < MIN_TOKEN_LENGTH) {
            return refuse(
                "a token needs at least 16 characters; `openssl rand -hex 16` makes one",
            );
        } else if self.callers.iter().any(|(other, _)| *other == token) {
            return refuse("two callers have the same token");
        }
        self.callers.insert(0, (token, caller));
        Ok(self)
    }

    /// Lets in anyone on this machine, as this caller. The server must listen on loopback.
    pub fn without_token(mut self, caller: Caller) -> Self {
        self.callers.push((None, caller));
        self
    }

    /// Accepts this `Host`, such as `tools.example.com`.
    pub fn host(mut self, host: impl Into<String>) -> Self {
        self.hosts.push(host.into());
        self
    }

    /// Accepts this `Origin`, such as `https://app.example.com:443`.
    pub fn origin(mut self, origin: impl Into<String>) -> Self {
        self.origins.push(origin.into());
        self
    }

    /// Refuses to serve nobody, or to serve the network without tokens.
    pub fn check(&self, address: std::net::SocketAddr) -> Result<(), Error> {
        let open = self.callers.iter().any(|(token, _)| token.is_none());
        match (self.callers.is_empty(), open && !address.ip().is_loopback()) {
            (true, _) => Err(Error::Setting("no caller has a token".into())),
            (_, true) => Err(Error::Setting(format!(
                "serving without tokens works on loopback only, and {address} is not"
            ))),
            _ => Ok(()),
        }
    }
}

impl Server {
    /// Serves at the path `/mcp`, until it is [cancelled](Self::cancel_on).
    pub async fn http(self, listener: TcpListener, access: Access) -> Result<(), Error> {
        let failed = |error: io::Error| Error::Serving(error.to_string());
        let address = listener.local_addr().map_err(failed)?;
        access.check(address)?;
        let mut config = StreamableHttpServerConfig::default()
            .with_json_response(true)
            .with_max_request_body_bytes(MAX_MESSAGE_BYTES)
            .with_cancellation_token(self.shutdown.child_token());
        config.allowed_hosts.extend(access.hosts);
        config.allowed_hosts.extend((!address.ip().is_unspecified()).then(|| address.to_string()));
        // No page is served from the server's own origin, but some clients send it.
        let own = ["localhost", "127.0.0.1", "[::1]"]
            .map(|host| format!("http://{host}:{}", address.port()));
        let cors = for_pages(&access.origins);
        config.allowed_origins = own.into_iter().chain(access.origins).collect();

        let door = |(token, caller)| {
            let handler = Handler::new(self.clone(), caller);
            (
                token,
                StreamableHttpService::new(
                    move || Ok(handler.clone()),
                    Arc::default(),
                    config.clone(),
                ),
            )
        };
        let doors: Doors = access.callers.into_iter().map(door).collect();
        let router = Router::new()
            .route("/mcp", any(admit))
            .fallback((StatusCode::NOT_FOUND, "MCP is served at /mcp.\n"))
            .with_state(doors);
        let router = cors.into_iter().fold(router, Router::layer);
        let serving = axum::serve(listener.tap_io(|stream| _ = stream.set_nodelay(true)), router);
        let outcome = self.shutdown.run_until_cancelled(serving.into_future()).await;
        self.finish().await;
        outcome.unwrap_or(Ok(())).map_err(failed)
    }
}

/// Lets a browser send requests from these origins, and read the answers.
fn for_pages(origins: &[String]) -> Option<CorsLayer> {
    // A browser leaves out a default port.
    let as_sent = |origin: &String| {
        reqwest::Url::parse(origin).ok()?.origin().ascii_serialization().parse().ok()
    };
    let origins: Vec<_> = origins.iter().filter_map(as_sent).collect();
    let layer = CorsLayer::new().allow_methods(Any).allow_headers(AllowHeaders::mirror_request());
    (!origins.is_empty()).then(|| layer.expose_headers(Any).allow_origin(origins))
}

async fn admit(State(doors): State<Doors>, request: Request) -> Response {
    let header = request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    let bearer = header
        .and_then(|value| value.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    let given = bearer.map_or("", |(_, token)| token.trim());
    let opens = |token: &String| bool::from(token.as_bytes().ct_eq(given.as_bytes()));
    match doors.iter().find(|(token, _)| token.as_ref().is_none_or(opens)) {
        Some((_, service)) => {
            let ends_session = request.method() == Method::DELETE;
            let mut response = service.handle(request).await.into_response();
            // The Python SDK takes rmcp's 202 for a failure.
            if ends_session && response.status() == StatusCode::ACCEPTED {
                *response.status_mut() = StatusCode::NO_CONTENT;
            }
            response
        }
        None => (
            StatusCode::UNAUTHORIZED,
            [(header::WWW_AUTHENTICATE, "Bearer")],
            "A valid bearer token is needed.\n",
        )
            .into_response(),
    }
}
