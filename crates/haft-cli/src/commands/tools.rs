//! `haft tools`.

use haft::{Definition, Session, Value, json, schema};

use crate::{
    arguments::{Format, Identity, ManifestPath},
    failure::{Exit, Result},
    manifest::Manifest,
    terminal::{self, BOLD, DIM, glimpse, visible},
};

pub async fn tools(file: ManifestPath, identity: Identity, format: Format) -> Result {
    let (manifest, caller) = (Manifest::load(file.file.as_deref()).await?, identity.into_caller());
    manifest.check_names(&caller, &[])?;
    let tools = manifest.toolbox(&[])?.offered(&Session::new(caller));
    if format.json {
        terminal::print_json(&tools.iter().map(|tool| as_json(tool)).collect())?;
    } else if tools.is_empty() {
        terminal::note(format_args!("there are no tools for this caller"));
    } else {
        terminal::print(&tools.iter().map(|tool| as_text(tool)).collect::<Vec<_>>().join("\n"))?;
    }
    Ok(Exit::Done)
}

fn as_json(tool: &Definition) -> Value {
    let mut entry = json!({"name": tool.name, "description": tool.description, "input_schema": tool.parameters, "effect": tool.effect});
    if !tool.examples.is_empty() {
        entry["examples"] = json!(tool.examples);
    }
    entry
}

fn as_text(tool: &Definition) -> String {
    let description = visible(tool.description.trim()).replace('\n', "\n  ");
    let mut text = format!(
        "{BOLD}{}{BOLD:#} {DIM}({}){DIM:#}\n  {description}\n",
        visible(&tool.name),
        tool.effect
    );
    for (name, field) in schema::fields(&tool.parameters) {
        let required = tool.parameters["required"]
            .as_array()
            .is_some_and(|names| names.contains(&name.into()));
        let kind = field
            .get("enum")
            .or(field.get("type"))
            .map(|kind| kind.as_str().map_or_else(|| kind.to_string(), Into::into));
        let about =
            format!("{}{}", kind.unwrap_or("any".into()), if required { "" } else { ", optional" });
        let line =
            format!("{name} ({about}) {}", field["description"].as_str().unwrap_or_default());
        text += &format!("    {}\n", glimpse(&line, usize::MAX));
    }
    tool.examples.iter().fold(text, |text, example| {
        text + &format!("    example: {}\n", visible(&example.to_string()))
    })
}
