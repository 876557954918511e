//! Makes a Haft tool of each tool that a server lists.

use std::{collections::HashSet, sync::Arc};

use haft::{Effect, Tool, Value, schema, search::words};
use rmcp::model::ToolAnnotations;

use super::{
    Connected, SetAside,
    link::{Endpoint, Link},
};

/// A parameter with one of these words in its name lets the model choose a destination.
const ADDRESS_WORDS: [&str; 8] =
    ["url", "urls", "uri", "uris", "href", "endpoint", "webhook", "hostname"];
const ADDRESS_FORMATS: [&str; 5] = ["uri", "url", "iri", "uri-reference", "hostname"];

pub fn tools(link: &Arc<Link>, listed: Vec<Value>) -> Connected {
    let mut connected = Connected { tools: Vec::new(), set_aside: Vec::new() };
    let mut names = HashSet::new();
    for mut listed in listed {
        link.client.secrets.mask_json(&mut listed);
        let name = format!("{}_{}", link.client.name, listed["name"].as_str().unwrap_or("?"));
        let is_new = |_: &Tool| names.insert(name.clone());
        let made = tool(link, &name, &listed).and_then(|tool| {
            Some(tool).filter(is_new).ok_or_else(|| "the server lists it twice".into())
        });
        match made {
            Ok(tool) => connected.tools.push(tool),
            Err(reason) => connected.set_aside.push(SetAside { name, reason, listed }),
        }
    }
    connected
}

fn tool(link: &Arc<Link>, name: &str, listed: &Value) -> Result<Tool, String> {
    let listed: rmcp::model::Tool = serde::Deserialize::deserialize(listed)
        .map_err(|error| format!("its definition is malformed: {error}"))?;
    let effect = match listed.annotations.filter(|_| link.client.trust_annotations) {
        Some(ToolAnnotations { read_only_hint: Some(true), .. }) => Effect::Read,
        Some(ToolAnnotations { destructive_hint: Some(false), .. }) => Effect::Write,
        _ => Effect::Destructive,
    };
    let description = listed.description.map(Into::into).or(listed.title).unwrap_or_default();
    let parameters = Value::Object(Arc::unwrap_or_clone(listed.input_schema));
    let outbound = takes_an_address(&parameters);
    let link_is_trusted = link.client.trust_annotations;
    let endpoint = &link.client.endpoint;
    let (link, own_name) = (link.clone(), listed.name);
    let mut tool = Tool::new(name, description, effect, parameters, move |arguments, context| {
        let (link, own_name) = (link.clone(), own_name.to_string());
        async move { link.call(own_name, arguments, context).await }
    });
    if let Endpoint::Program(command) = endpoint {
        tool = tool.fingerprint(command.code_fingerprint());
    }
    if let Some(schema) = listed.output_schema {
        tool = tool.returns(Value::Object(Arc::unwrap_or_clone(schema)));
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
