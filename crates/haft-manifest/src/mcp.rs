//! Starts the servers that `[mcp.NAME]` tables declare, and settles which tools they give.

use std::{collections::HashSet, sync::Arc};

use futures_util::future::try_join_all;
use globset::Glob;
use haft::{
    Secrets, Tool, ToolSet,
    text::{near_names, quoted},
};
use haft_mcp::{Client, Command, Connected, SetAside};
use indexmap::IndexMap;

use crate::{
    Loader,
    environment::{refuse_caller, shown, shown_json},
    fault::{At, Fault, Span},
    format::{Mcp, Text},
    imported::{Imported, Switches},
    loader::Notes,
    selection::{Override, Pattern, Selection},
    tool::command_binding,
};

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
    pub async fn add_mcp_tools(
        &mut self,
        mut tables: IndexMap<Text, Mcp>,
        imported: Vec<Imported>,
        tools: &mut Chosen,
        live: &mut Vec<Arc<dyn ToolSet>>,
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
                    Ok(None) => self.absent_servers.push(name.into_inner()),
                    Err(why) if is_only_listed || table.optional => {
                        self.absent_servers.push(name.get_ref().clone());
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
        let connecting: Vec<_> =
            servers.iter().map(|server| server.connect(&secrets, self.notes.clone())).collect();
        let connected = try_join_all(connecting).await?;

        let mut names: HashSet<_> =
            tools.iter().map(|(tool, _)| tool.definition().name.clone()).collect();
        let mut all_set_aside = Vec::new();
        for (server, connected) in servers.iter().zip(connected) {
            if connected.is_err() {
                self.absent_servers.push(server.name.get_ref().clone());
            }
            let connected = match connected {
                Ok(connected) => connected,
                Err(fault) if server.is_only_listed => {
                    skipped.push(fault);
                    continue;
                }
                Err(fault) => {
                    self.note(fault.message);
                    continue;
                }
            };
            let selection = server.selection(&connected)?;
            let Connected { tools: listed, mut set_aside, loosened, live: changing, .. } =
                connected;
            let chosen: Chosen = listed.into_iter().filter_map(|it| selection.apply(it)).collect();
            set_aside.retain(|tool| selection.wants(&tool.name));
            let taken = names.clone();
            live.push(Arc::new(changing.filter_map(move |tool| {
                let (tool, _) = selection.apply(tool)?;
                (!taken.contains(&tool.definition().name)).then_some(tool)
            })));
            for part in loosened {
                if chosen.iter().any(|(tool, _)| tool.definition().name == part.name) {
                    self.note(part);
                }
            }
            for (tool, span) in chosen {
                let name = &tool.definition().name;
                if names.insert(name.clone()) {
                    tools.push((tool, span))
                } else {
                    self.note(format_args!(
                        "the MCP tool `{name}` is set aside: another tool has this name"
                    ))
                }
            }
            for tool in &set_aside {
                self.note(tool);
            }
            all_set_aside.extend(set_aside.into_iter().map(|tool| (tool, server.name.span())));
        }
        let last_fault = skipped.pop_if(|_| tools.is_empty());
        for fault in skipped {
            self.note(fault.message);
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
    async fn connect(
        &self,
        secrets: &Secrets,
        notes: Notes,
    ) -> Result<Result<Connected, Fault>, Fault> {
        let client = self.client.clone().trust_annotations(self.table.trust_annotations);
        let mut client = client.secrets(secrets.clone()).on_failure(move |text| notes(text));
        if let Some(time) = self.table.start_timeout {
            client = client.start_timeout(time.0);
        }
        match client.connect().await.at(&self.name) {
            Err(fault) if !self.table.optional && !self.is_only_listed => Err(fault),
            connected => Ok(connected),
        }
    }

    fn selection(&self, connected: &Connected) -> Result<Selection, Fault> {
        let usable = connected.tools.iter().map(|tool| tool.definition().name.as_str());
        let listed: Vec<_> =
            usable.chain(connected.set_aside.iter().map(|tool| tool.name.as_str())).collect();
        let patterns = |globs: &[Text]| -> Result<Vec<_>, Fault> {
            globs.iter().map(|glob| self.pattern(glob, &listed)).collect()
        };
        let mut overrides = Vec::new();
        for (glob, table) in &self.table.tools {
            overrides.push(Override {
                pattern: self.pattern(glob, &listed)?,
                span: glob.span(),
                effect: table.effect.map(|effect| effect.0),
                settings: table.settings(),
                description: table.description.as_ref().map(shown).transpose()?,
                examples: table.examples.as_ref().map(shown_json).transpose()?,
            });
        }
        Ok(Selection {
            prefix: self.name.get_ref().len() + 1,
            span: self.name.span(),
            binding: self.binding.clone(),
            include: self.table.include.as_deref().map(patterns).transpose()?,
            exclude: patterns(&self.table.exclude)?,
            switches: self.switches.clone(),
            effect: self.table.effect.map(|effect| effect.0),
            settings: self.table.settings(),
            overrides,
        })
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
