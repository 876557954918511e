//! Tool definitions against each provider's stated rules. The rules are restated here, so that
//! a slip in Haft's own table shows.

use haft::{Agent, Tool, Value, json, schema::Schema};
use haft_testkit::{Says, Wire, assert_has, shared};

use crate::support::*;

/// A schema and all those inside it.
fn subschemas(schema: &Value) -> Vec<&Value> {
    let named = ["properties", "$defs", "definitions"]
        .into_iter()
        .filter_map(|key| schema[key].as_object());
    let listed = ["anyOf", "oneOf", "allOf", "prefixItems"]
        .into_iter()
        .filter_map(|key| schema[key].as_array());
    let single = ["items", "additionalProperties"].into_iter().filter_map(|key| schema.get(key));
    let inner = named.flat_map(|map| map.values()).chain(listed.flatten()).chain(single);
    [schema].into_iter().chain(inner.flat_map(subschemas)).collect()
}

fn count(value: &Value) -> usize {
    value.as_array().map(Vec::len).or(value.as_object().map(|map| map.len())).unwrap_or(0)
}

/// Sends the tools, checks the request, and says how many went strict.
async fn check_encoding(wire: Wire, tools: Vec<Tool>) -> usize {
    let (server, total) = (wire.script([]), tools.len());
    drive(Agent::builder(provider(wire, &server)).tools(tools)).await;
    let sent = wire.tools(&server.body(0));
    assert_eq!(
        sent.iter().map(|(name, ..)| name).collect::<std::collections::HashSet<_>>().len(),
        total
    );

    let (mut strict_tools, mut optional, mut unions) = (0, 0, 0);
    for (name, schema, strict) in &sent {
        let (longest, marks) = [(128, "_-"), (64, "_-"), (64, "_-"), (128, "_-.:")][wire as usize];
        assert!(
            name.len() <= longest
                && name.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c)),
            "{name}"
        );
        assert!(
            schema["type"] == "object"
                && ["oneOf", "anyOf", "allOf", "$ref"].iter().all(|key| schema.get(key).is_none()),
            "{name}"
        );
        Schema::new(schema.clone()).unwrap_or_else(|error| panic!("{name}: {error}"));
        strict_tools += usize::from(*strict);
        for inner in subschemas(schema) {
            let has = |key| inner.get(key).is_some();
            assert!(wire == Wire::Anthropic || inner["type"] != "array" || has("items"), "{name}");
            assert!(!has("$ref") || count(inner) == 1 || wire != Wire::Gemini && !strict, "{name}");
            if *strict {
                let refused = match wire {
                    Wire::Anthropic => [
                        "oneOf",
                        "not",
                        "minimum",
                        "maximum",
                        "multipleOf",
                        "minLength",
                        "maxLength",
                        "maxItems",
                    ],
                    _ => [
                        "oneOf",
                        "not",
                        "allOf",
                        "if",
                        "default",
                        "minLength",
                        "maxLength",
                        "uniqueItems",
                    ],
                };
                assert!(!refused.into_iter().any(has), "{name}: {inner}");
                assert!(
                    inner["type"] != "object" || inner["additionalProperties"] == false,
                    "{name}"
                );
                optional += count(&inner["properties"]) - count(&inner["required"]);
                unions += usize::from(has("anyOf") || inner["type"].is_array());
            }
        }
    }
    match wire {
        Wire::Anthropic => assert!(strict_tools <= 20 && optional <= 24 && unions <= 16),
        _ => assert_eq!(optional, 0),
    }
    strict_tools
}

#[tokio::test]
#[ignore = "needs the catalogues in ../shared"]
async fn every_real_tool_encodes_within_each_providers_rules() {
    let mut catalogs = Vec::new();
    for file in std::fs::read_dir(shared("catalogs")).unwrap().map(|file| file.unwrap().path()) {
        let catalog: Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
        let name = |tool: &Value| {
            format!("{}.{}", file.file_stem().unwrap().display(), tool["name"].as_str().unwrap())
        };
        let tools = catalog["tools"]
            .as_array()
            .unwrap()
            .iter()
            .map(|tool| echo(&name(tool), tool["inputSchema"].clone()));
        catalogs.push(tools.collect::<Vec<_>>());
    }
    let all = catalogs.concat();
    assert!(all.len() > 200);
    for wire in Wire::ALL {
        for catalog in &catalogs {
            check_encoding(wire, catalog.clone()).await;
        }
        let strict = check_encoding(wire, all.clone()).await;
        println!("{wire:?}: {} tools, {strict} strict", all.len());
        assert_eq!(strict > 0, wire != Wire::Gemini);
    }
}

fn union_at_the_root() -> Value {
    let by = |field: &str| json!({"properties": {field: {"type": "string"}}, "required": [field]});
    json!({"oneOf": [by("id"), by("email")]})
}

#[tokio::test]
async fn odd_schemas_are_lowered() {
    let node = json!({"type": "object", "properties": {"next": {"$ref": "#/$defs/node", "description": "The next."}}});
    let old = json!({
        "$schema": "http://json-schema.org/draft-04/schema#",
        "properties": {"pair": {"type": "array", "items": [{"type": "string"}]}, "n": {"minimum": 0, "exclusiveMinimum": true}, "list": {"type": "array"}},
    });
    let schemas = [
        union_at_the_root(),
        json!({"$ref": "#/$defs/node", "$defs": {"node": node}}),
        old,
        json!({"properties": {"$top": {}}, "required": ["$top"]}),
    ];
    for wire in Wire::ALL {
        let tools =
            schemas.iter().enumerate().map(|(n, schema)| echo(&format!("t{n}"), schema.clone()));
        assert_eq!(check_encoding(wire, tools.collect()).await, 0);
    }
}

#[tokio::test]
async fn arguments_are_validated_against_the_original() {
    let server = Wire::Chat
        .script([Says::call("find", r#"{"id": "1"}"#).and("find", r#"{"id": "1", "email": "a"}"#)]);
    let (_, run) = drive(
        Agent::builder(provider(Wire::Chat, &server)).tool(echo("find", union_at_the_root())),
    )
    .await;
    assert_eq!(count(&Wire::Chat.tools(&server.body(0))[0].1["properties"]), 2);
    assert!(!results(&run)[0].is_error());
    assert_has!(results(&run)[1].text(), "only one of the alternatives");
}

#[tokio::test]
async fn strict_mode_stays_within_the_budgets() {
    let tools = |field: Value, required: &[&str]| {
        let schema = json!({"properties": {"a": field, "b": field}, "required": required});
        (0..30).map(|n| echo(&format!("t{n}"), schema.clone())).collect::<Vec<_>>()
    };
    for (field, required, anthropic, openai) in [
        (json!({"type": "string"}), &["a", "b"][..], 20, 30),
        (json!({"type": "string"}), &[], 12, 0),
        (json!({"type": ["string", "null"]}), &["a", "b"], 8, 30),
        (json!({"type": "integer", "minimum": 1}), &["a", "b"], 0, 30),
        (json!({"type": "string", "pattern": "(?!a)"}), &["a", "b"], 0, 0),
        (json!({"type": "object"}), &["a", "b"], 0, 0),
    ] {
        assert_eq!(
            check_encoding(Wire::Anthropic, tools(field.clone(), required)).await,
            anthropic,
            "{field}"
        );
        assert_eq!(
            check_encoding(Wire::Responses, tools(field.clone(), required)).await,
            openai,
            "{field}"
        );
    }
}
