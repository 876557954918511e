//! A manifest's tools beside one in Rust, in a web handler that streams a run's events.
//!
//! `cargo run -p haft-manifest --example web`, and then `curl -d PROMPT localhost:3000`.

use axum::{Router, body::Body, extract::State, routing::post};
use futures_util::StreamExt;
use haft::{Agent, Run};
use haft_manifest::Manifest;

type Error = Box<dyn std::error::Error>;

/// Converts degrees Celsius to Fahrenheit.
#[haft::tool(read)]
async fn to_fahrenheit(celsius: f64) -> f64 {
    celsius * 1.8 + 32.0
}

async fn ask(State(agent): State<Agent>, prompt: String) -> Body {
    let mut run = Run::default();
    run.prompt(prompt);
    let as_line = |event| serde_json::to_string(&event).map(|json| json + "\n");
    Body::from_stream(agent.stream(run).map(as_line))
}

async fn app(manifest: Manifest) -> Result<Router, Error> {
    let project = manifest.connect().await?.extend(|tools| tools.tool(to_fahrenheit));
    Ok(Router::new().route("/", post(ask)).with_state(project.agent()?))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:3000").await?;
    Ok(axum::serve(listener, app(Manifest::read("haft.toml")?).await?).await?)
}

#[cfg(test)]
#[path = "../tests/web/mod.rs"]
mod tests;
