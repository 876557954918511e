//! The APIs that Haft speaks, and where their addresses and keys come from.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::{
    Provider, Rules,
    dialect::{self, Dialect},
    rules,
};
use crate::BuildError;

/// An HTTP API for models. It parses from and displays as the prefix of a model's name in a
/// manifest, such as `openai-chat`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Api {
    /// Anthropic Messages.
    Anthropic,
    /// OpenAI Responses.
    OpenAi,
    /// Chat Completions, at OpenAI or any compatible server.
    #[serde(rename = "openai-chat")]
    OpenAiChat,
    /// Chat Completions at a local Ollama.
    Ollama,
    /// Gemini's `generateContent`.
    Gemini,
}

struct Profile {
    name: &'static str,
    /// As the OpenTelemetry conventions name it.
    vendor: &'static str,
    base_url: &'static str,
    base_url_variables: &'static [&'static str],
    /// The first that is set is used. One that ends in `_TOKEN` holds a bearer token.
    key_variables: &'static [&'static str],
    /// For a server that drops what does not fit its window, and says nothing.
    advice_on_cut_prompts: Option<&'static str>,
    dialect: &'static dyn Dialect,
    rules: &'static Rules,
}

const OPENAI: Profile = Profile {
    name: "openai",
    vendor: "openai",
    base_url: "https://api.openai.com/v1",
    base_url_variables: &["OPENAI_BASE_URL"],
    key_variables: &["OPENAI_API_KEY"],
    advice_on_cut_prompts: None,
    dialect: &dialect::Responses,
    rules: &rules::OPENAI,
};
const OPENAI_CHAT: Profile =
    Profile { name: "openai-chat", dialect: &dialect::Chat, rules: &rules::OPENAI_CHAT, ..OPENAI };
const OLLAMA: Profile = Profile {
    name: "ollama",
    vendor: "ollama",
    base_url: "http://localhost:11434/v1",
    base_url_variables: &["OLLAMA_BASE_URL"],
    key_variables: &[],
    advice_on_cut_prompts: Some("start Ollama with a larger OLLAMA_CONTEXT_LENGTH"),
    ..OPENAI_CHAT
};
const ANTHROPIC: Profile = Profile {
    name: "anthropic",
    vendor: "anthropic",
    base_url: "https://api.anthropic.com",
    base_url_variables: &["ANTHROPIC_BASE_URL"],
    key_variables: &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"],
    advice_on_cut_prompts: None,
    dialect: &dialect::Messages,
    rules: &rules::ANTHROPIC,
};
const GEMINI: Profile = Profile {
    name: "gemini",
    vendor: "gcp.gemini",
    base_url: "https://generativelanguage.googleapis.com",
    base_url_variables: &["GOOGLE_GEMINI_BASE_URL", "GEMINI_BASE_URL"],
    key_variables: &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
    advice_on_cut_prompts: None,
    dialect: &dialect::GenerateContent,
    rules: &rules::GEMINI,
};

impl Api {
    /// Every API.
    pub const ALL: [Self; 5] =
        [Self::Anthropic, Self::OpenAi, Self::OpenAiChat, Self::Ollama, Self::Gemini];

    fn profile(self) -> &'static Profile {
        match self {
            Self::Anthropic => &ANTHROPIC,
            Self::OpenAi => &OPENAI,
            Self::OpenAiChat => &OPENAI_CHAT,
            Self::Ollama => &OLLAMA,
            Self::Gemini => &GEMINI,
        }
    }

    /// A provider for showing [request bodies](Provider::request_body), with no model or server.
    pub fn offline(self) -> Result<Provider, BuildError> {
        Provider::new(self, "http://haft.invalid", "model")
    }

    /// Connects to `model`.
    ///
    /// Without `base_url`, the address comes from the vendor's `*_BASE_URL` variable, or is the
    /// vendor's own. Without `key`, the vendor's `*_API_KEY` is sent to those two addresses, and
    /// to no other.
    pub fn connect(
        self,
        model: &str,
        base_url: Option<&str>,
        key: Option<&str>,
    ) -> Result<Provider, BuildError> {
        let profile = self.profile();
        let from_env = self.base_url_from_env();
        let base_url = base_url.or(from_env.as_deref()).unwrap_or(profile.base_url);
        let is = |other: &str| other.trim_end_matches('/') == base_url.trim_end_matches('/');
        let provider = Provider::new(self, base_url, model)?;
        if let Some(key) = key {
            return provider.api_key(key);
        }
        if !is(profile.base_url) && !from_env.as_deref().is_some_and(is) {
            return Ok(provider);
        }
        match profile.key_variables {
            [variable, ..] if is(profile.base_url) && self.key_from_env().is_none() => {
                Err(BuildError::MissingKey { variable })
            }
            _ => provider.key_from_env(),
        }
    }

    fn key_from_env(self) -> Option<(&'static str, String)> {
        self.key_variables().iter().find_map(|name| Some((*name, variable(name)?)))
    }

    /// The address in the vendor's `*_BASE_URL` variable, if that is set.
    pub fn base_url_from_env(self) -> Option<String> {
        self.profile().base_url_variables.iter().find_map(|name| variable(name))
    }

    /// The vendor's own address.
    pub fn default_base_url(self) -> &'static str {
        self.profile().base_url
    }

    /// The environment variables that may hold the vendor's key.
    pub fn key_variables(self) -> &'static [&'static str] {
        self.profile().key_variables
    }

    /// What this API accepts in a tool's definition.
    pub fn rules(self) -> &'static Rules {
        self.profile().rules
    }

    pub(super) fn dialect(self) -> &'static dyn Dialect {
        self.profile().dialect
    }

    /// Whether it can be asked to [keep the history](Provider::server_history).
    pub fn can_keep_history(self) -> bool {
        self.dialect().threads().is_some()
    }

    pub(super) fn vendor(self) -> &'static str {
        self.profile().vendor
    }

    pub(super) fn advice_on_cut_prompts(self) -> Option<&'static str> {
        self.profile().advice_on_cut_prompts
    }
}

impl Provider {
    /// Sends the key in the vendor's [variables](Api::key_variables), if one is set.
    pub fn key_from_env(self) -> Result<Self, BuildError> {
        match self.api().key_from_env() {
            Some((name, key)) if name.ends_with("_TOKEN") => {
                self.credential("authorization", "Bearer ", &key)
            }
            Some((_, key)) => self.api_key(&key),
            None => Ok(self),
        }
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

impl fmt::Display for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.profile().name)
    }
}

impl FromStr for Api {
    type Err = BuildError;

    fn from_str(name: &str) -> Result<Self, BuildError> {
        let named = |api: &Self| api.profile().name.eq_ignore_ascii_case(name);
        Self::ALL.into_iter().find(named).ok_or_else(|| {
            let known = crate::text::quoted(Self::ALL.map(|api| api.profile().name));
            BuildError::Setting(format!("unknown provider `{name}`; the providers are {known}"))
        })
    }
}

macro_rules! entry_points {
    ($($(#[$doc:meta])* $api:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Debug)]
        pub enum $api {}

        impl $api {
            /// The model at the vendor's address, or at that of its `*_BASE_URL` variable, with
            /// the key from the environment.
            pub fn from_env(model: &str) -> Result<Provider, BuildError> {
                Api::$api.connect(model, None, None)
            }

            /// The model at the vendor's address, or at that of its `*_BASE_URL` variable, with
            /// this key.
            pub fn with_key(model: &str, key: &str) -> Result<Provider, BuildError> {
                Api::$api.connect(model, None, Some(key))
            }

            /// The model at another address. It gets no key unless [`Provider::api_key`] gives
            /// one.
            pub fn at(base_url: &str, model: &str) -> Result<Provider, BuildError> {
                Provider::new(Api::$api, base_url, model)
            }
        }
    )*};
}

entry_points! {
    /// Anthropic Messages. Reads `ANTHROPIC_API_KEY`; the address has no `/v1`.
    Anthropic,
    /// OpenAI Responses. Reads `OPENAI_API_KEY`; the address ends in `/v1`.
    OpenAi,
    /// Chat Completions. Reads `OPENAI_API_KEY`; the address ends in `/v1`.
    OpenAiChat,
    /// Chat Completions at `http://localhost:11434/v1`, with no key.
    Ollama,
    /// Gemini. Reads `GEMINI_API_KEY`; the address has no `/v1beta`.
    Gemini,
}
