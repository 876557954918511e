//! Keeps out everyone but the person who has the printed address.

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    http::{HeaderValue, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use subtle::ConstantTimeEq;

use crate::App;

const HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

/// The token is in every address, because a cookie would also go to this machine's other ports.
pub async fn guard(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let mut response = match refusal(&app, &request) {
        Some(refusal) => refusal.into_response(),
        None => next.run(request).await,
    };
    for (name, value) in HEADERS {
        _ = response.headers_mut().insert(name, HeaderValue::from_static(value))
    }
    response
}

fn refusal(app: &App, request: &Request) -> Option<(StatusCode, &'static str)> {
    let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
    // A tunnel may have another port, so only the name counts.
    let host = header(header::HOST).filter(|host| {
        ["127.0.0.1", "localhost"].contains(&host.split(':').next().unwrap_or_default())
    });
    if host.is_none()
        || header(header::ORIGIN).is_some_and(|origin| origin.strip_prefix("http://") != host)
    {
        return Some((StatusCode::FORBIDDEN, "This request comes from another site.\n"));
    }
    let token = request
        .uri()
        .query()
        .unwrap_or_default()
        .split('&')
        .find_map(|pair| pair.strip_prefix("token="));
    let is_right = bool::from(token.unwrap_or_default().as_bytes().ct_eq(app.token.as_bytes()));
    (!is_right).then_some((
        StatusCode::UNAUTHORIZED,
        "Open the address that `haft inspect` printed, with its token.\n",
    ))
}
