//! The manifest's keys.

use std::num::NonZeroU32;

use haft::Value;
use indexmap::IndexMap;
use serde::Deserialize;
use toml::Spanned;

pub use crate::values::Text;
use crate::values::{AnyCase, Elements, Interval, NameOrTable, Switch, Variables};

/// Declares a table that also has the keys of [`Settings`]. Serde's `flatten` would accept
/// unknown keys, and lose the places of known ones.
macro_rules! with_settings {
    (pub struct $name:ident { $($fields:tt)* }) => {
        #[derive(Default, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name {
            $($fields)*
            pub effect: Option<AnyCase>,
            timeout: Option<Interval>,
            max_output: Option<usize>,
            cache: Option<Interval>,
            retries: Option<u32>,
            roles: Option<Vec<String>>,
            untrusted: Option<bool>,
            outbound: Option<bool>,
            private: Option<bool>,
        }

        impl $name {
            pub fn settings(&self) -> Settings {
                let Self { timeout, max_output, cache, retries, untrusted, outbound, private, .. } = *self;
                Settings { timeout, max_output, cache, retries, roles: self.roles.clone(), untrusted, outbound, private }
            }
        }
    };
}

/// What any tool may set.
#[derive(Clone)]
pub struct Settings {
    pub timeout: Option<Interval>,
    pub max_output: Option<usize>,
    pub cache: Option<Interval>,
    pub retries: Option<u32>,
    pub roles: Option<Vec<String>>,
    pub untrusted: Option<bool>,
    pub outbound: Option<bool>,
    pub private: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct File {
    pub model: Option<Text>,
    pub system: Option<Text>,
    pub base_url: Option<Text>,
    pub api_key: Option<Text>,
    pub max_tokens: Option<NonZeroU32>,
    pub parallel_calls: Option<bool>,
    pub retries: Option<u32>,
    pub stall_timeout: Option<Interval>,
    pub strict: Option<bool>,
    pub headers: IndexMap<String, Text>,
    pub request: Option<Spanned<serde_json::Map<String, Value>>>,
    pub fallback: Vec<Spanned<NameOrTable<Fallback>>>,
    pub history: Option<Text>,
    pub context: Context,
    pub prices: IndexMap<Text, haft::model::Price>,
    pub allow: Vec<Text>,
    pub rules: Vec<Spanned<Rule>>,
    pub secrets: Vec<Text>,
    pub limits: Limits,
    pub tools: IndexMap<Text, Tool>,
    pub shell: Option<Spanned<Shell>>,
    pub files: Option<Spanned<Files>>,
    pub mcp: IndexMap<Text, Mcp>,
    /// A JSON file of another client.
    pub mcp_servers: Option<Text>,
    pub search: Option<Switch<Search>>,
    pub serve: Serve,
    pub lint: Lint,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fallback {
    pub model: Text,
    pub base_url: Option<Text>,
    pub api_key: Option<Text>,
    #[serde(default)]
    pub headers: IndexMap<String, Text>,
    pub request: Option<Spanned<serde_json::Map<String, Value>>>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Context {
    pub window: Option<NonZeroU32>,
    pub compact: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    pub allow: Option<Text>,
    pub ask: Option<Text>,
    pub deny: Option<Text>,
    pub when: Option<Spanned<serde_json::Map<String, Value>>>,
    pub times: Option<u32>,
    pub name: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Limits {
    max_rounds: Option<u32>,
    max_errors_in_a_row: Option<NonZeroU32>,
    max_repeats: Option<NonZeroU32>,
    max_total_tokens: Option<u64>,
    max_time: Option<Interval>,
    max_cost: Option<f64>,
}

impl From<Limits> for haft::Limits {
    fn from(limits: Limits) -> Self {
        let default = Self::default();
        Self {
            max_rounds: limits.max_rounds.unwrap_or(default.max_rounds),
            max_errors_in_a_row: limits
                .max_errors_in_a_row
                .map_or(default.max_errors_in_a_row, Into::into),
            max_repeats: limits.max_repeats.map_or(default.max_repeats, Into::into),
            max_total_tokens: limits.max_total_tokens,
            max_time: limits.max_time.map(|time| time.0),
            max_cost: limits.max_cost,
        }
    }
}

with_settings! {
    pub struct Tool {
        pub description: Option<Text>,
        /// These two are a table, or the name of a JSON file.
        pub parameters: Option<Spanned<Value>>,
        pub returns: Option<Spanned<Value>>,
        pub examples: Option<Spanned<Vec<Value>>>,

        pub command: Option<Spanned<Elements>>,
        pub env: Variables,
        pub sandbox: Option<Switch<Sandbox>>,
        pub network: Option<bool>,
        pub sql: Option<Spanned<Sql>>,
        pub http: Option<Spanned<Http>>,
        pub email: Option<Spanned<Email>>,
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sandbox {
    pub root: Option<Text>,
    pub network: bool,
    pub readable: Vec<Text>,
    pub writable: Vec<Text>,
    pub limits: ResourceLimits,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ResourceLimits {
    pub memory_mib: Option<NonZeroU32>,
    pub processes: Option<NonZeroU32>,
    pub file_size_mib: Option<NonZeroU32>,
}

with_settings! {
    pub struct Shell {
        pub root: Option<Text>,
        pub sandbox: Option<bool>,
        pub network: bool,
        pub readable: Vec<Text>,
        pub writable: Vec<Text>,
        pub limits: ResourceLimits,
    }
}

with_settings! {
    pub struct Files {
        pub root: Option<Text>,
        pub readable: Vec<Text>,
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sql {
    pub database: Text,
    pub query: Option<Text>,
    pub max_rows: Option<NonZeroU32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Http {
    pub method: Option<String>,
    pub url: Text,
    #[serde(default)]
    pub query: IndexMap<String, Spanned<Value>>,
    #[serde(default)]
    pub headers: IndexMap<String, Text>,
    pub body: Option<Spanned<Value>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Email {
    pub server: Text,
    pub from: Text,
    pub allow: Vec<Text>,
}

with_settings! {
    pub struct Mcp {
        pub command: Option<Spanned<Elements>>,
        pub env: Variables,
        pub url: Option<Text>,
        pub headers: IndexMap<String, Text>,
        pub start_timeout: Option<Interval>,
        /// Whether the manifest works without it.
        pub optional: bool,
        pub trust_annotations: bool,
        pub include: Option<Vec<Text>>,
        pub exclude: Vec<Text>,
        pub tools: IndexMap<Text, McpTool>,
    }
}

with_settings! {
    pub struct McpTool {
        pub description: Option<Text>,
        pub examples: Option<Spanned<Vec<Value>>>,
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Search {
    pub threshold: Option<usize>,
    pub keep: Vec<Text>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Serve {
    pub instructions: Option<Text>,
    pub hosts: Vec<String>,
    pub origins: Vec<String>,
    pub callers: IndexMap<String, ServedCaller>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ServedCaller {
    pub token: Text,
    #[serde(default)]
    pub roles: Vec<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Lint {
    pub ignore: Vec<Text>,
    pub deny_warnings: bool,
}
