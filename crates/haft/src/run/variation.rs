//! Explains what a model spent its rounds on.

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use crate::{
    ToolCall,
    text::{preview, shorten},
};

const SHOWN_ARGUMENTS: usize = 8;
const SHOWN_VALUES: usize = 4;

/// Names the most-called tool, and shows how each of its arguments varied.
pub fn describe<'a>(calls: impl Iterator<Item = &'a ToolCall>) -> Option<String> {
    let mut by_tool: IndexMap<&str, Vec<&Value>> = IndexMap::new();
    for call in calls {
        by_tool.entry(&call.name).or_default().push(&call.arguments);
    }
    let (name, calls) = by_tool.into_iter().max_by_key(|(_, calls)| calls.len())?;

    let mut values: IndexMap<&str, IndexSet<&Value>> = IndexMap::new();
    for (argument, value) in calls.iter().filter_map(|arguments| arguments.as_object()).flatten() {
        values.entry(argument).or_default().insert(value);
    }
    let mut text = format!(
        "It called `{}` most, {} time{}",
        shorten(name, 80),
        calls.len(),
        if calls.len() == 1 { "" } else { "s" }
    );
    for (argument, values) in values.into_iter().take(SHOWN_ARGUMENTS) {
        let shown: Vec<_> = values.iter().take(SHOWN_VALUES).map(|value| preview(value)).collect();
        let argument = shorten(argument, 80);
        let shown = shown.join(", ");
        text += &match values.len() {
            1 => format!("; `{argument}` was always {shown}"),
            count if count <= SHOWN_VALUES => {
                format!("; `{argument}` took {count} values: {shown}")
            }
            count => format!("; `{argument}` took {count} values: {shown}, …"),
        };
    }
    Some(text)
}
