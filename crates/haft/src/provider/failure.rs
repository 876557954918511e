//! Reads the errors of every dialect, and decides whether waiting can cure them.

use std::{
    fmt::Display,
    time::{Duration, SystemTime},
};

use reqwest::{StatusCode, header::HeaderMap};
use serde_json::Value;

use crate::{
    model::{ModelError, ModelErrorKind as Kind},
    quirks::{self, mentions},
    schema::walk::list,
    text::{json::replace_lone_surrogates, shorten},
};

pub const MAX_ERROR_BYTES: usize = 1 << 20;
const MAX_MESSAGE: usize = 2000;

/// One attempt's error.
pub struct Failure {
    pub error: ModelError,
    pub retry: bool,
    /// How long the server asked to be left alone.
    pub wait: Option<Duration>,
}

impl Failure {
    fn new(kind: Kind, message: impl Into<String>) -> Self {
        let retry = matches!(kind, Kind::RateLimit | Kind::Unavailable);
        Self { error: ModelError::new(kind, message), retry, wait: None }
    }

    /// The connection failed, or the reply did not arrive whole.
    pub fn broken(message: impl Into<String>) -> Self {
        Self::new(Kind::Unavailable, message)
    }

    pub fn ended_early() -> Self {
        Self::broken("the reply ended before it was complete")
    }

    pub fn garbled(why: &dyn Display, text: &str) -> Self {
        Self::broken(
            format!("the reply cannot be read ({why}) {}", shorten(text.trim(), 200)).trim_end(),
        )
    }

    pub fn lasting(message: impl Into<String>) -> Self {
        Self { retry: false, ..Self::broken(message) }
    }

    pub fn too_large(limit: impl Display) -> Self {
        Self::lasting(format!("the reply has more than {limit}"))
    }

    pub fn is_overload(&self) -> bool {
        self.error.status == Some(529) || mentions(&self.error.message, &["overloaded"])
    }

    pub fn from_response(status: StatusCode, headers: &HeaderMap, body: &str) -> Self {
        let header = |name| headers.get(name)?.to_str().ok().map(str::trim);
        let mut failure = Self::from_body(Some(status.as_u16()), body);
        if failure.error.message.is_empty() {
            failure.error.message = status.canonical_reason().unwrap_or("no message").into();
        }
        if let Some(location) = header("location").filter(|_| status.is_redirection()) {
            failure.error.message = format!("redirected to {location}; set the base URL to suit");
        }
        let date = |text| httpdate::parse_http_date(text).ok();
        let until = |date: SystemTime| date.duration_since(SystemTime::now()).unwrap_or_default();
        failure.wait = (header("retry-after-ms").and_then(seconds).map(|wait| wait / 1000))
            .or_else(|| {
                header("retry-after")
                    .and_then(|text| seconds(text).or_else(|| date(text).map(until)))
            })
            .or(failure.wait);
        failure.retry =
            header("x-should-retry").and_then(|says| says.parse().ok()).unwrap_or(failure.retry);
        failure
    }

    /// Reads an error's body, or an error event inside a reply with status 200.
    pub fn from_body(status: Option<u16>, body: &str) -> Self {
        let body = &body[..body.floor_char_boundary(MAX_ERROR_BYTES)];
        let document: Value =
            serde_json::from_str(&replace_lone_surrogates(body)).unwrap_or_default();
        let envelope = document.get(0).unwrap_or(&document);
        let error = envelope.get("error").filter(|error| !error.is_null()).unwrap_or(envelope);
        let message =
            [&error["message"], &error["detail"], error].into_iter().find_map(Value::as_str);
        let mut message = shorten(message.unwrap_or(body).trim(), MAX_MESSAGE);
        // A gateway's own message says little, and the upstream one is beside it.
        if let Some(upstream) = error["metadata"]["raw"].as_str() {
            message += &format!(": {}", shorten(upstream, MAX_MESSAGE));
        }
        if let Some(code) =
            error["details"]["error_code"].as_str().filter(|it| !message.contains(it))
        {
            message += &format!(" ({})", shorten(code, MAX_MESSAGE));
        }

        let code = |key| error[key].as_u64().filter(|code| (400..600).contains(code));
        let status = status.or_else(|| Some(code("code").or_else(|| code("status_code"))? as u16));
        let labels = ["type", "code", "status", "details"].map(|key| &error[key]);
        let labels: String = labels
            .iter()
            .filter(|l| !l.is_null() && **l != "error")
            .map(|l| l.to_string())
            .collect();
        let mut failure = Self::new(classify(status, &labels, &message), message);
        failure.error.status = status;
        let delay = |detail: &Value| seconds(detail["retryDelay"].as_str()?.strip_suffix('s')?);
        failure.wait = list(&error["details"]).iter().find_map(delay);
        failure
    }
}

fn classify(status: Option<u16>, labels: &str, message: &str) -> Kind {
    let says = |clues| mentions(labels, clues) || mentions(message, clues);
    match status {
        _ if mentions(labels, &["tool_use_failed"]) => Kind::MalformedReply,
        Some(402) => Kind::Quota,
        Some(400 | 403 | 429) | None if says(quirks::QUOTA) => Kind::Quota,
        Some(401 | 403) => Kind::Authentication,
        Some(429) => Kind::RateLimit,
        Some(413) => Kind::ContextFull,
        None if mentions(labels, quirks::RATE_LIMIT) => Kind::RateLimit,
        _ if says(quirks::OVERFLOW) || describes_overflow(message) => Kind::ContextFull,
        Some(500) if mentions(message, quirks::LASTING) => Kind::InvalidRequest,
        Some(408 | 409 | 500 | 502..) => Kind::Unavailable,
        _ if says(quirks::AUTHENTICATION) => Kind::Authentication,
        None if labels.is_empty() || mentions(labels, quirks::TRANSIENT) => Kind::Unavailable,
        _ => Kind::InvalidRequest,
    }
}

fn describes_overflow(message: &str) -> bool {
    let words = [&["token"], quirks::OVERFLOW_SUBJECT, quirks::OVERFLOW_VERB];
    words.into_iter().all(|words| mentions(message, words))
}

fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.parse().ok()?).ok()
}
