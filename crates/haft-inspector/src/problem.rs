//! Why a request failed.

use std::fmt::Display;

use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};

/// Why a request failed. It goes out as plain text, which the page shows in a banner.
pub struct Problem(pub StatusCode, pub String);

impl Problem {
    pub fn failed(error: impl Display) -> Self {
        Self(StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
    }

    pub fn refused(error: impl Display) -> Self {
        Self(StatusCode::UNPROCESSABLE_ENTITY, error.to_string())
    }
}

impl From<haft_journal::Error> for Problem {
    fn from(error: haft_journal::Error) -> Self {
        match error {
            haft_journal::Error::NotFound(_) => Self(StatusCode::NOT_FOUND, error.to_string()),
            _ => Self::failed(error),
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.0, self.1).into_response()
    }
}
