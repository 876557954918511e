//! Starts the servers that `[mcp.NAME]` tables declare, and settles which tools they give.

use std::collections::HashSet;

use futures_util::future::try_join_all;
use globset::{Glob, GlobMatcher};
use haft::{
    Secrets, Tool,
    text::{near_names, quoted},
};
use haft_mcp::{Client, Command, Connected, SetAside};
use indexmap::IndexMap;

use super::{
    Loader,
    environment::{shown, shown_json},
    fault::{At, Fault, Span},
    format::{Mcp, Text},
    imported::{Imported, Switches},
    tool::command_binding,
};
use crate::terminal;

/// Tools, each with the place that declares it.
type Chosen = Vec<(Tool, Span)>;

struct Declared {
    name: Text,
    table: Mcp,
    client: Client,
    binding: String,
    switches: Switches,
}

impl Loader {
    /// Returns the tools that cannot be used.
    pub(super) async fn add_mcp_tools(
        &mut self,
        mut tables: IndexMap<Text, Mcp>,
        imported: Vec<Imported>,
        tools: &mut Chosen,
    ) -> Result<Vec<(SetAside, Span)>, Fault> {
        let mut servers = Vec::new();
        for Imported { name, client, binding, switches, .. } in imported {
            // A table of the same name adds its settings or, with its own address, takes its place.
            if tables.get(&name).is_none_or(|table| table.command.is_none() && table.url.is_none())
            {
                let (name, table) =
                    tables.shift_remove_entry(&name).unwrap_or((name, Mcp::default()));
                if let Some(extra) = table.env.0.iter().chain(table.headers.values()).next() {
                    let advice = "an imported server takes its `env` and `headers` from its JSON entry; write `${NAME}` there";
                    return Err(Fault::new(advice, extra));
                }
                servers.extend(client.map(|client| Declared {
                    name,
                    table,
                    client,
                    binding,
                    switches,
                }));
            }
        }
        for (name, table) in tables {
            let (client, binding) = self.client(&name, &table)?;
            let binding = binding + &self.environment.take_fingerprint();
            servers.push(Declared { name, table, client, binding, switches: Switches::default() });
        }
        if servers.is_empty() {
            return Ok(Vec::new());
        }

        let secrets = self.environment.secrets().at(&servers[0].name)?;
        let connecting: Vec<_> = servers.iter().map(|server| server.connect(&secrets)).collect();
        let connected = try_join_all(connecting).await?;

        let mut names: HashSet<_> =
            tools.iter().map(|(tool, _)| tool.definition().name.clone()).collect();
        let mut all_set_aside = Vec::new();
        for (server, connected) in servers.iter().zip(connected) {
            let Some(connected) = connected else { continue };
            let (chosen, set_aside) = server.choose(connected)?;
            for (tool, span) in chosen {
                let name = &tool.definition().name;
                match names.insert(name.clone()) {
                    true => tools.push((tool, span)),
                    false => terminal::note(format_args!(
                        "the MCP tool `{name}` is set aside: another tool has this name"
                    )),
                }
            }
            set_aside.iter().for_each(|tool| terminal::note(format_args!("{tool}")));
            all_set_aside.extend(set_aside.into_iter().map(|tool| (tool, server.name.span())));
        }
        Ok(all_set_aside)
    }

    fn client(&mut self, name: &Text, table: &Mcp) -> Result<(Client, String), Fault> {
        match (&table.command, &table.url) {
            (Some(elements), None) if table.headers.is_empty() => {
                let words = elements.get_ref().0.iter().map(|word| self.expand(word));
                let command =
                    Command::new(words.collect::<Result<Vec<_>, _>>()?).folder(&self.folder);
                let command = self.with_variables(command, &table.env.0)?;
                let binding = command_binding(elements.get_ref());
                Ok((Client::stdio(name.get_ref(), command), binding))
            }
            (None, Some(url)) if table.env.0.is_empty() => {
                let headers = self.headers(&table.headers)?;
                let client = Client::http(name.get_ref(), &self.expand(url)?, headers).at(name)?;
                Ok((client, haft::http::without_credentials(url.get_ref())))
            }
            _ => Err(Fault::new(
                format!(
                    "`[mcp.{}]` needs either a `command`, with any `env`, or a `url`, with any `headers`, or the name of a server in `mcp_servers`",
                    name.get_ref()
                ),
                name,
            )),
        }
    }
}

impl Declared {
    /// Gives `None` for an optional server that is not available.
    async fn connect(&self, secrets: &Secrets) -> Result<Option<Connected>, Fault> {
        let client = self.client.clone().trust_annotations(self.table.trust_annotations);
        let mut client = client
            .secrets(secrets.clone())
            .on_failure(|text| terminal::note(format_args!("{text}")));
        if let Some(time) = self.table.start_timeout {
            client = client.start_timeout(time.0);
        }
        match client.connect().await {
            Err(why) if self.table.optional => {
                terminal::note(format_args!("{why}"));
                Ok(None)
            }
            connected => connected.map(Some).at(&self.name),
        }
    }

    fn choose(
        &self,
        Connected { tools, mut set_aside, .. }: Connected,
    ) -> Result<(Chosen, Vec<SetAside>), Fault> {
        let usable = tools.iter().map(|tool| tool.definition().name.as_str());
        let listed: Vec<_> =
            usable.chain(set_aside.iter().map(|tool| tool.name.as_str())).collect();
        let patterns = |globs: &mut dyn Iterator<Item = &Text>| {
            globs.map(|glob| self.pattern(glob, &listed)).collect::<Result<Vec<_>, _>>()
        };
        let include =
            self.table.include.as_ref().map(|globs| patterns(&mut globs.iter())).transpose()?;
        let exclude = patterns(&mut self.table.exclude.iter())?;
        let overrides = patterns(&mut self.table.tools.keys())?;
        let wanted = |name: &str| {
            let any =
                |patterns: &Vec<Pattern>| patterns.iter().any(|pattern| pattern.matches(name));
            include.as_ref().is_none_or(any)
                && !any(&exclude)
                && self.switches.allow(&name[self.name.get_ref().len() + 1..])
        };

        let mut chosen = Vec::new();
        for mut tool in tools.into_iter().filter(|tool| wanted(&tool.definition().name)) {
            let (name, mut span) = (tool.definition().name.clone(), self.name.span());
            let own = overrides
                .iter()
                .zip(&self.table.tools)
                .filter(|(pattern, _)| pattern.matches(&name));
            let effect = own
                .clone()
                .filter_map(|(_, (_, own))| own.effect)
                .next_back()
                .or(self.table.effect);
            tool = effect.iter().fold(tool, |tool, effect| tool.effect(effect.0));
            let mut shared = self.table.settings();
            if tool.definition().effect != haft::Effect::Read {
                (shared.cache, shared.retries) = (None, None);
            }
            tool = shared.apply(tool.binding(&self.binding));
            for (_, (key, own)) in own {
                (tool, span) = (own.settings().apply(tool), key.span());
                tool = own
                    .description
                    .as_ref()
                    .map(shown)
                    .transpose()?
                    .into_iter()
                    .fold(tool, Tool::description);
                tool = own
                    .examples
                    .as_ref()
                    .map(shown_json)
                    .transpose()?
                    .into_iter()
                    .fold(tool, Tool::examples);
            }
            chosen.push((tool, span));
        }
        set_aside.retain(|tool| wanted(&tool.name));
        Ok((chosen, set_aside))
    }

    /// A glob that matches nothing is refused: a slip in `exclude` would leave a tool on offer.
    fn pattern(&self, glob: &Text, listed: &[&str]) -> Result<Pattern, Fault> {
        let prefix = self.name.get_ref().len() + 1;
        let own_names = || listed.iter().map(|name| &name[prefix..]);
        let matcher = Glob::new(glob.get_ref()).at(glob)?.compile_matcher();
        if own_names().any(|name| matcher.is_match(name)) {
            return Ok(Pattern { matcher, skip: prefix });
        } else if listed.iter().any(|name| matcher.is_match(name)) {
            return Ok(Pattern { matcher, skip: 0 });
        }
        let advice = match near_names(glob.get_ref(), own_names()) {
            near if near.is_empty() => {
                format!("its tools include {}", quoted(own_names().take(20)))
            }
            near => format!("did you mean {}?", quoted(near)),
        };
        Err(Fault::new(
            format!(
                "`{}` matches no tool of the server `{}`; {advice}",
                glob.get_ref(),
                self.name.get_ref()
            ),
            glob,
        ))
    }
}

/// A glob over the server's own names or, if none of those fits, over the names with the prefix.
struct Pattern {
    matcher: GlobMatcher,
    skip: usize,
}

impl Pattern {
    fn matches(&self, name: &str) -> bool {
        self.matcher.is_match(&name[self.skip..])
    }
}
