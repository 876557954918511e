//! Serves over Streamable HTTP, to callers who are known by their tokens.

use std::{io, sync::Arc};

use axum::{
    Router,
    body::{Body, to_bytes},
    extract::{Request, State},
    http::{HeaderValue, Method, StatusCode, header},
    middleware::map_response,
    response::{IntoResponse, Response},
    routing::any,
};
use haft::Caller;
use http_body_util::BodyExt;
use rmcp::transport::{
    StreamableHttpServerConfig, StreamableHttpService,
    streamable_http_server::session::local::LocalSessionManager,
};
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;
use tower_http::cors::{AllowHeaders, Any, CorsLayer};

use super::{Server, arguments, handler::Handler, listener::BoundedListener, sessions::Sessions};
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
struct Service {
    token: Option<String>,
    mcp: StreamableHttpService<Arc<Handler>, LocalSessionManager>,
    sessions: Arc<Sessions>,
}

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

        let service = |(token, caller)| {
            let handler = Handler::new(self.clone(), caller);
            let sessions = Sessions::new();
            let mut config = config.clone();
            config.session_store = Some(sessions.clone());
            let handler = move || Ok(handler.clone());
            let mcp = StreamableHttpService::new(handler, sessions.awake.clone(), config);
            Service { token, mcp, sessions }
        };
        let services: Arc<[Service]> = access.callers.into_iter().map(service).collect();
        let listener = BoundedListener::new(listener);
        let is_crowded = listener.crowding();
        let close_if_crowded = move |mut response: Response| {
            if is_crowded() {
                response
                    .headers_mut()
                    .insert(header::CONNECTION, HeaderValue::from_static("close"));
            }
            std::future::ready(response)
        };
        let mut router = Router::new()
            .route("/mcp", any(admit))
            .fallback((StatusCode::NOT_FOUND, "MCP is served at /mcp.\n"))
            .layer(map_response(close_if_crowded))
            .with_state(services);
        if let Some(cors) = cors {
            router = router.layer(cors);
        }
        let serving = axum::serve(listener, router);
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

async fn admit(State(services): State<Arc<[Service]>>, request: Request) -> Response {
    let header = request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    let bearer = header
        .and_then(|value| value.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    let given = bearer.map_or("", |(_, token)| token.trim());
    let opens = |token: &String| bool::from(token.as_bytes().ct_eq(given.as_bytes()));
    match services.iter().find(|service| service.token.as_ref().is_none_or(opens)) {
        Some(service) => service.answer(request).await,
        None => (
            StatusCode::UNAUTHORIZED,
            [(header::WWW_AUTHENTICATE, "Bearer")],
            "A valid bearer token is needed.\n",
        )
            .into_response(),
    }
}

impl Service {
    async fn answer(&self, request: Request) -> Response {
        let (head, body) = request.into_parts();
        let Ok(body) = to_bytes(body, MAX_MESSAGE_BYTES).await else {
            let refusal = format!("A message may have {} MiB.\n", MAX_MESSAGE_BYTES >> 20);
            return (StatusCode::PAYLOAD_TOO_LARGE, refusal).into_response();
        };
        let body = arguments::screen(&body).map_or_else(|| body.into(), Body::from);
        let session = head.headers.get("mcp-session-id").and_then(|id| id.to_str().ok());
        let in_use = session.map(|id| self.sessions.in_use(id));
        self.sessions.make_room().await;

        let ends_session = head.method == Method::DELETE;
        let mut response = self.mcp.handle(Request::from_parts(head, body)).await;
        // The Python SDK takes rmcp's 202 for a failure.
        if ends_session && response.status() == StatusCode::ACCEPTED {
            *response.status_mut() = StatusCode::NO_CONTENT;
        }
        let Some(in_use) = in_use else { return response.into_response() };
        // The session is in use until the whole answer has gone.
        response.map(|body| {
            Body::new(body.map_frame(move |frame| {
                let _ = &in_use;
                frame
            }))
        })
    }
}
