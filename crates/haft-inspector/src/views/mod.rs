//! One module for each page.

mod approvals;
mod evals;
mod flow;
mod runs;
mod tools;
mod validator;

use std::sync::Arc;

use askama::Template;
use axum::{
    Router,
    extract::{DefaultBodyLimit, State},
    http::header::CONTENT_TYPE,
    middleware::from_fn_with_state,
    response::{Html, IntoResponse, Redirect, Response},
    routing::{get, post},
};

use crate::{App, flow::FROM_A_FORM, guard::guard, problem::Problem};

const MAX_BODY_BYTES: usize = 128 << 20;

type Shared = State<Arc<App>>;
type Page = Result<Response, Problem>;

pub fn router(app: Arc<App>) -> Router {
    let asset = |kind, text: &'static str| get(async move || ([(CONTENT_TYPE, kind)], text));
    Router::new()
        .route("/", get(runs::list))
        .route("/paste", post(runs::paste))
        .route("/runs/{id}", get(flow::show))
        .route("/runs/{id}/json", get(flow::whole_json))
        .route("/runs/{id}/decide", post(approvals::decide))
        .route("/validator", get(validator::start).post(validator::validate))
        .route("/tools", get(tools::show).post(tools::call))
        .route("/evals", get(evals::show).post(evals::open))
        .route(
            "/style.css",
            asset("text/css; charset=utf-8", include_str!("../../assets/style.css")),
        )
        .route(
            "/script.js",
            asset("text/javascript; charset=utf-8", include_str!("../../assets/script.js")),
        )
        .route("/icon.svg", asset("image/svg+xml", include_str!("../../assets/icon.svg")))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(from_fn_with_state(app.clone(), guard))
        .with_state(app)
}

fn render(page: impl Template) -> Page {
    Ok(Html(page.render().map_err(Problem::failed)?).into_response())
}

fn go_to_run(app: &App, id: &str, query: &str) -> Page {
    Ok(Redirect::to(&format!("/runs/{}?token={}{query}", haft::text::url_encode(id), app.token))
        .into_response())
}
