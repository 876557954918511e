use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use haft::{
    Agent, AgentBuilder, Effect, Provider, Run, Session, Stop, Tool, ToolCall, ToolError,
    ToolResult, Toolbox, Value, json,
    model::{Response, Scripted},
    provider::Api,
};
use haft_testkit::{Server, Wire};

/// What the tools of a test did, in order.
#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    pub fn push(&self, line: impl Into<String>) {
        self.0.lock().unwrap().push(line.into());
    }

    pub fn lines(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }

    /// The labels of the calls that started.
    pub fn started(&self) -> Vec<String> {
        self.lines().iter().filter_map(|line| Some(line.strip_prefix('+')?.to_owned())).collect()
    }

    /// Logs `+label`, sleeps `ms`, behaves as `then` says, and logs `-label`. The label is the
    /// argument `n`, or else the tool's name.
    pub fn tool(&self, name: &str, effect: Effect) -> Tool {
        let log = self.clone();
        Tool::new(
            name,
            "A test's tool.",
            effect,
            json!({"additionalProperties": true}),
            move |arguments, context| {
                let log = log.clone();
                async move {
                    let label = arguments["n"].as_str().unwrap_or(&context.tool().name).to_owned();
                    log.push(format!("+{label}"));
                    if let Some(ms) = arguments["ms"].as_u64() {
                        tokio::time::sleep(Duration::from_millis(ms)).await;
                    }
                    match arguments["then"].as_str() {
                        Some("fail") => return Err(ToolError::new("it failed")),
                        Some("panic") => std::panic::resume_unwind(Box::new("password=hunter2")),
                        Some("hang") => std::future::pending().await,
                        _ => log.push(format!("-{label}")),
                    }
                    Ok(format!("{label} done"))
                }
            },
        )
        .untrusted(false)
    }

    /// `read`, `write`, `destroy`, the untrusted `inbox` and the outbound `fetch`.
    pub fn tools(&self) -> [Tool; 5] {
        [
            self.tool("read", Effect::Read),
            self.tool("write", Effect::Write),
            self.tool("destroy", Effect::Destructive),
            self.tool("inbox", Effect::Read).untrusted(true),
            self.tool("fetch", Effect::Read).outbound(true),
        ]
    }

    pub fn agent(&self, script: impl IntoIterator<Item = Response>) -> AgentBuilder {
        Agent::builder(Scripted::new(script)).tools(self.tools())
    }
}

pub fn call(name: &str) -> Response {
    Response::call(name, json!({}))
}

pub fn done() -> Response {
    Response::text("done")
}

pub fn prompted() -> Run {
    let mut run = Run::default();
    run.prompt("Go.");
    run
}

pub async fn drive(agent: AgentBuilder) -> (Stop, Run) {
    let mut run = prompted();
    (agent.build().unwrap().drive(&mut run).await, run)
}

pub fn results(run: &Run) -> Vec<ToolResult> {
    run.calls().filter_map(|(_, _, result)| result.cloned()).collect()
}

pub fn outcomes(run: &Run) -> Vec<haft::Outcome> {
    results(run).iter().map(|result| result.outcome).collect()
}

/// The run as another process would get it.
pub fn reloaded(run: &Run) -> Run {
    serde_json::from_str(&serde_json::to_string(run).unwrap()).unwrap()
}

pub async fn call_in(
    toolbox: &Toolbox,
    session: &mut Session,
    name: &str,
    arguments: Value,
) -> ToolResult {
    toolbox.execute([ToolCall::new(name, arguments)], session).await.remove(0)
}

pub async fn call_alone(tool: Tool, arguments: Value) -> ToolResult {
    let name = tool.definition().name.clone();
    let toolbox = Toolbox::builder().tool(tool).build().unwrap();
    call_in(&toolbox, &mut Session::default(), &name, arguments).await
}

/// A read that returns its arguments.
pub fn echo(name: &str, schema: Value) -> Tool {
    Tool::new(name, "Repeats its arguments.", Effect::Read, schema, |arguments, _| async {
        Ok(arguments)
    })
}

pub fn api(wire: Wire) -> Api {
    wire.prefix().parse().unwrap()
}

pub fn provider(wire: Wire, server: &Server) -> Provider {
    api(wire).connect("model", Some(&server.url), None).unwrap()
}

/// Every wire format, streamed and not.
pub fn modes() -> impl Iterator<Item = (Wire, bool)> {
    Wire::ALL.into_iter().flat_map(|wire| [(wire, true), (wire, false)])
}

/// Cases that are the same on every run.
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(7);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}

/// A runtime whose clock jumps whenever everything waits.
pub fn with_paused_clock<T>(work: impl Future<Output = T>) -> T {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.unwrap().block_on(work)
}
