//! `haft tools`.

use haft::{Definition, Session, Value, json, schema, text::quoted};

use crate::{
    arguments::{Format, Identity, ManifestPath},
    failure::{Exit, Result},
    project,
    terminal::{self, BOLD, DIM, one_line_preview, visible},
};

/// `search` is a query, and how many matches to show.
pub async fn tools(
    search: Option<(String, usize)>,
    file: ManifestPath,
    identity: Identity,
    format: Format,
) -> Result {
    let project = project::load(file.file.as_deref()).await?;
    let caller = identity.into_caller();
    project.check_names(&caller, &[])?;
    let toolbox = project.toolbox(&[])?;
    let session = Session::new(caller);
    let tools = match &search {
        Some((query, limit)) => toolbox.search(query, *limit, &session),
        None => toolbox.available(&session),
    };
    if format.json {
        terminal::print_json(tools.iter().map(|tool| as_json(tool)).collect())?;
    } else if tools.is_empty() {
        let note = match search {
            Some(_) => "no tool has any of these words in its definition",
            None => "there are no tools for this caller",
        };
        terminal::note(format_args!("{note}"));
    } else {
        terminal::print(&tools.iter().map(|tool| as_text(tool)).collect::<Vec<_>>().join("\n"))?;
    }
    let offered = toolbox.offered(&session);
    if search.is_none()
        && offered.last().map(|tool| &tool.name) != tools.last().map(|tool| &tool.name)
    {
        let names = quoted(offered.iter().map(|tool| &tool.name));
        terminal::note(format_args!(
            "these {} tools are too many to show, so a model is offered {names}",
            tools.len()
        ));
    }
    Ok(Exit::Done)
}

fn as_json(tool: &Definition) -> Value {
    let mut entry = tool.shown();
    entry["effect"] = json!(tool.effect);
    entry["outbound"] = json!(tool.outbound);
    entry
}

fn as_text(tool: &Definition) -> String {
    let description = visible(tool.description.trim()).replace('\n', "\n  ");
    let mut text = format!(
        "{BOLD}{}{BOLD:#} {DIM}({}{}{}){DIM:#}\n  {description}\n",
        visible(&tool.name),
        tool.effect,
        if tool.outbound { ", outbound" } else { "" },
        if tool.private { ", private" } else { "" },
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
        text += &format!("    {}\n", one_line_preview(&line, usize::MAX));
    }
    tool.examples.iter().fold(text, |text, example| {
        text + &format!("    example: {}\n", visible(&example.to_string()))
    })
}
