//! Reads the lists of MCP servers that desktop clients and editors keep as JSON.

use std::path::{Path, PathBuf};

use haft::{Value, json};
use haft_mcp::{Client, Command};
use indexmap::IndexMap;
use serde::Deserialize;
use toml::Spanned;
use xxhash_rust::xxh3::xxh3_64;

use crate::files;
use crate::{
    Loader,
    fault::{At, Fault},
    format::Text,
};

/// Where the clients keep the list.
const PLACES: [&str; 3] = ["/mcpServers", "/servers", "/mcp/servers"];

pub struct Imported {
    /// With the place in the manifest that names the file.
    pub name: Text,
    /// A disabled server has none.
    pub client: Result<Option<Client>, String>,
    /// The command and the folder that it runs in, if it has one.
    pub program: Option<(Vec<String>, PathBuf)>,
    pub binding: String,
    pub switches: Switches,
}

/// The tools that the user has switched on or off in their client.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Switches {
    include_tools: Option<Vec<String>>,
    #[serde(alias = "excludeTools")]
    disabled_tools: Vec<String>,
}

impl Switches {
    pub fn allow(&self, tool: &str) -> bool {
        let has = |names: &Vec<String>| names.iter().any(|name| name == tool);
        self.include_tools.as_ref().is_none_or(has) && !has(&self.disabled_tools)
    }
}

/// Each client has further keys of its own, which are passed over.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    #[serde(rename = "type")]
    kind: String,
    disabled: bool,
    enabled: Option<bool>,
    command: Option<String>,
    args: Vec<Value>,
    env: IndexMap<String, Value>,
    cwd: Option<String>,
    #[serde(alias = "serverUrl", alias = "httpUrl")]
    url: Option<String>,
    headers: IndexMap<String, Value>,
}

impl Loader {
    pub fn import(&mut self, written: &Text) -> Result<Vec<Imported>, Fault> {
        let path = self.path(written)?;
        let in_file = |problem| format!("{}: {problem}", path.display());
        let text = files::read_text(&path).at(written)?;
        let file: Value = jsonc_parser::parse_to_serde_value(&text, &Default::default())
            .map_err(|error| in_file(format!("it is not valid JSON: {error}")))
            .at(written)?;
        let listed = PLACES.iter().find_map(|place| file.pointer(place)?.as_object());
        let listed = listed
            .ok_or_else(|| in_file("it has no `mcpServers` or `servers`".into()))
            .at(written)?;
        let is_in = |key, name: &String| Some(file["mcp"][key].as_array()?.contains(&json!(name)));
        let mut servers = Vec::new();
        for (name, entry) in listed {
            let is_off =
                is_in("excluded", name) == Some(true) || is_in("allowed", name) == Some(false);
            let name = Spanned::new(written.span(), name.clone());
            let server = if is_off { Ok(None) } else { self.import_server(&name, entry) };
            let problem = |problem| in_file(format!("server `{}`: {problem}", name.get_ref()));
            servers.push(match server.map_err(problem) {
                Ok(Some(server)) => server,
                other => Imported {
                    client: other.map(|_| None),
                    name,
                    program: None,
                    binding: String::new(),
                    switches: Switches::default(),
                },
            });
        }
        Ok(servers)
    }

    /// Gives `None` for one that is switched off.
    fn import_server(&mut self, name: &Text, written: &Value) -> Result<Option<Imported>, String> {
        // The entry itself may hold keys, and a binding is stored.
        let binding = format!("imported {:08x}", xxh3_64(written.to_string().as_bytes()) as u32);
        let mut written = written.as_object().cloned().ok_or("it is not an object")?;
        // Some languages write an absent list or an empty map so.
        written.retain(|key, value| {
            !value.is_null() && (key == "includeTools" || *value != json!([]))
        });
        let written = &Value::Object(written);
        let entry = Entry::deserialize(written).map_err(|error| error.to_string())?;
        if entry.disabled || entry.enabled == Some(false) {
            return Ok(None);
        }
        for key in written.as_object().into_iter().flatten().map(|(key, _)| key.as_str()) {
            match key {
                "envFile" => return Err("`envFile` is not read; put `${NAME}` in `env`".into()),
                "arg" | "arguments" => {
                    return Err(format!("unknown key `{key}`; did you mean `args`?"));
                }
                _ => {}
            }
        }
        let (client, program) = match (&entry.command, &entry.url) {
            _ if entry.kind.eq_ignore_ascii_case("sse") => {
                return Err("the old SSE transport is not supported; use its Streamable HTTP address, which often ends in /mcp".into());
            }
            (Some(program), _) => {
                // A shell's script expands its own variables.
                let has_script = entry.args.iter().any(|word| word == "-c");
                let words =
                    std::iter::once(json!(program)).chain(entry.args).map(|word| match word {
                        Value::String(text) if !has_script => with_braces(&text).into(),
                        other => other,
                    });
                let words: Vec<_> =
                    words.map(|word| self.expand_as_editors_do(&word)).collect::<Result<_, _>>()?;
                for (before, word) in words.iter().zip(&words[1..]) {
                    let option = if before.starts_with('-') { before } else { "argument" };
                    self.environment.note_field(name.get_ref(), option, word);
                }
                let folder = self.expand_as_editors_do(&entry.cwd.unwrap_or_default().into())?;
                let folder = self.workspace().join(folder);
                let command = Command::new(&words).folder(&folder);
                let variables = self.named_values(name, entry.env)?;
                let command = variables
                    .into_iter()
                    .fold(command, |command, (name, value)| command.env(name, value));
                (Client::stdio(name.get_ref(), command), Some((words, folder)))
            }
            (None, Some(url)) => {
                let url = self.expand_as_editors_do(&with_braces(url).into())?;
                self.environment.note_field(name.get_ref(), "url", &url);
                let client =
                    Client::http(name.get_ref(), &url, self.named_values(name, entry.headers)?);
                (client.map_err(|error| error.to_string())?, None)
            }
            (None, None) => return Err("it needs a `command` or a `url`".into()),
        };
        Ok(Some(Imported {
            name: name.clone(),
            client: Ok(Some(client)),
            switches: Switches::deserialize(written).map_err(|error| error.to_string())?,
            program,
            binding: binding + &self.environment.take_fingerprint(),
        }))
    }

    /// These files hold keys in plain text, beside settings.
    fn named_values(
        &mut self,
        server: &Text,
        written: IndexMap<String, Value>,
    ) -> Result<Vec<(String, String)>, String> {
        let read = |(name, value): (String, Value)| {
            let value = value.as_str().map_or(value.clone(), |text| with_braces(text).into());
            let value = self.expand_as_editors_do(&value)?;
            let bare = value.strip_prefix("Bearer ").unwrap_or(&value);
            self.environment.note(&format!("{name} of {}", server.get_ref()), &name, bare);
            Ok((name, value))
        };
        written.into_iter().filter(|(_, value)| !value.is_null()).map(read).collect()
    }

    fn expand_as_editors_do(&mut self, value: &Value) -> Result<String, String> {
        let Some(text) = value.as_str() else { return Ok(value.to_string()) };
        let text = match text.strip_prefix('~') {
            Some(rest) if rest.is_empty() || rest.starts_with('/') => format!("${{HOME}}{rest}"),
            _ => text.to_owned(),
        };
        let mut rest = text.as_str();
        let mut expanded = String::new();
        while let Some((before, after)) = rest.split_once("${")
            && let Some((inside, after)) = after.split_once('}')
        {
            let (name, default) = inside
                .split_once(":-")
                .map_or((inside, None), |(name, default)| (name, Some(default)));
            let value = match name.strip_prefix("env:").unwrap_or(name) {
                "workspaceFolder" | "workspaceRoot" => Some(self.workspace().display().to_string()),
                "workspaceFolderBasename" => {
                    self.workspace().file_name().map(|name| name.display().to_string())
                }
                "pathSeparator" | "/" => Some("/".into()),
                "userHome" | "HOME" => std::env::var("HOME").ok(),
                name if name.starts_with("input:") => {
                    return Err(format!(
                        "Haft cannot ask for ${{{name}}}; write ${{env:NAME}} to read a variable"
                    ));
                }
                name => self.environment.read(name),
            };
            let value = value.or(default.map(Into::into));
            expanded += before;
            expanded += &value
                .ok_or_else(|| format!("the environment variable in ${{{inside}}} is not set"))?;
            rest = after;
        }
        Ok(expanded + rest)
    }

    /// The manifest's folder, or the one above if that is an editor's, such as `.vscode`.
    fn workspace(&self) -> &Path {
        let is_editors = [".vscode", ".cursor"].iter().any(|name| self.folder.ends_with(name));
        self.folder.parent().filter(|_| is_editors).unwrap_or(&self.folder)
    }
}

/// Writes each `$NAME` as `${NAME}`, if there is such a variable. A password may hold a `$` too.
fn with_braces(text: &str) -> String {
    let mut pieces = text.split('$');
    let mut braced = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let end = piece.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let (name, rest) = piece.split_at(end.unwrap_or(piece.len()));
        if !name.is_empty() && std::env::var_os(name).is_some() {
            braced += &format!("${{{name}}}{rest}");
        } else {
            braced.extend(["$", piece]);
        }
    }
    braced
}
