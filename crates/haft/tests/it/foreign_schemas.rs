use haft::{
    Effect, Outcome, Tool, Value, json,
    schema::{Schema, loosened},
};
use haft_testkit::assert_has;

use crate::support::*;

#[track_caller]
fn assert_tells_apart(schema: Value, good: Value, bad: Value) {
    let compiled = Schema::new(schema.clone()).unwrap_or_else(|error| panic!("{schema}: {error}"));
    assert!(compiled.check(&good).is_ok(), "{schema} refuses {good}");
    assert!(compiled.check(&bad).is_err(), "{schema} takes {bad}");
}

#[test]
fn a_pattern_means_what_it_does_in_javascript() {
    for (pattern, good, bad) in [
        (r"^[\w-.]+$", "a-b.c", "a,b"),
        (r"^[.-\d]+$", "1-.", "/"),
        (r"^\w+$", "a_1", "é"),
        (r"^\d$", "1", "٣"),
        (r"^a\b", "aé", "ab"),
        (r"^[a-z=[\]]*$", "a=[]", "A"),
        (r"^[[:a]$", ":", "b"),
        (r"^\<a\>\_\@\/$", "<a>_@/", "a"),
        (r"^{a}x{,2}y{2}$", "{a}x{,2}yy", "{a}xyy"),
        (r"^[^]$", "\n", ""),
        (r"^[a&&b]$", "&", "c"),
        (r"^a$", "a", "a\n"),
        (r"^(?=.*\d)(?<x>a)\k<x>\d$", "aa1", "ab1"),
        (r"^\p{L}\u00e9$", "ñé", "1é"),
    ] {
        assert_tells_apart(json!({"pattern": pattern}), good.into(), bad.into());
    }
    let problems = Schema::new(json!({"pattern": r"a\b"})).unwrap().check(&json!("")).unwrap_err();
    assert_has!(problems, r"matches a\b, got");
}

#[test]
fn older_and_open_api_forms_mean_what_they_did() {
    let (new, old) =
        ("https://json-schema.org/draft/2020-12/schema", "http://json-schema.org/draft-07/schema#");
    for (schema, good, bad) in [
        (
            json!({"$schema": new, "items": [{"type": "string"}], "additionalItems": false}),
            json!(["a"]),
            json!(["a", 1]),
        ),
        (json!({"$schema": old, "minimum": 1, "exclusiveMinimum": true}), json!(2), json!(1)),
        (
            json!({"$schema": old, "dependencies": {"a": ["b"]}}),
            json!({"a": 1, "b": 2}),
            json!({"a": 1}),
        ),
        (
            json!({"items": [{"type": "string"}, {"$ref": "#/items/0"}]}),
            json!(["a", "b"]),
            json!(["a", 1]),
        ),
        (json!({"type": "object", "required": null}), json!({}), json!(1)),
        (json!({"properties": {"a": {"required": true}}}), json!({"a": 1}), json!({})),
        (json!({"type": "STRING", "enum": ["a"], "nullable": true}), json!(null), json!("b")),
        (json!({"allOf": [{"type": "string"}], "nullable": true}), json!(null), json!(1)),
    ] {
        assert_tells_apart(schema, good, bad);
    }
}

#[tokio::test]
async fn a_null_that_is_allowed_reaches_the_tool() {
    let tool = echo("t", json!({"properties": {"due": {"type": "string", "nullable": true}}}));
    assert_eq!(call_alone(tool, json!({"due": null})).await.text(), r#"{"due":null}"#);
}

fn doubling(levels: usize) -> Value {
    let mut schema = json!({"$ref": "#/$defs/0"});
    for level in 0..levels {
        let next = json!({"$ref": format!("#/$defs/{}", level + 1)});
        schema["$defs"][level.to_string()] = json!({"anyOf": [next, next]});
    }
    schema["$defs"][levels.to_string()] = json!({"type": "string"});
    schema
}

#[test]
fn a_keyword_that_cannot_be_read_costs_only_itself() {
    for odd in [
        json!({"pattern": "(a"}),
        json!({"type": "any"}),
        json!({"minLength": -1}),
        json!({"$ref": "https://example.com/schema"}),
        json!({"$ref": "#/nowhere"}),
        json!({"properties": {"a": "string"}}),
        json!({"oneOf": [{"pattern": "(a"}, {"pattern": "(b"}]}),
    ] {
        let (schema, notes) = loosened(json!({"properties": {"odd": odd, "n": {"type": "int"}}}));
        assert_has!(notes[0], "odd", "cannot be read");
        assert_tells_apart(schema, json!({"odd": "a", "n": 1}), json!({"n": "a"}));
    }
}

#[test]
fn a_schema_that_expands_without_bound_is_refused_or_loosened() {
    assert_has!(Schema::new(doubling(60)).unwrap_err(), "more than 10000 schemas");
    assert!(Schema::new(loosened(doubling(60)).0).unwrap().check(&json!("a")).is_ok());
    assert_tells_apart(doubling(10), json!("a"), json!(1));

    // Here it is the value's depth that would double the work.
    let variant = json!({"properties": {"a": {"$ref": "#"}}, "type": "object"});
    let deep = (0..60).fold(json!(1), |inner, _| json!({"a": inner}));
    assert_tells_apart(json!({"anyOf": [variant, variant]}), json!({}), deep);
}

#[tokio::test]
async fn output_that_breaks_a_schema_is_an_error_only_if_the_schema_is_ones_own() {
    let tool = Tool::new("t", "Saves.", Effect::Write, json!({}), |_, _| async {
        Ok(json!({"n": "seven"}))
    });
    let tool = tool.returns(json!({"properties": {"n": {"type": "integer"}}}));
    assert_eq!(call_alone(tool.clone(), json!({})).await.outcome, Outcome::Unknown);
    let foreign = call_alone(tool.literal(true), json!({})).await;
    assert_eq!(foreign.outcome, Outcome::Succeeded);
    assert_has!(foreign.text(), r#"{"n":"seven"}"#, "does not fit");
}

#[test]
fn a_field_behind_an_anchor_is_repaired_like_any_other() {
    let place =
        json!({"$anchor": "place", "type": "object", "properties": {"floor": {"type": "integer"}}});
    let schema = json!({"properties": {"to": {"$ref": "#place"}}, "$defs": {"a/b": place}});
    let schema = haft::schema::Schema::new(schema).unwrap();
    let mut arguments = json!({"to": {"floor": "3"}});
    schema.accept(&mut arguments).unwrap();
    assert_eq!(arguments, json!({"to": {"floor": 3}}));
    assert!(schema.accept(&mut json!({"to": {"flor": 3}})).is_err());
}
