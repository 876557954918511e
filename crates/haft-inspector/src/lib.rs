//! A web page for stepping through what happened between a model and its tools.
//!
//! It only shows things. What it says about calls and schemas comes from `haft` and
//! `haft-diagnose`.
//!
//! ```no_run
//! # async fn example(store: haft_journal::Store) -> std::io::Result<()> {
//! let listening = haft_inspector::Inspector::new(store).listen(0).await?;
//! println!("{}", listening.url());
//! listening.serve(haft::CancellationToken::new()).await
//! # }
//! ```

mod flow;
mod guard;
mod host;
mod lesson;
mod problem;
mod show;
mod views;

use std::{io, net::Ipv4Addr, path::PathBuf, sync::Arc};

use axum::serve::ListenerExt;
use haft::{Caller, CancellationToken, Toolbox};
use haft_journal::Store;
pub use host::{Host, Work};
use tokio::net::TcpListener;
use tokio_util::task::TaskTracker;

/// Shows the runs of one journal.
#[must_use]
pub struct Inspector {
    store: Store,
    host: Option<Box<dyn Host>>,
    tools: Option<Tools>,
    evals: Option<PathBuf>,
}

/// What can be called from a form.
struct Tools {
    toolbox: Toolbox,
    caller: Caller,
}

/// An inspector that has its port.
pub struct Listening {
    listener: TcpListener,
    app: App,
}

/// What every request shares.
struct App {
    inspector: Inspector,
    port: u16,
    token: String,
    flows: flow::Cache,
    /// Runs that it drives, which are cancelled and stored when it ends.
    work: TaskTracker,
    shutdown: CancellationToken,
}

impl Inspector {
    /// An inspector that can show runs, but neither call tools nor resume a run.
    pub fn new(store: Store) -> Self {
        Self { store, host: None, tools: None, evals: None }
    }

    /// Lets a person decide about the application's own runs.
    pub fn host(self, host: impl Host) -> Self {
        Self { host: Some(Box::new(host)), ..self }
    }

    /// Lets a person call these tools as this caller. The toolbox should have no approver.
    pub fn tools(self, toolbox: Toolbox, caller: Caller) -> Self {
        Self { tools: Some(Tools { toolbox, caller }), ..self }
    }

    /// The folder of saved eval reports.
    pub fn evals(self, folder: PathBuf) -> Self {
        Self { evals: Some(folder), ..self }
    }

    /// Takes a port on loopback. With 0, any free one.
    pub async fn listen(self, port: u16) -> io::Result<Listening> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
        let mut random = [0; 16];
        getrandom::fill(&mut random).map_err(|error| io::Error::other(error.to_string()))?;
        let port = listener.local_addr()?.port();
        let token = format!("{:032x}", u128::from_le_bytes(random));
        let (flows, work, shutdown) = Default::default();
        Ok(Listening { listener, app: App { inspector: self, port, token, flows, work, shutdown } })
    }
}

impl Listening {
    /// The address to open. It holds the token that every request needs.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/?token={}", self.app.port, self.app.token)
    }

    /// Serves until `shutdown` fires.
    pub async fn serve(self, shutdown: CancellationToken) -> io::Result<()> {
        let app = Arc::new(self.app);
        let listener = self.listener.tap_io(|stream| _ = stream.set_nodelay(true));
        let outcome = shutdown
            .run_until_cancelled(axum::serve(listener, views::router(app.clone())).into_future())
            .await;
        app.shutdown.cancel();
        app.work.close();
        app.work.wait().await;
        outcome.unwrap_or(Ok(()))
    }
}
