use std::time::Duration;

use haft::{Effect, Outcome, Session, Tool, ToolCall, Toolbox, Value, json, schema::Schema};
use haft_testkit::assert_has;
use proptest::prelude::*;

use crate::support::*;

/// The arguments that the tool got, or the error that the model got.
async fn given(schema: Value, arguments: Value) -> Result<Value, String> {
    let result = call_alone(echo("t", schema), arguments).await;
    if result.is_error() {
        Err(result.text().into())
    } else {
        Ok(serde_json::from_str(&result.text()).unwrap())
    }
}

fn order() -> Value {
    json!({
        "properties": {
            "id": {"type": "string", "pattern": "^A-[0-9]+$"},
            "count": {"type": "integer", "minimum": 1, "maximum": 10, "default": 1},
            "note": {"type": ["string", "null"]},
            "speed": {"enum": ["slow", "fast"]},
            "to": {"$ref": "#/$defs/person"},
            "tags": {"type": "array", "items": {"type": "integer"}},
        },
        "required": ["id"],
        "$defs": {"person": {
            "type": "object",
            "properties": {"email": {"type": "string", "format": "email"}, "vip": {"type": "boolean", "default": false}},
            "required": ["email"],
        }},
    })
}

#[tokio::test]
async fn nulls_are_dropped_then_strings_decoded_then_defaults_filled() {
    let sent = json!({"id": "A-1", "count": null, "note": null, "speed": null, "to": r#"{"email": "a@b.co", "vip": null}"#, "tags": ["1", 2]});
    let got = json!({"id": "A-1", "count": 1, "note": null, "to": {"email": "a@b.co", "vip": false}, "tags": [1, 2]});
    assert_eq!(given(order(), sent).await, Ok(got));
}

#[tokio::test]
async fn a_string_stays_a_string_where_one_is_allowed_and_is_decoded_only_once() {
    let either = json!({"properties": {"a": {"type": ["string", "number"]}, "b": {}, "c": {"type": "integer"}}});
    let sent = json!({"a": "1", "b": "[2]"});
    assert_eq!(given(either.clone(), sent.clone()).await, Ok(sent));
    assert_has!(given(either, json!({"c": "\"3\""})).await.unwrap_err(), "expected integer");
}

#[test]
fn repairs_are_recorded() {
    let notes = Schema::new(order())
        .unwrap()
        .accept(&mut json!({"id": "A-1", "count": "2", "speed": null}));
    assert_eq!(
        notes.unwrap(),
        ["`count` was decoded from a string", "`speed` was null and was dropped"]
    );
}

#[tokio::test]
async fn every_wrong_field_is_listed_with_what_was_expected_and_what_came() {
    let sent = json!({"count": 50, "speed": "warp", "to": {"email": "nobody", "vipp": true}, "tags": [1, "x"], "colour": "red"});
    assert_has!(
        given(order(), sent).await.unwrap_err(),
        "`id`: required (string), but missing",
        "`count`: expected at most 10, got 50",
        r#"`speed`: expected one of "slow", "fast", got "warp""#,
        r#"`to.email`: expected text in the format `email`, got "nobody""#,
        "`to.vipp`: unknown field; did you mean `vip`?",
        r#"`tags[1]`: expected integer, got "x""#,
        "`colour`: unknown field; the fields are `id`, `count`",
    );
    assert_has!(given(order(), json!({"id": "B"})).await.unwrap_err(), "matches ^A-[0-9]+$");
    assert_has!(
        given(order(), json!({"id": null})).await.unwrap_err(),
        "`id`: expected string, got null"
    );
}

#[tokio::test]
async fn a_union_reports_the_variant_that_was_meant() {
    let variant = |tag: &str, field: &str| json!({"type": "object", "properties": {"kind": {"const": tag}, field: {"type": "integer"}}, "required": ["kind", field]});
    let schema = json!({"properties": {"shape": {"oneOf": [variant("circle", "radius"), variant("square", "side")]}}});
    let error = given(schema.clone(), json!({"shape": {"kind": "square", "side": "big"}})).await;
    assert_has!(error.unwrap_err(), r#"`shape.side`: expected integer, got "big""#);
    assert_has!(
        given(schema, json!({"shape": {"kind": "blob"}})).await.unwrap_err(),
        r#""circle""#,
        r#""square""#
    );
}

#[tokio::test]
async fn unknown_arguments_pass_only_where_the_schema_lets_them() {
    let extra = json!({"a": 1, "b": 2});
    let listing = |name: &str| json!({"properties": {name: {}}});
    assert!(given(listing("a"), extra.clone()).await.is_err());
    assert!(given(json!({}), extra.clone()).await.is_err());
    assert!(
        given(json!({"properties": {"a": {}}, "additionalProperties": true}), extra.clone())
            .await
            .is_ok()
    );
    assert!(given(json!({"allOf": [listing("a"), listing("b")]}), extra.clone()).await.is_ok());
    assert!(
        given(json!({"properties": {"free": {"type": "object"}}}), json!({"free": extra}))
            .await
            .is_ok()
    );
}

#[tokio::test]
async fn an_invalid_default_is_left_out() {
    let schema =
        json!({"properties": {"bad": {"type": "integer", "default": "x"}, "good": {"default": 2}}});
    assert_eq!(given(schema, json!({})).await, Ok(json!({"good": 2})));
}

#[tokio::test]
async fn absent_arguments_are_empty_and_broken_ones_are_an_error_result() {
    let toolbox =
        Toolbox::builder().tool(echo("t", json!({"additionalProperties": true}))).build().unwrap();
    let deep = format!(r#"{{"a":{}{}}}"#, "[".repeat(100), "]".repeat(100));
    let texts = ["", " ", "null", r#""{\"a\":1}""#, "{a: 1}", "[1]", &deep];
    let results = toolbox
        .execute(texts.map(|text| ToolCall::parse("t", text)), &mut Session::default())
        .await;
    let expected =
        ["{}", "{}", "{}", r#"{"a":1}"#, "not valid JSON", "must be a JSON object", "levels deep"];
    results.iter().zip(expected).for_each(|(result, text)| assert_has!(result.text(), text));
}

#[tokio::test]
async fn an_unknown_tool_gets_near_names_and_the_other_calls_go_on() {
    let toolbox = Toolbox::builder()
        .tools(["get_weather", "get_time"].map(|name| echo(name, json!({}))))
        .build()
        .unwrap();
    let calls = ["getWeather", "get_weather<|channel|>commentary", "zzz", "get_time"]
        .map(|name| ToolCall::new(name, json!({})));
    let results = toolbox.execute(calls, &mut Session::default()).await;
    assert_has!(results[0].text(), "Did you mean `get_weather`?");
    assert_has!(results[1].text(), "Did you mean `get_weather`?");
    assert_has!(results[2].text(), "The tools are `get_weather`, `get_time`.");
    assert_eq!(results[3].outcome, Outcome::Succeeded);
}

#[tokio::test]
async fn output_that_breaks_its_returns_schema_is_an_error() {
    let says = |text: &'static str| {
        let tool =
            Tool::new("t", "Says.", Effect::Read, json!({}), move |_, _| async move { Ok(text) });
        call_alone(tool.returns(json!({"type": "object", "required": ["celsius"]})), json!({}))
    };
    assert!(!says(r#"{"celsius": 3}"#).await.is_error());
    assert_has!(says(r#"{"kelvin": 3}"#).await.text(), "`celsius`: required");
    assert_has!(says("<html>502</html>").await.text(), "not JSON");
}

#[test]
fn a_toolbox_refuses_faulty_tools_when_it_is_built() {
    let write = || Log::default().tool("t", Effect::Write);
    for (tools, message) in [
        (vec![echo("t", json!({})), echo("t", json!({}))], "another tool has this name"),
        (vec![echo("", json!({}))], "a name needs"),
        (vec![echo("t", json!({"properties": {"a": {"type": "text"}}}))], "properties.a.type"),
        (vec![echo("t", json!({"properties": {"a": {"$ref": "#/$defs/gone"}}}))], "gone"),
        (vec![echo("t", json!({"$ref": "http://127.0.0.1:1/schema"}))], "not a valid JSON Schema"),
        (vec![echo("t", json!({"type": "string"}))], "must have the type `object`"),
        (
            vec![
                echo("t", order())
                    .examples([json!({"id": "A-1"}), json!({"id": "A-1", "count": "2"})]),
            ],
            "example 2",
        ),
        (vec![echo("t", json!({})).returns(json!({"type": 1}))], "`returns`"),
        (vec![write().cache(Duration::from_secs(1))], "only a read may have `cache`"),
        (vec![write().retries(1)], "only a read may have `retries`"),
    ] {
        assert_has!(Toolbox::builder().tools(tools).build().unwrap_err(), message);
    }
}

#[tokio::test]
async fn a_deep_fault_in_a_recursive_union_is_refused_without_trying_every_variant() {
    let operation = |name| json!({"type": "object", "properties": {"op": {"const": name}, "of": {"$ref": "#/$defs/term"}}});
    let term = json!({"oneOf": [{"type": "number"}, operation("a"), operation("b"), operation("c"), operation("d")]});
    let schema = json!({"properties": {"term": {"$ref": "#/$defs/term"}}, "$defs": {"term": term}});
    let nested = |levels| json!({"term": (0..levels).fold(json!("bad"), |of, _| json!({"op": "d", "of": of}))});
    assert_has!(given(schema.clone(), nested(2)).await.unwrap_err(), "`term.of.of`");
    assert_has!(given(schema, nested(20)).await.unwrap_err(), "too many alternatives");
}

fn any_json() -> impl Strategy<Value = Value> {
    let key = || {
        prop::sample::select(
            ["id", "count", "note", "speed", "to", "tags", "email", "vip", "~/"].as_slice(),
        )
    };
    let leaves = vec![
        json!(null),
        json!(true),
        json!(3),
        json!(2.0),
        json!(0.5),
        json!("A-1"),
        json!("fast"),
        json!("a@b.co"),
    ];
    prop::sample::select(leaves).prop_recursive(3, 16, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec((key(), inner.clone()), 0..3).prop_map(Value::from_iter),
            inner.prop_map(|value| value.to_string().into()),
        ]
    })
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn what_is_accepted_passes_the_whole_schema_and_needs_no_second_repair(field in 0..5usize, value in any_json()) {
        thread_local!(static SCHEMA: Schema = Schema::new(order()).unwrap());
        let mut arguments = json!({"id": "A-1"});
        arguments[["count", "note", "speed", "to", "tags"][field]] = value;
        SCHEMA.with(|schema| match schema.accept(&mut arguments) {
            Ok(_) => {
                schema.check(&arguments).unwrap();
                assert_eq!(schema.accept(&mut arguments.clone()), Ok(Vec::new()));
            }
            Err(problems) => assert!(!problems.0.is_empty()),
        });
    }
}
