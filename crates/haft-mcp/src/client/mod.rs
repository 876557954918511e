//! Another program's tools, as Haft's.

mod call;
mod http;
mod import;
mod link;
mod live;
mod output;
mod screen;

use std::{
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use haft::{Secrets, Tool};
use haft_tools::Command;
use reqwest::{
    Url,
    header::{HeaderName, HeaderValue},
};

use crate::{Error, log::Log};
use link::{Endpoint, Link};
pub use live::LiveTools;

/// How to reach one MCP server.
///
/// Its tools are named `NAME_tool`, and their results are untrusted. A program is ended when the
/// last of its tools is dropped, and started again for the next call if it dies.
#[derive(Clone, Debug)]
#[must_use]
pub struct Client {
    name: String,
    endpoint: Endpoint,
    trust_annotations: bool,
    start_timeout: Duration,
    secrets: Secrets,
    log: Log,
    /// Whether the server may have other tools than it last listed.
    is_stale: Arc<AtomicBool>,
}

/// What a server offers.
#[derive(Debug)]
#[non_exhaustive]
pub struct Connected {
    /// The tools that can be used.
    pub tools: Vec<Tool>,
    /// The same as a set, which follows the server when it says that its list has changed.
    pub live: LiveTools,
    /// Those that cannot be used.
    pub set_aside: Vec<SetAside>,
    /// The parts of schemas that cannot be read, and so are not checked.
    pub loosened: Vec<Loosened>,
}

/// A part of a tool's schema that was left out.
#[derive(Clone, Debug, thiserror::Error)]
#[error("tool `{name}`: {note}")]
#[non_exhaustive]
pub struct Loosened {
    /// The tool's name.
    pub name: String,
    /// Which part it is.
    pub note: String,
}

/// A tool whose definition cannot be used.
#[derive(Clone, Debug, thiserror::Error)]
#[error("tool `{name}` is set aside: {reason}")]
#[non_exhaustive]
pub struct SetAside {
    /// The name that it would have had.
    pub name: String,
    /// What is wrong with it.
    pub reason: String,
    /// Its entry in the server's list.
    pub listed: haft::Value,
}

impl Client {
    /// A program that speaks MCP on its standard input and output.
    pub fn stdio(name: impl Into<String>, command: Command) -> Self {
        Self::new(name.into(), Endpoint::Program(command))
    }

    /// A server at an address, with headers for every request. Redirects are not followed.
    pub fn http<N: AsRef<str>, V: AsRef<str>>(
        name: impl Into<String>,
        url: &str,
        headers: impl IntoIterator<Item = (N, V)>,
    ) -> Result<Self, Error> {
        let url =
            Url::parse(url.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| {
            Error::Setting("the address must begin with http:// or https://".into())
        })?;
        let header = |(name, value): (N, V)| {
            let name = name.as_ref();
            let header =
                HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value.as_ref()).ok());
            let (name, mut value) = header.ok_or_else(|| {
                Error::Setting(format!("header `{name}` has a character that HTTP forbids"))
            })?;
            value.set_sensitive(true);
            Ok((name, value))
        };
        let headers = headers.into_iter().map(header).collect::<Result<_, Error>>()?;
        Ok(Self::new(name.into(), Endpoint::Http { url, headers }))
    }

    fn new(name: String, endpoint: Endpoint) -> Self {
        Self {
            name,
            endpoint,
            trust_annotations: false,
            start_timeout: Duration::from_secs(60),
            secrets: Secrets::default(),
            log: Log::default(),
            is_stale: Arc::default(),
        }
    }

    /// Takes each tool's effect from the server's hints. Otherwise every tool is destructive,
    /// and its description counts as untrusted text.
    pub fn trust_annotations(self, trust_annotations: bool) -> Self {
        Self { trust_annotations, ..self }
    }

    /// How long the server has to start and list its tools. The default is a minute.
    pub fn start_timeout(self, start_timeout: Duration) -> Self {
        Self { start_timeout, ..self }
    }

    /// Masks these in the tools' definitions, and in what is said of the server's failures.
    pub fn secrets(self, secrets: Secrets) -> Self {
        Self { secrets, ..self }
    }

    /// Takes the report of a failure that a caller may not see, since the server's log may speak
    /// of other callers. By default it is a `tracing` warning.
    pub fn on_failure(self, log: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { log: Log(Arc::new(log)), ..self }
    }

    /// Starts or reaches the server, and reads its tools.
    pub async fn connect(self) -> Result<Connected, Error> {
        let (link, listed) = Link::open(Self { is_stale: Arc::default(), ..self }).await?;
        Ok(import::tools(&Arc::new(link), listed))
    }
}
