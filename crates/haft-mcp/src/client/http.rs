//! rmcp's HTTP client, with each event of an answer [screened](Screen).

use std::{collections::HashMap, sync::Arc};

use futures_util::{StreamExt, TryStreamExt, stream::BoxStream};
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::{
    model::ClientJsonRpcMessage,
    transport::streamable_http_client::{
        SseError, StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse,
        StreamableHttpResponseLimits,
    },
};
use sse_stream::Sse;

use super::screen::Screen;
use crate::MAX_MESSAGE_BYTES;

type Events = BoxStream<'static, Result<Sse, SseError>>;
type Headers = HashMap<HeaderName, HeaderValue>;
type Fallible<T> = Result<T, StreamableHttpError<reqwest::Error>>;

#[derive(Clone)]
pub struct ScreenedClient {
    client: reqwest::Client,
    screen: Screen,
}

impl ScreenedClient {
    pub fn new(client: reqwest::Client) -> Self {
        Self { client, screen: Screen::default() }
    }

    fn screened(&self, events: Events) -> Events {
        let screen = self.screen.clone();
        let mend = move |data: String| screen.message(data.trim().as_bytes()).unwrap_or(data);
        events.map_ok(move |event| Sse { data: event.data.map(&mend), ..event }).boxed()
    }
}

impl StreamableHttpClient for ScreenedClient {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        token: Option<String>,
        headers: Headers,
    ) -> Fallible<StreamableHttpPostResponse> {
        let mut limits = StreamableHttpResponseLimits::default();
        limits.max_json_response_size = MAX_MESSAGE_BYTES;
        limits.max_sse_event_size = MAX_MESSAGE_BYTES;
        let posting = self
            .client
            .post_message_with_response_limits(uri, message, session, token, headers, limits);
        let response = posting.await?;
        self.screen.note_write();
        Ok(match response {
            StreamableHttpPostResponse::Sse(events, session) => {
                StreamableHttpPostResponse::Sse(self.screened(events), session)
            }
            other => other,
        })
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        token: Option<String>,
        headers: Headers,
    ) -> Fallible<()> {
        self.client.delete_session(uri, session, token, headers).await
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        token: Option<String>,
        headers: Headers,
    ) -> Fallible<Events> {
        let limit = MAX_MESSAGE_BYTES;
        let getting = self
            .client
            .get_stream_with_max_sse_event_size(uri, session, last_event, token, headers, limit);
        Ok(self.screened(getting.await?))
    }
}
