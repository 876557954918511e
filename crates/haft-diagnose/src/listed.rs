//! Reads tool definitions in any dialect.

use haft::{Definition, Effect, Value, json};

use crate::{Error, spelled, text};

pub(crate) const PARAMETERS: [&str; 5] =
    ["input_schema", "inputSchema", "parameters", "parametersJsonSchema", "parameters_json_schema"];
const RETURNS: [&str; 4] =
    ["outputSchema", "output_schema", "responseJsonSchema", "response_json_schema"];
/// The keys under which a request, a result or a group holds its tools.
const HOLDERS: [&str; 6] =
    ["tools", "functions", "functionDeclarations", "function_declarations", "function", "result"];

/// A tool's definition as somebody wrote it, faults and all.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Listed {
    /// Its name, or an empty string.
    pub name: String,
    /// Its description, or an empty string.
    pub description: String,
    /// The schema of its arguments.
    pub parameters: Value,
    /// The schema of its output.
    pub returns: Option<Value>,
    /// Whether it is marked as changing nothing.
    pub read_only: bool,
    /// Whether it asks for a provider's strict mode.
    pub strict: bool,
    /// Where it is in the input, as a JSON pointer.
    pub pointer: String,
    pub(crate) parameters_key: &'static str,
    pub(crate) returns_key: &'static str,
    /// The key that holds something like a schema, in a tool that has no parameters.
    pub(crate) stray_schema_key: Option<String>,
    /// Keys besides the name, description and parameters, each after its parent's pointer.
    pub(crate) other_keys: Vec<(&'static str, String)>,
}

impl Listed {
    /// Reads one tool, an array, a whole request or the result of MCP's `tools/list`. A
    /// provider's own tools are passed over.
    pub fn read(json: Value) -> Result<Vec<Self>, Error> {
        let is_empty_list = [&json, &json["tools"], &json["result"]["tools"]].contains(&&json!([]));
        let tools = Self::all_in(json);
        if tools.is_empty() && !is_empty_list { Err(Error::NoTools) } else { Ok(tools) }
    }

    pub(crate) fn all_in(json: Value) -> Vec<Self> {
        let mut tools = Vec::new();
        collect(json, String::new(), &mut tools);
        tools
    }

    /// One of Haft's own tools, whose findings point at `pointer` and then at a manifest's keys.
    pub fn from_definition(tool: &Definition, pointer: String) -> Self {
        Self {
            name: tool.name.clone(),
            description: tool.description.clone(),
            parameters: tool.parameters.clone(),
            returns: tool.returns.clone(),
            read_only: tool.effect == Effect::Read,
            strict: false,
            pointer,
            parameters_key: "parameters",
            returns_key: "returns",
            stray_schema_key: None,
            other_keys: Vec::new(),
        }
    }

    /// The definition that Haft would make of it.
    pub fn to_definition(&self) -> Definition {
        let effect = if self.read_only { Effect::Read } else { Effect::Write };
        Definition::new(
            self.name.clone(),
            self.description.clone(),
            effect,
            self.parameters.clone(),
        )
    }
}

fn collect(mut json: Value, pointer: String, tools: &mut Vec<Listed>) {
    if let Value::Array(items) = json {
        for (at, item) in items.into_iter().enumerate() {
            collect(item, format!("{pointer}/{at}"), tools);
        }
        return;
    }
    let parameters_key = spelled(&json, &PARAMETERS);
    if let Some(key) = spelled(&json, &HOLDERS).filter(|_| parameters_key.is_none()) {
        return collect(json[key].take(), format!("{pointer}/{key}"), tools);
    }
    let is_own = match text(&json["type"]) {
        "" | "function" => json.get("name").is_some() || parameters_key.is_some(),
        _ => parameters_key.is_some() && json.get("name").is_some(),
    };
    if !is_own {
        return;
    }
    let mut parameters =
        parameters_key.map_or(json!({"type": "object", "properties": {}}), |key| json[key].take());
    if parameters["type"] == "OBJECT"
        || pointer.contains("eclarations/") && parameters_key == Some("parameters")
    {
        from_open_api(&mut parameters);
    }
    let returns_key = spelled(&json, &RETURNS);
    let keys = |parent: &'static str| {
        let fields = json.pointer(parent).and_then(Value::as_object).into_iter().flatten();
        let is_read =
            |key: &str| ["name", "description"].contains(&key) || parameters_key == Some(key);
        fields.filter(move |(key, _)| !is_read(key)).map(move |(key, _)| (parent, key.clone()))
    };
    let is_like_a_schema = |(key, value): &(&String, &Value)| {
        let has_types = |(_, field): (_, &Value)| field.get("type").is_some();
        let lists_fields = value.as_object().is_some_and(|fields| fields.iter().any(has_types));
        returns_key != Some(key)
            && (value.get("properties").is_some() || lists_fields || value[0].get("name").is_some())
    };
    let unread = json.as_object().filter(|_| parameters_key.is_none()).into_iter().flatten();
    let stray_schema_key = unread.into_iter().find(is_like_a_schema).map(|(key, _)| key.clone());
    tools.push(Listed {
        stray_schema_key,
        other_keys: keys("").chain(keys("/annotations")).collect(),
        name: text(&json["name"]).into(),
        description: text(&json["description"]).into(),
        parameters,
        returns: returns_key.map(|key| json[key].take()),
        read_only: json["annotations"]["readOnlyHint"] == true || json["effect"] == "read",
        strict: json["strict"] == true,
        pointer,
        parameters_key: parameters_key.unwrap_or(PARAMETERS[0]),
        returns_key: returns_key.unwrap_or(RETURNS[0]),
    });
}

/// Gemini's older form has types in capitals, `nullable`, and counts as strings.
fn from_open_api(schema: &mut Value) {
    haft::schema::each_mut(schema, &mut |schema| {
        if let Some(kind) = schema.get("type").and_then(Value::as_str).map(str::to_lowercase) {
            let nullable = schema.get("nullable") == Some(&Value::Bool(true));
            schema["type"] = if nullable { json!([kind, "null"]) } else { kind.into() };
        }
        for (_, count) in
            schema.iter_mut().filter(|(key, _)| key.starts_with("min") || key.starts_with("max"))
        {
            if let Ok(number) = text(count).parse::<u64>() {
                *count = number.into();
            }
        }
    });
}
