//! Sends one request, and feeds its reply to a decoder.

use std::{
    pin::{Pin, pin},
    time::Duration,
};

use reqwest::{Method, Request, Response};
use tokio::time::{Instant, Sleep};

use super::{
    Config,
    assembly::Assembly,
    body::Body,
    chunks::Chunks,
    dialect::Decoder,
    failure::{Failure, MAX_ERROR_BYTES},
    reader::Reader,
};
use crate::text::with_causes;

/// A model may think for long while its server only pings, so that gets this many stall timeouts.
const IDLE_STALLS: u32 = 3;
/// After a stream's last event, how long to wait for its end so that the connection is reused.
const LINGER: Duration = Duration::from_millis(500);

pub enum Outgoing {
    /// With whether the server is to keep the history.
    Post(Body, bool),
    /// Fetches the reply with this id.
    Get(String),
}

impl Config {
    pub(super) async fn exchange(
        &self,
        outgoing: Outgoing,
        stream: bool,
        decoder: &mut dyn Decoder,
        assembly: &mut Assembly<'_>,
    ) -> Result<(), Box<Failure>> {
        let patience =
            if stream { self.stall_timeout } else { self.stall_timeout.saturating_mul(2) };
        let mut watchdog = Watchdog { timer: pin!(tokio::time::sleep(patience)), patience };
        let response = watchdog.watch(self.client.execute(self.request(outgoing, stream))).await?;
        if !response.status().is_success() {
            return Err(Box::pin(read_error(response, watchdog)).await.into());
        }

        let mut chunks = Chunks::new(response, stream);
        let mut reader = Reader::default();
        let mut last_news = Instant::now();
        loop {
            match watchdog.watch(chunks.next()).await {
                Ok(Some(bytes)) => reader.push(&bytes, decoder, assembly)?,
                Ok(None) => break,
                Err(_) if decoder.is_complete() => return Ok(()),
                Err(failure) => return Err(failure),
            }
            if reader.take_news() {
                last_news = Instant::now();
            } else if decoder.is_complete() && last_news.elapsed() > LINGER {
                return Ok(());
            } else if let limit = self.stall_timeout.saturating_mul(IDLE_STALLS)
                && last_news.elapsed() > limit
            {
                let limit = humantime::format_duration(limit);
                let message = format!("the server sent nothing but pings or spaces for {limit}");
                return Err(Failure::broken(message).into());
            }
            if decoder.is_complete() {
                watchdog.shorten_to(LINGER);
            }
        }
        reader.finish(decoder, assembly)
    }

    fn request(&self, outgoing: Outgoing, stream: bool) -> Request {
        let mut url = self.urls[usize::from(stream)].clone();
        let mut headers = self.headers.clone();
        let (method, body) = match outgoing {
            Outgoing::Post(body, is_thread) => {
                let threads = self.target.api.dialect().threads().filter(|_| is_thread);
                if let Some((name, value)) = threads.and_then(|threads| threads.header) {
                    let own = headers.get(name).and_then(|own| own.to_str().ok());
                    let list = own.map_or(value.into(), |own| format!("{own},{value}"));
                    if let Ok(list) = list.try_into() {
                        headers.insert(name, list);
                    }
                }
                (Method::POST, Some(reqwest::Body::wrap(body)))
            }
            Outgoing::Get(id) => {
                if let Ok(mut path) = url.path_segments_mut() {
                    path.push(&id);
                }
                (Method::GET, None)
            }
        };
        let mut request = Request::new(method, url);
        *request.headers_mut() = headers;
        *request.body_mut() = body;
        request
    }
}

async fn read_error(mut response: Response, mut watchdog: Watchdog<'_>) -> Failure {
    let mut body = Vec::new();
    while body.len() < MAX_ERROR_BYTES
        && let Ok(Some(chunk)) = watchdog.watch(response.chunk()).await
    {
        body.extend_from_slice(&chunk);
    }
    let mut failure = Failure::from_response(
        response.status(),
        response.headers(),
        &String::from_utf8_lossy(&body),
    );
    if response.status() == reqwest::StatusCode::NOT_FOUND {
        // As often a wrong address as a wrong model.
        let path = response.url().path();
        let advice = match path.matches("/v1").count() {
            0 => "; the base URL may need /v1 at its end",
            1 => "",
            _ => "; leave the version out of the base URL",
        };
        failure.error.message += &format!(" (at {path}{advice})");
    }
    failure
}

/// Fails a wait that lasts too long. One timer serves all the chunks of a stream, because
/// setting it for each would cost more than decoding them.
struct Watchdog<'a> {
    timer: Pin<&'a mut Sleep>,
    patience: Duration,
}

impl Watchdog<'_> {
    async fn watch<T>(
        &mut self,
        work: impl Future<Output = reqwest::Result<T>>,
    ) -> Result<T, Box<Failure>> {
        let mut work = pin!(work);
        let began = Instant::now();
        loop {
            tokio::select! {
                biased;
                outcome = &mut work => return outcome.map_err(|error| connection_failure(error).into()),
                () = &mut self.timer => {}
            }
            if began.elapsed() >= self.patience {
                let patience = humantime::format_duration(self.patience);
                return Err(
                    Failure::broken(format!("the server sent nothing for {patience}")).into()
                );
            }
            self.timer.as_mut().reset(began + self.patience);
        }
    }

    fn shorten_to(&mut self, patience: Duration) {
        if patience < self.patience {
            self.patience = patience;
            self.timer.as_mut().reset(Instant::now() + patience);
        }
    }
}

fn connection_failure(error: reqwest::Error) -> Failure {
    // The rest of the address may hold a credential.
    let origin = error.url().map(|url| url.origin().ascii_serialization());
    let cause = with_causes(&error.without_url());
    Failure::broken(match origin {
        Some(origin) => format!("the connection to {origin} failed: {cause}"),
        None => format!("the connection failed: {cause}"),
    })
}
