//! Two fixed tools that stand in for a catalogue too large to show.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
};

use async_trait::async_trait;
use globset::GlobSet;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Candidate, Derived, ToolSet, glob_set};
use crate::{
    BuildError, Context, Definition, Effect, Output, Scope, Tool, ToolCall, ToolError,
    search::Index,
};

/// The tool through which a model calls those that it found by searching.
const CALL_TOOL: &str = "call_tool";
const DEFAULT_MATCHES: usize = 5;
const MAX_MATCHES: usize = 20;
/// A definition that is cut cannot be called, so the usual cap on output is too low.
const MAX_OUTPUT: usize = 200_000;
const MAX_GROUPS_NAMED: usize = 30;

/// When a set offers `search_tools` and `call_tool` in place of its tools. The two never
/// change, so the prompt cache and thinking blocks stay valid.
#[derive(Clone, Debug)]
pub struct Search {
    /// The size of a caller's definitions, in bytes, past which they are not shown. The default
    /// is 40,000, which is about 10,000 tokens.
    pub threshold: usize,
    /// Globs of the tools that are shown all the same.
    pub keep: Vec<String>,
}

impl Search {
    /// The name of the tool that searches.
    pub const TOOL: &str = "search_tools";
}

impl Default for Search {
    fn default() -> Self {
        Self { threshold: 40_000, keep: Vec::new() }
    }
}

pub(super) struct Searchable<S> {
    inner: S,
    threshold: usize,
    keep: GlobSet,
    derived: Derived,
}

impl<S: ToolSet> Searchable<S> {
    pub fn new(inner: S, Search { threshold, keep }: Search) -> Result<Self, BuildError> {
        Ok(Self { inner, threshold, keep: glob_set("keep", &keep)?, derived: Derived::default() })
    }
}

#[async_trait]
impl<S: ToolSet> ToolSet for Searchable<S> {
    fn tools(&self) -> Arc<[Tool]> {
        self.derived.get(std::iter::once(self.inner.tools()), |sources| {
            let inner = &sources[0];
            if !exceeds(self.threshold, inner.iter()) {
                return inner.clone();
            }
            inner.iter().cloned().chain(Catalog::new(inner.clone()).search_tools()).collect()
        })
    }

    async fn refresh(&self) {
        self.inner.refresh().await;
    }

    fn offer(&self, tools: &[Candidate<'_>]) -> Vec<Arc<Definition>> {
        let (auxiliary, own): (Vec<Candidate>, Vec<_>) =
            tools.iter().partition(|it| it.tool.auxiliary);
        let mut offered = self.inner.offer(&own);
        let [search, call] = auxiliary[..] else { return offered };
        // Tools that come and go within a run must not change what is shown.
        let weighed = own.iter().filter(|it| it.exists || it.tool.is_conditional());
        if exceeds(self.threshold, weighed.map(|it| it.tool)) {
            let lasting = own.iter().filter(|it| it.exists && !it.tool.is_conditional());
            let lasting: Vec<_> = lasting.map(|it| it.tool).collect();
            offered.retain(|tool| self.keep.is_match(&tool.name));
            offered.push(with_outline(&search.tool.definition, &lasting));
            offered.push(call.tool.definition.clone());
        }
        offered
    }

    fn resolve(&self, call: &ToolCall) -> Option<ToolCall> {
        let is_searched = || self.tools().last().is_some_and(|tool| tool.auxiliary);
        if call.name != CALL_TOOL || !is_searched() {
            return self.inner.resolve(call);
        }
        let outer = call.arguments.as_object()?;
        if outer.keys().any(|key| key != "name" && key != "arguments") {
            return None;
        }
        let arguments = outer.get("arguments").cloned().unwrap_or_default();
        let inner = ToolCall::new(outer.get("name")?.as_str()?, arguments);
        Some(ToolCall { id: call.id.clone(), ..inner })
    }
}

/// Tools that are indexed on the first search.
pub(crate) struct Catalog {
    tools: Arc<[Tool]>,
    index: OnceLock<Index>,
}

#[derive(Deserialize)]
struct Query {
    query: String,
    limit: Option<usize>,
}

impl Catalog {
    pub fn new(tools: Arc<[Tool]>) -> Arc<Self> {
        Arc::new(Self { tools, index: OnceLock::new() })
    }

    pub fn search(&self, query: &str, limit: usize, scope: &Scope) -> Vec<Arc<Definition>> {
        let index = self.index.get_or_init(|| Index::new(self.tools.iter().map(Tool::definition)));
        let is_listed = |at: usize| !self.tools[at].auxiliary && self.tools[at].exists_in(scope);
        let found = index.search(query, limit, is_listed);
        found.into_iter().map(|at| self.tools[at].definition.clone()).collect()
    }

    /// The tool that searches and the tool that calls.
    fn search_tools(self: &Arc<Self>) -> [Tool; 2] {
        let catalog = self.clone();
        let search = move |arguments, context: Context| {
            let found = serde_json::from_value(arguments).map(|Query { query, limit }| {
                describe(&catalog.search(&query, limit.unwrap_or(DEFAULT_MATCHES), &context))
            });
            async { Ok(found?) }
        };
        let search = Tool::new(
            Search::TOOL,
            "Finds tools by what they do. Use it before you say that something cannot be done. \
             Returns the best matches, each with its name and the schema of its arguments, or says \
             that none matched. Run a match with `call_tool`.",
            Effect::Read,
            json!({"required": ["query"], "properties": {
                "query": {"type": "string", "description": "The task in a few words, such as \"list open issues\", or a tool's name."},
                "limit": {"type": "integer", "minimum": 1, "maximum": MAX_MATCHES, "default": DEFAULT_MATCHES, "description": "How many matches to return."},
            }}),
            search,
        );
        // A call that names a tool is resolved, and never gets here.
        let refuse = |_, _| async { Err::<(), _>(ToolError::new("Name the tool to run.")) };
        let call = Tool::new(
            CALL_TOOL,
            "Runs a tool that `search_tools` found, and returns that tool's result. Search first \
             if you have not seen the tool's schema.",
            // To an MCP client, it can do whatever any tool can.
            Effect::Destructive,
            json!({"required": ["name"], "properties": {
                "name": {"type": "string", "description": "The tool's exact name."},
                "arguments": {"type": "object", "additionalProperties": true, "description": "The tool's arguments, as its schema asks."},
            }}),
            refuse,
        );
        [search.max_output(MAX_OUTPUT), call.untrusted(false)].map(|mut tool| {
            tool.auxiliary = true;
            tool
        })
    }
}

fn describe(found: &[Arc<Definition>]) -> Output {
    if found.is_empty() {
        return Output::trusted("No tool matches. Try other words.");
    }
    let listed = found.iter().map(|tool| tool.shown()).collect::<Value>().to_string();
    if found.iter().any(|tool| tool.untrusted_definition) {
        listed.into()
    } else {
        Output::trusted(listed)
    }
}

/// Whether these definitions take more than `threshold` bytes, or are more than some API takes.
fn exceeds<'a>(threshold: usize, tools: impl Iterator<Item = &'a Tool>) -> bool {
    let max_tools = crate::provider::Api::OpenAiChat.rules().max_tools;
    let mut bytes = 0;
    for (before, tool) in tools.enumerate() {
        bytes += tool.definition.shown().to_string().len();
        if bytes > threshold || (before == max_tools && threshold <= Search::default().threshold) {
            return true;
        }
    }
    false
}

/// Tells the model roughly what a search can find: the commonest first words of the names.
fn with_outline(search: &Definition, hidden: &[&Tool]) -> Arc<Definition> {
    let mut groups = BTreeMap::new();
    for name in hidden.iter().map(|tool| &tool.definition.name) {
        *groups.entry(name.split(['_', '.', '-']).next().unwrap_or(name)).or_insert(0) += 1;
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    let named = groups.iter().take(MAX_GROUPS_NAMED).map(|(name, n)| format!("{name} ({n})"));
    let description = format!(
        "{} There are {} tools. Their names begin with: {}{}.",
        search.description,
        hidden.len(),
        named.collect::<Vec<_>>().join(", "),
        if groups.len() > MAX_GROUPS_NAMED { " and more" } else { "" },
    );
    Arc::new(Definition { description, ..search.clone() })
}
