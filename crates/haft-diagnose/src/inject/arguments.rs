//! Makes up arguments that do, or do not, fit a schema.

use haft::{
    Definition, Value, json,
    schema::{self, Schema},
};

use crate::{list, text};

fn fits(arguments: &Value, tool: &Definition) -> bool {
    let accept = if tool.literal { Schema::accept_literally } else { Schema::accept };
    Schema::new(tool.parameters.clone())
        .is_ok_and(|schema| accept(&schema, &mut arguments.clone()).is_ok())
}

/// The arguments with one slip that a model might make.
pub fn broken(arguments: &Value, tool: &Definition) -> Value {
    let retyped = schema::fields(&tool.parameters).map(|(name, _)| {
        let mut slipped = arguments.clone();
        slipped[name] = json!({"value": arguments[name]});
        slipped
    });
    // Arguments that are not an object fit no tool.
    retyped
        .chain([json!({}), json!({"input": arguments})])
        .find(|slipped| !fits(slipped, tool))
        .unwrap_or(json!([arguments]))
}

/// Valid arguments for another tool, with as much of `meant` as fits.
pub fn valid_for(tool: &Definition, meant: &Value) -> Option<Value> {
    let a_text = meant
        .as_object()
        .into_iter()
        .flatten()
        .map(|(_, value)| value)
        .find(|value| value.is_string());
    let make_up = |(name, field): (&str, &Value)| {
        let given = [&meant[name], &field["default"], &field["enum"][0], &field["minimum"]]
            .into_iter()
            .find(|value| !value.is_null());
        let plain = match text(&field["type"]) {
            "integer" | "number" => json!(1),
            "boolean" => json!(false),
            "array" => json!([]),
            "object" => json!({}),
            _ => a_text.cloned().unwrap_or(json!("text")),
        };
        (name.to_owned(), given.cloned().unwrap_or(plain))
    };
    let required = schema::fields(&tool.parameters)
        .filter(|(name, _)| list(&tool.parameters["required"]).contains(&json!(name)));
    tool.examples
        .iter()
        .cloned()
        .chain([required.map(make_up).collect()])
        .find(|arguments| fits(arguments, tool))
}

/// The schema that a call suggests, for a tool whose own is unknown.
pub fn schema_of(arguments: &Value) -> Value {
    let field =
        |(name, value): (&String, &Value)| (name.clone(), json!({"type": schema::type_of(value)}));
    json!({"properties": arguments.as_object().into_iter().flatten().map(field).collect::<Value>()})
}
