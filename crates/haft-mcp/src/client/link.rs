//! The connection to one server, which is made again after it is lost.

use std::{
    collections::{HashMap, HashSet},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use haft::{Caller, Context, Progress, Value, text::with_causes};
use haft_tools::{Command, Service};
use parking_lot::{Mutex, MutexGuard};
use reqwest::{
    Url,
    header::{HeaderName, HeaderValue},
};
use rmcp::{
    ClientHandler, RoleClient, ServiceError,
    model::{
        ClientCapabilities, ClientConfig, ClientRequest, ErrorCode, ListToolsRequest,
        PaginatedRequestParams, ProgressNotificationParam, ProgressToken, ProtocolVersion,
        SubscriptionFilter,
    },
    service::{ClientLifecycleMode, ClientServiceExt, NotificationContext, RunningService},
    transport::{
        StreamableHttpClientTransport, async_rw::AsyncRwTransport,
        streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use tokio_util::{io::InspectWriter, task::AbortOnDropHandle};

use super::{Client, http::ScreenedClient, screen::Screen};
use crate::{Error, MAX_MESSAGE_BYTES, lines::screened};

const MAX_PING: Duration = Duration::from_secs(5);
const MAX_PAGES: usize = 1_000;
const MAX_TOOLS: usize = 100_000;
const MAX_CONCURRENT_REQUESTS: usize = 256;

#[derive(Clone, Debug)]
pub enum Endpoint {
    Program(Command),
    Http { url: Url, headers: HashMap<HeaderName, HeaderValue> },
}

pub struct Link {
    pub client: Client,
    current: Arc<tokio::sync::Mutex<Arc<Connection>>>,
    /// Whether it has had a call from a caller with an id, who may not be the operator.
    is_shared: AtomicBool,
}

pub struct Connection {
    pub service: RunningService<RoleClient, Watchers>,
    program: Option<tokio::sync::Mutex<Service>>,
    broken: AtomicBool,
    /// Whether a call has been given up on, and nothing has been heard since.
    pub may_hang: AtomicBool,
    _subscription: Option<AbortOnDropHandle<()>>,
}

/// The calls that are under way, by the token that their progress comes with.
pub struct Watchers {
    calls: Mutex<HashMap<ProgressToken, Context>>,
    is_stale: Arc<AtomicBool>,
}

impl Watchers {
    pub fn lock(&self) -> MutexGuard<'_, HashMap<ProgressToken, Context>> {
        self.calls.lock()
    }
}

impl ClientHandler for Watchers {
    fn get_info(&self) -> ClientConfig {
        ClientConfig::new(ClientCapabilities::default(), crate::implementation())
            .with_protocol_version(ProtocolVersion::V_2025_11_25)
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.is_stale.store(true, Relaxed);
    }

    async fn on_progress(
        &self,
        report: ProgressNotificationParam,
        _: NotificationContext<RoleClient>,
    ) {
        if let Some(call) = self.lock().get(&report.progress_token) {
            call.report(Progress {
                done: report.progress,
                total: report.total,
                message: report.message,
            });
        }
    }
}

impl Link {
    /// Also returns the server's list of tools.
    pub async fn open(client: Client) -> Result<(Self, Vec<Value>), Error> {
        let (connection, listed) = Connection::open(&client).await?;
        let current = Arc::new(Arc::new(connection).into());
        Ok((Self { client, current, is_shared: false.into() }, listed))
    }

    /// The server's tools as they are now.
    pub async fn list(&self) -> Result<Vec<Value>, String> {
        let timeout = self.client.start_timeout;
        let connection = self.connection(timeout).await.map_err(|error| error.to_string())?;
        let listing = tokio::time::timeout(timeout, list_tools(&connection.service)).await;
        listing.map_err(|_| format!("it did not list its tools within {timeout:?}"))?
    }

    pub fn note_caller(&self, caller: &Caller) {
        self.is_shared.fetch_or(caller.id.is_some(), Relaxed);
    }

    /// What a caller is told of a failure, whose `report` may hold the end of a program's log.
    pub fn tell(&self, report: String) -> String {
        let Client { name, endpoint, secrets, log, .. } = &self.client;
        if !self.is_shared.load(Relaxed) || matches!(endpoint, Endpoint::Http { .. }) {
            return report;
        }
        log.write(&format!("the MCP server `{name}` failed: {}", secrets.mask(&report)));
        "the reason has gone to the operator's log".into()
    }

    /// A connection that is not known to be lost, for a call that may take this long.
    pub async fn connection(&self, timeout: Duration) -> Result<Arc<Connection>, Error> {
        let mut current = self.current.clone().lock_owned().await;
        if !current.is_lost() && !current.hangs(MAX_PING.min(timeout / 3)).await {
            return Ok(current.clone());
        }
        // Apart from the call, whose deadline may be shorter than the server takes to start.
        let client = self.client.clone();
        let reopening = tokio::spawn(async move {
            *current = Connection::open(&client).await?.0.into();
            Ok(current.clone())
        });
        let server = self.client.name.clone();
        reopening.await.map_err(|error| Error::Unavailable { server, reason: error.to_string() })?
    }
}

impl Connection {
    async fn open(client: &Client) -> Result<(Self, Vec<Value>), Error> {
        let mut program = None;
        let mut subscription = None;
        let opening = async {
            let probing = ClientLifecycleMode::Auto {
                preferred_versions: vec![ProtocolVersion::V_2026_07_28],
                legacy_version: Some(ProtocolVersion::V_2025_11_25),
            };
            let service = match client.endpoint.start(client, probing, &mut program).await {
                Ok(service) => service,
                // Some older servers crash on the probe, or answer it wrongly.
                Err(_) => {
                    client
                        .endpoint
                        .start(client, ClientLifecycleMode::Initialize, &mut program)
                        .await?
                }
            };
            subscription = subscribe(&service, client.is_stale.clone()).await;
            // Even a second connection needs the list: it says which arguments go into headers.
            list_tools(&service).await.map(|listed| (service, listed))
        };
        let hint = match client.endpoint {
            Endpoint::Program(_) => {
                " (only JSON messages, one on each line of its standard output, count)"
            }
            Endpoint::Http { .. } => "",
        };
        let too_slow = |_| format!("it did not answer within {:?}{hint}", client.start_timeout);
        match tokio::time::timeout(client.start_timeout, opening).await.map_err(too_slow).flatten()
        {
            Ok((service, listed)) => Ok((
                Self {
                    service,
                    program: program.map(Into::into),
                    broken: false.into(),
                    may_hang: false.into(),
                    _subscription: subscription,
                },
                listed,
            )),
            Err(reason) => {
                let reason = client.endpoint.explain(reason, program.as_mut()).await;
                let reason = client.secrets.mask(&reason).into_owned();
                Err(Error::Unavailable { server: client.name.clone(), reason })
            }
        }
    }

    fn is_lost(&self) -> bool {
        let has_ended = |program: &tokio::sync::Mutex<Service>| {
            program.try_lock().is_ok_and(|mut program| program.has_ended())
        };
        self.broken.load(Relaxed)
            || self.service.is_transport_closed()
            || self.program.as_ref().is_some_and(has_ended)
    }

    /// A server that is busy with another call may be slow to answer, and is left to finish it.
    async fn hangs(&self, patience: Duration) -> bool {
        if !self.may_hang.load(Relaxed) || !self.service.service().lock().is_empty() {
            return false;
        }
        let ping = self.service.send_request(ClientRequest::PingRequest(Default::default()));
        let hangs = tokio::time::timeout(patience, ping).await.is_err();
        self.may_hang.store(false, Relaxed);
        self.broken.fetch_or(hangs, Relaxed);
        hangs
    }

    /// Keeps later calls off this connection, and says all that is known about its failure.
    pub async fn give_up(&self, endpoint: &Endpoint, reason: String) -> String {
        self.broken.store(true, Relaxed);
        match &self.program {
            Some(program) => endpoint.explain(reason, Some(&mut *program.lock().await)).await,
            None => endpoint.explain(reason, None).await,
        }
    }
}

impl Endpoint {
    async fn start(
        &self,
        client: &Client,
        lifecycle: ClientLifecycleMode,
        program: &mut Option<Service>,
    ) -> Result<RunningService<RoleClient, Watchers>, String> {
        *program = None;
        let watchers = Watchers { calls: Mutex::default(), is_stale: client.is_stale.clone() };
        let greeted = match self {
            Self::Program(command) => {
                let started = program.insert(command.start().map_err(|error| error.to_string())?);
                let (read, write) = started.pipes().ok_or("it has no standard streams")?;
                let screen = Screen::default();
                let writes = screen.clone();
                let read = screened(read, move |line| screen.message(line));
                let write = InspectWriter::new(write, move |_| writes.note_write());
                let transport =
                    AsyncRwTransport::new(read, write).with_max_line_length(MAX_MESSAGE_BYTES);
                watchers.serve_with_lifecycle(transport, lifecycle).await
            }
            Self::Http { url, headers } => {
                let client = haft::http::client_for(url).build().map_err(|e| with_causes(&e))?;
                let config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
                    .custom_headers(headers.clone())
                    .max_concurrent_requests(MAX_CONCURRENT_REQUESTS)
                    // It would send the call again, and that may be a write.
                    .reinit_on_expired_session(false);
                let transport =
                    StreamableHttpClientTransport::with_client(ScreenedClient::new(client), config);
                watchers.serve_with_lifecycle(transport, lifecycle).await
            }
        };
        greeted.map_err(|error| super::call::describe(&error))
    }

    async fn explain(&self, reason: String, program: Option<&mut Service>) -> String {
        match (self, program) {
            (Self::Http { url, .. }, _) => {
                reason.replace(url.as_str(), &haft::http::without_credentials(url.as_str()))
            }
            (_, Some(program)) => format!("{reason}. {}", program.stderr_tail().await),
            _ => reason,
        }
    }
}

/// Since 2026-07-28, a server tells of changes to its list only those who ask.
async fn subscribe(
    service: &RunningService<RoleClient, Watchers>,
    is_stale: Arc<AtomicBool>,
) -> Option<AbortOnDropHandle<()>> {
    let server = service.peer_info()?;
    let may_change = server.capabilities.tools.as_ref()?.list_changed?;
    if !may_change || server.protocol_version != ProtocolVersion::V_2026_07_28 {
        return None;
    }
    let listening = service.listen(SubscriptionFilter::builder().tools_list_changed().build());
    let mut subscription = tokio::time::timeout(MAX_PING, listening).await.ok()?.ok()?;
    Some(AbortOnDropHandle::new(tokio::spawn(async move {
        while let Ok(Some(_)) = subscription.next().await {
            is_stale.store(true, Relaxed);
        }
    })))
}

/// As plain JSON, because one malformed tool would keep a typed list from being read at all.
async fn list_tools(service: &RunningService<RoleClient, Watchers>) -> Result<Vec<Value>, String> {
    let mut tools = Vec::new();
    let mut cursor = None;
    let mut seen = HashSet::new();
    for _ in 0..MAX_PAGES {
        let request =
            ListToolsRequest::with_param(PaginatedRequestParams::default().with_cursor(cursor));
        let page = service.send_request(ClientRequest::ListToolsRequest(request)).await;
        let page = match page {
            // It offers only resources or prompts.
            Err(ServiceError::McpError(error)) if error.code == ErrorCode::METHOD_NOT_FOUND => {
                return Ok(tools);
            }
            page => page.map_err(|error| {
                format!("it did not list its tools: {}", super::call::describe(&error))
            })?,
        };
        let mut page = serde_json::to_value(page).map_err(|error| error.to_string())?;
        cursor = page["nextCursor"].as_str().map(str::to_owned);
        if page.get("tools").is_some_and(Value::is_null) {
            return Ok(tools);
        }
        let listed = page.get_mut("tools").and_then(Value::as_array_mut);
        let listed = listed.ok_or("its answer to `tools/list` has no `tools`")?;
        // An empty cursor is valid. A server that means the end by it starts the list again.
        if cursor.take_if(|next| !seen.insert(next.clone())).is_some() {
            let names: HashSet<_> = tools.iter().map(|tool: &Value| &tool["name"]).collect();
            listed.retain(|tool| !names.contains(&tool["name"]));
        }
        tools.append(listed);
        if tools.len() > MAX_TOOLS {
            break;
        } else if cursor.is_none() {
            return Ok(tools);
        }
    }
    Err(format!("it lists more than {MAX_TOOLS} tools, or more than {MAX_PAGES} pages of them"))
}
