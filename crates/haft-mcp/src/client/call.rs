//! Sends one call to a server, once.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use haft::{Context, Output, ToolError, Value, json, text::with_causes};
use rmcp::{
    ServiceError,
    model::{
        CallToolRequest, CallToolRequestParams, CancelledNotificationParam, ClientRequest,
        ErrorCode, ProgressToken, RequestId, ServerResult,
    },
    service::{ClientInitializeError, PeerRequestOptions},
    transport::{DynamicTransportError, streamable_http_client::StreamableHttpError},
};

use super::{
    link::{Connection, Link},
    output,
};

/// How often a server may answer one call with a request for more.
const MAX_ROUNDS: u32 = 10;
const ROUND_WAIT: Duration = Duration::from_millis(50);
/// Errors that leave open how far a call got. The last two are what a proxy on the TypeScript SDK
/// gives for a lost connection and a timeout.
const UNSETTLED: [ErrorCode; 3] = [ErrorCode::INTERNAL_ERROR, ErrorCode(-32000), ErrorCode(-32001)];

impl Link {
    pub async fn call(
        &self,
        tool: String,
        arguments: Value,
        context: Context,
    ) -> Result<Output, ToolError> {
        let server = &self.client.name;
        self.note_caller(context.caller());
        let connection = self.connection(context.tool().timeout).await.map_err(|error| {
            let reason = self.tell(error.to_string());
            ToolError::transient(format!("The call was not sent: {reason}"))
        })?;
        let mut request = CallToolRequestParams::new(tool);
        if let Value::Object(arguments) = arguments {
            request.arguments = Some(arguments);
        }
        for round in 0..MAX_ROUNDS {
            let more = match connection.send(request.clone(), &context).await {
                Ok(ServerResult::InputRequiredResult(more)) => more,
                Ok(result) => return output::read(result, &context),
                Err(ServiceError::McpError(error)) => {
                    let data = error.data.map(|data| format!("\n{data}")).unwrap_or_default();
                    let text = format!(
                        "The MCP server `{server}` gave error {}: {}{data}",
                        error.code.0, error.message
                    );
                    return Err(if UNSETTLED.contains(&error.code) {
                        ToolError::cut_short(text)
                    } else {
                        ToolError::new(text)
                    });
                }
                Err(error) => {
                    let reason = connection.give_up(&self.client.endpoint, describe(&error)).await;
                    let reason = self.tell(reason);
                    return Err(if is_expired_session(&error) {
                        ToolError::transient(format!(
                            "The MCP server `{server}` had ended its session, and did not take the call. Call again."
                        ))
                    } else {
                        ToolError::cut_short(format!(
                            "The MCP server `{server}` failed during the call, and will be connected again for the next: {reason}"
                        ))
                    });
                }
            };
            // Haft offers a server no person and no model to ask.
            let decline = |(key, _)| (key, json!({"action": "decline"}));
            request.input_responses =
                more.input_requests.map(|asked| asked.into_iter().map(decline).collect());
            request.request_state = more.request_state;
            tokio::time::sleep(ROUND_WAIT * round).await;
        }
        Err(ToolError::cut_short(format!(
            "The MCP server `{server}` keeps asking for input that cannot be given."
        )))
    }
}

impl Connection {
    async fn send(
        &self,
        request: CallToolRequestParams,
        context: &Context,
    ) -> Result<ServerResult, ServiceError> {
        let request = ClientRequest::CallToolRequest(CallToolRequest::new(request));
        let sent = self
            .service
            .send_cancellable_request(request, PeerRequestOptions::no_options())
            .await?;
        let token = sent.progress_token.clone();
        self.service.service().lock().insert(token.clone(), context.clone());
        let mut waiting = Waiting { connection: self, token, unanswered: Some(sent.id.clone()) };
        let response = sent.await_response().await;
        waiting.unanswered = None;
        response
    }
}

/// Tells the server if nobody waits for its answer any more.
struct Waiting<'a> {
    connection: &'a Connection,
    token: ProgressToken,
    unanswered: Option<RequestId>,
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        let service = &self.connection.service;
        service.service().lock().remove(&self.token);
        if let Some(id) = self.unanswered.take()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            self.connection.may_hang.store(true, Relaxed);
            let peer = service.peer().clone();
            let notice = CancelledNotificationParam::new(Some(id), None);
            runtime.spawn(async move { peer.notify_cancelled(notice).await });
        }
    }
}

const TOKEN_HINT: &str = "; it wants a valid `Authorization` among the `headers`";

type HttpError = StreamableHttpError<reqwest::Error>;

fn is_expired_session(error: &ServiceError) -> bool {
    let ServiceError::TransportSend(transport) = error else { return false };
    matches!(transport.error.downcast_ref(), Some(HttpError::SessionExpired))
}

/// An error in words, without the names of the transport's Rust types.
pub fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    let mut causes = std::iter::successors(Some(error), |cause| cause.source());
    let transport = match error.downcast_ref() {
        Some(ClientInitializeError::TransportError { error, .. }) => Some(error),
        _ => causes.find_map(|cause| cause.downcast_ref::<DynamicTransportError>()),
    };
    let error = transport.map_or(error, |transport| &*transport.error);
    match error.downcast_ref() {
        Some(HttpError::Client(error)) => with_causes(error),
        _ => {
            let text = with_causes(error);
            let hint = match error.downcast_ref() {
                Some(HttpError::AuthRequired(_)) => TOKEN_HINT,
                _ if text.contains("HTTP 401") => TOKEN_HINT,
                _ if text.contains("HTTP 404") => "; the address often ends in /mcp",
                _ => "",
            };
            text + hint
        }
    }
}
