//! Models behind an HTTP API.
//!
//! Transport, retries, event framing and call assembly are written once. A dialect is only a
//! mapping between Haft's messages and one vendor's JSON.

mod api;
mod arguments;
mod assembly;
mod body;
mod chunks;
mod dialect;
mod failure;
mod json;
mod lower;
mod reader;
mod respond;
mod rules;
mod sse;
mod strict;
mod target;
mod thread;
mod tools;
mod transport;
mod workaround;

use std::{fmt, sync::Arc, time::Duration};

pub use api::{Anthropic, Api, Gemini, Ollama, OpenAi, OpenAiChat};
pub use dialect::FOREIGN_SIGNATURE;
use reqwest::{
    Client, Url,
    header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue},
};
pub use rules::{Rules, StrictRules};
use serde_json::{Map, Value};

use crate::{BuildError, Secrets, model::ModelInfo};
use target::Target;
use workaround::{Learned, Workarounds};

const MIN_KEY_LENGTH: usize = 8;

/// A model behind one of the HTTP [`Api`]s. Start from [`Anthropic`], [`OpenAi`],
/// [`OpenAiChat`], [`Ollama`] or [`Gemini`].
///
/// Clones share their connections, and what they have learned about the server.
#[derive(Clone)]
#[must_use]
pub struct Provider(Arc<Config>);

#[derive(Clone)]
struct Config {
    target: Arc<Target>,
    /// The target as a run records it.
    info: Arc<ModelInfo>,
    /// For whole replies and for streams.
    urls: [Url; 2],
    client: Client,
    headers: HeaderMap,
    /// The key, which some servers repeat in their errors.
    key: Secrets,
    retries: Option<u32>,
    stall_timeout: Duration,
    /// What the user has turned off, and what the server turned out to refuse.
    chosen: Workarounds,
    learned: Arc<Learned>,
}

impl Provider {
    fn new(api: Api, base_url: &str, model: &str) -> Result<Self, BuildError> {
        if model.trim().is_empty() {
            return Err(BuildError::Setting("the model's name is empty".into()));
        }
        let [whole, streamed] = [false, true].map(|stream| endpoint(api, base_url, model, stream));
        let whole = whole?;
        let streamed = streamed?;
        let client = crate::http::client_for(&whole).build().map_err(|error| {
            BuildError::Setting(format!("cannot set up HTTP: {}", crate::text::with_causes(&error)))
        })?;
        let target = Target {
            api,
            model: model.to_owned(),
            origin: format!("{api}@{}", whole.host_str().unwrap_or_default()).into(),
            at_vendor: whole.scheme() == "https"
                && whole.as_str().starts_with(api.default_base_url()),
            fields: Map::new(),
            server_history: false,
        };
        let config = Config {
            info: target.info().into(),
            target: target.into(),
            urls: [whole, streamed],
            client,
            headers: [(CONTENT_TYPE, HeaderValue::from_static("application/json"))]
                .into_iter()
                .collect(),
            key: Secrets::default(),
            retries: None,
            stall_timeout: Duration::from_secs(300),
            chosen: Workarounds::default(),
            learned: Arc::default(),
        };
        let mut provider = Self(config.into());
        for (name, value) in api.dialect().headers() {
            provider = provider.header(name, value)?;
        }
        Ok(provider)
    }

    fn with(mut self, change: impl FnOnce(&mut Config)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    /// The API that it speaks.
    pub fn api(&self) -> Api {
        self.0.target.api
    }

    /// Sends this key, in the header that the API takes it in.
    pub fn api_key(self, key: &str) -> Result<Self, BuildError> {
        let (name, prefix) = self.api().dialect().key_header();
        self.credential(name, prefix, key)
    }

    fn credential(self, name: &str, prefix: &str, key: &str) -> Result<Self, BuildError> {
        // Local servers are given a word, such as `none`, in place of a key.
        let masked = Secrets::new((key.trim().len() >= MIN_KEY_LENGTH).then_some(("key", key)))?;
        self.with(|config| config.key = masked).header(name, &format!("{prefix}{}", key.trim()))
    }

    /// Sends a header with every request, in place of any that Haft sets under that name.
    pub fn header(self, name: &str, value: &str) -> Result<Self, BuildError> {
        let invalid = |part| {
            BuildError::Setting(format!(
                "the {part} of header `{name}` has a character that HTTP forbids"
            ))
        };
        let header = HeaderName::try_from(name).map_err(|_| invalid("name"))?;
        let mut value = HeaderValue::try_from(value).map_err(|_| invalid("value"))?;
        value.set_sensitive(true);
        Ok(self.with(|config| drop(config.headers.insert(header, value))))
    }

    /// Adds a field to every request's body, such as `thinking` or `temperature`.
    ///
    /// An object is merged into one that Haft sets, and `null` removes the field. `tools` are
    /// added after Haft's, for the provider's own tools. The history cannot be replaced.
    pub fn field(self, name: impl Into<String>, value: Value) -> Self {
        self.with(|config| {
            Arc::make_mut(&mut config.target).fields.insert(name.into(), value);
            config.info = config.target.info().into();
        })
    }

    /// Has the server keep the conversation, so that each request holds only what is new. It
    /// fails for an API other than Anthropic's Messages and OpenAI's Responses.
    pub fn server_history(self) -> Result<Self, BuildError> {
        if !self.api().can_keep_history() {
            let api = self.api();
            let message =
                format!("`{api}:` servers keep no history; `anthropic:` and `openai:` do");
            return Err(BuildError::Setting(message));
        }
        Ok(self.with(|config| {
            Arc::make_mut(&mut config.target).server_history = true;
            config.info = config.target.info().into();
        }))
    }

    /// How often a request is sent again after a failure that waiting may cure. The default is 2,
    /// and 7 while the server says that it is overloaded.
    pub fn retries(self, retries: u32) -> Self {
        self.with(|config| config.retries = Some(retries))
    }

    /// How long a stream may be silent before it is retried. The default is five minutes. A
    /// reply that is not streamed has twice as long, and a stream of pings three times.
    pub fn stall_timeout(self, timeout: Duration) -> Self {
        self.with(|config| config.stall_timeout = timeout)
    }

    /// Whether tools whose schemas fit the provider's strict mode use it. On by default.
    pub fn strict(self, on: bool) -> Self {
        self.with(|config| config.chosen.set(Workarounds::NO_STRICT, !on))
    }

    /// Whether requests carry prompt-cache markers, where the API needs them. On by default.
    pub fn prompt_caching(self, on: bool) -> Self {
        self.with(|config| config.chosen.set(Workarounds::NO_CACHE_MARKERS, !on))
    }
}

fn endpoint(api: Api, base_url: &str, model: &str, stream: bool) -> Result<Url, BuildError> {
    let invalid = || {
        BuildError::Setting(
            "the base URL must be an address that begins with http:// or https://".into(),
        )
    };
    let url =
        Url::parse(base_url.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = url.ok_or_else(invalid)?;
    let dialect = api.dialect();
    url.path_segments_mut()
        .map_err(|()| invalid())?
        .pop_if_empty()
        .extend(dialect.path(model, stream));
    if let Some((name, value)) = dialect.query(stream) {
        url.query_pairs_mut().append_pair(name, value);
    }
    Ok(url)
}

impl fmt::Debug for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Provider({} at {})", self.0.target.model, self.0.target.origin)
    }
}
