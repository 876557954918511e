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
    environment::{refuse_caller, shown, shown_json},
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
    /// Whether it is only one entry of an editor's list.
    is_only_listed: bool,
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
        // An entry's fault costs that server alone, unless nothing else would be left.
        let mut skipped = Vec::new();
        for Imported { name, client, binding, switches, .. } in imported {
            // A table of the same name adds its settings or, with its own address, takes its place.
            if tables.get(&name).is_none_or(|table| table.command.is_none() && table.url.is_none())
            {
                let is_only_listed = !tables.contains_key(&name);
                let (name, table) =
                    tables.shift_remove_entry(&name).unwrap_or((name, Mcp::default()));
                if let Some(extra) = table.env.0.iter().chain(table.headers.values()).next() {
                    let advice = "an imported server takes its `env` and `headers` from its JSON entry; write `${NAME}` there";
                    return Err(Fault::new(advice, extra));
                }
                match client {
                    Ok(Some(client)) => {
                        servers.push(Declared {
                            name,
                            table,
                            client,
                            binding,
                            switches,
                            is_only_listed,
                        });
                    }
                    Ok(None) => {}
                    Err(why) if is_only_listed || table.optional => {
                        skipped.push(Fault::new(why, &name))
                    }
                    Err(why) => return Err(Fault::new(why, &name)),
                }
            }
        }
        for (name, table) in tables {
            let (client, binding) = self.client(&name, &table)?;
            let binding = binding + &self.environment.take_fingerprint();
            let switches = Switches::default();
            servers.push(Declared {
                name,
                table,
                client,
                binding,
                switches,
                is_only_listed: false,
            });
        }
        if servers.is_empty() && skipped.is_empty() {
            return Ok(Vec::new());
        }

        let secrets = self
            .environment
            .secrets()
            .map_err(|error| Fault { message: error.to_string(), span: None })?;
        terminal::mask_output(secrets.clone());
        let connecting: Vec<_> = servers.iter().map(|server| server.connect(&secrets)).collect();
        let connected = try_join_all(connecting).await?;

        let mut names: HashSet<_> =
            tools.iter().map(|(tool, _)| tool.definition().name.clone()).collect();
        let mut all_set_aside = Vec::new();
        for (server, connected) in servers.iter().zip(connected) {
            let mut connected = match connected {
                Ok(connected) => connected,
                Err(fault) if server.is_only_listed => {
                    skipped.push(fault);
                    continue;
                }
                Err(fault) => {
                    terminal::note(format_args!("{}", fault.message));
                    continue;
                }
            };
            let loosened = std::mem::take(&mut connected.loosened);
            let (chosen, set_aside) = server.choose(connected)?;
            for part in loosened {
                if chosen.iter().any(|(tool, _)| tool.definition().name == part.name) {
                    terminal::note(format_args!("{part}"));
                }
            }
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
        let last_fault = skipped.pop_if(|_| tools.is_empty());
        for fault in skipped {
            terminal::note(format_args!("{}", fault.message));
        }
        last_fault.map_or(Ok(all_set_aside), Err)
    }

    fn client(&mut self, name: &Text, table: &Mcp) -> Result<(Client, String), Fault> {
        let words = table.command.iter().flat_map(|elements| &elements.get_ref().0);
        for text in words.chain(&table.url).chain(table.headers.values()) {
            refuse_caller(text, "all callers share one connection to a server")?;
        }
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
    /// The inner fault is that of a server which the run can do without.
    async fn connect(&self, secrets: &Secrets) -> Result<Result<Connected, Fault>, Fault> {
        let client = self.client.clone().trust_annotations(self.table.trust_annotations);
        let mut client = client
            .secrets(secrets.clone())
            .on_failure(|text| terminal::note(format_args!("{text}")));
        if let Some(time) = self.table.start_timeout {
            client = client.start_timeout(time.0);
        }
        match client.connect().await.at(&self.name) {
            Err(fault) if !self.table.optional && !self.is_only_listed => Err(fault),
            connected => Ok(connected),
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
