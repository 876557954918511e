//! Makes a Haft tool of each tool that a server lists.

use std::{collections::HashSet, sync::Arc};

use haft::{Effect, Tool, Value, json, schema, search::words};

use super::{
    Connected, LiveTools, Loosened, SetAside,
    link::{Endpoint, Link},
};

/// A parameter with one of these words in its name lets the model choose a destination.
const ADDRESS_WORDS: [&str; 8] =
    ["url", "urls", "uri", "uris", "href", "endpoint", "webhook", "hostname"];
const ADDRESS_FORMATS: [&str; 5] = ["uri", "url", "iri", "uri-reference", "hostname"];

pub fn tools(link: &Arc<Link>, listed: Vec<Value>) -> Connected {
    let mut tools = Vec::new();
    let mut set_aside = Vec::new();
    let mut loosened = Vec::new();
    let mut names = HashSet::new();
    for mut listed in listed {
        link.client.secrets.mask_json(&mut listed);
        let name = format!("{}_{}", link.client.name, listed["name"].as_str().unwrap_or("?"));
        let is_new = |_: &Tool| names.insert(name.clone());
        let mut notes = Vec::new();
        let made = tool(link, &name, &listed, &mut notes).and_then(|tool| {
            Some(tool).filter(is_new).ok_or_else(|| "the server lists it twice".into())
        });
        match made {
            Ok(tool) => {
                let parts = notes.into_iter().map(|note| Loosened { name: name.clone(), note });
                loosened.extend(parts);
                tools.push(tool);
            }
            Err(reason) => set_aside.push(SetAside { name, reason, listed }),
        }
    }
    Connected { live: LiveTools::new(link.clone(), &tools), tools, set_aside, loosened }
}

/// Each field is read by itself, so that an odd one costs no other.
fn tool(
    link: &Arc<Link>,
    name: &str,
    listed: &Value,
    notes: &mut Vec<String>,
) -> Result<Tool, String> {
    let own_name = listed["name"].as_str().ok_or("its definition has no name")?.to_owned();
    let hint = |key| listed["annotations"][key].as_bool().filter(|_| link.client.trust_annotations);
    let effect = match (hint("readOnlyHint"), hint("destructiveHint")) {
        (Some(true), _) => Effect::Read,
        (_, Some(false)) => Effect::Write,
        _ => Effect::Destructive,
    };
    let description =
        listed["description"].as_str().or(listed["title"].as_str()).unwrap_or_default();
    let mut schema_at = |key: &str| {
        if !listed[key].is_object() && !listed[key].is_null() {
            notes.push(format!("`{key}` is not a schema, so nothing is checked against it"));
        }
        let (schema, more) = schema::loosened(listed.get(key).filter(|it| it.is_object())?.clone());
        notes.extend(more.into_iter().map(|note| format!("in `{key}`, {note}")));
        Some(schema)
    };
    let parameters = schema_at("inputSchema").unwrap_or_else(|| json!({}));
    let returns = schema_at("outputSchema");
    let outbound = takes_an_address(&parameters);
    let link_is_trusted = link.client.trust_annotations;
    let endpoint = &link.client.endpoint;
    let link = link.clone();
    let mut tool = Tool::new(name, description, effect, parameters, move |arguments, context| {
        let link = link.clone();
        let own_name = own_name.clone();
        async move { link.call(own_name, arguments, context).await }
    });
    if let Endpoint::Program(command) = endpoint {
        tool = tool.fingerprint(command.code_fingerprint());
    }
    if let Some(schema) = returns {
        tool = tool.returns(schema);
    }
    tool = tool.literal(true).untrusted_definition(!link_is_trusted).outbound(outbound);
    tool.check().map(|()| tool).map_err(|fault| fault.to_string())
}

fn takes_an_address(parameters: &Value) -> bool {
    let is_address =
        |word: &str| ADDRESS_WORDS.iter().any(|known| known.eq_ignore_ascii_case(word));
    let mut found = false;
    schema::each(parameters, &mut |_, schema| {
        let mut fields = schema.get("properties").and_then(Value::as_object).into_iter().flatten();
        found |= fields.any(|(name, _)| words(name).any(is_address));
        found |= schema
            .get("format")
            .is_some_and(|format| ADDRESS_FORMATS.iter().any(|known| format == known));
    });
    found
}
