//! The linter's rules.

use haft::{Value, json, provider::Api};
use haft_diagnose::{
    Finding, Listed, Severity,
    lint::{RULES, lint},
};
use haft_testkit::Wire;

fn findings(tools: &Value, provider: Option<Api>) -> Vec<Finding> {
    lint(&Listed::read(tools.clone()).unwrap(), provider)
}

fn rules(tools: &Value) -> Vec<&'static str> {
    findings(tools, Some(Api::OpenAi)).iter().map(|finding| finding.rule).collect()
}

/// Written by a model that knew each rule's purpose and, but for `unsatisfiable`, not its code.
fn faulty() -> Value {
    serde_json::from_str(include_str!("faulty.json")).unwrap()
}

#[test]
fn each_rule_catches_its_example_and_five_faulty_tools() {
    let (faulty, mut missed) = (faulty(), Vec::new());
    for rule in RULES {
        let cases = faulty[rule.name].as_array().cloned().unwrap_or_default();
        missed.extend((cases.len() < 5).then(|| format!("{}: too few cases", rule.name)));
        let example = rule.example.map(|json| serde_json::from_str(json).unwrap());
        let uncaught =
            cases.iter().chain(&example).filter(|tools| !rules(tools).contains(&rule.name));
        missed.extend(uncaught.map(|tools| format!("{}: {tools}", rule.name)));
    }
    assert!(missed.is_empty(), "{}", missed.join("\n"));
}

#[test]
fn well_written_tools_get_no_finding() {
    let all = faulty()["well-written"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|tools| findings(tools, Some(Api::OpenAi)))
        .collect::<Vec<_>>();
    assert_eq!(all, []);
}

#[test]
fn a_bare_search_gets_a_finding_for_each_fault_in_every_dialect() {
    let schema = json!({"type": "object", "properties": {"q": {}}});
    let tool = |key: &str| json!({"name": "search", "description": "Search", key: schema});
    let gemini = json!({"name": "search", "description": "Search", "parameters": {"type": "OBJECT", "properties": {"q": {}}}});
    for written in [
        tool("input_schema"),
        json!({"model": "m", "tools": [{"type": "web_search_20250305", "name": "web_search"}, tool("input_schema")]}),
        json!({"jsonrpc": "2.0", "result": {"tools": [tool("inputSchema")]}}),
        json!([{"type": "function", "function": tool("parameters")}]),
        json!([{"type": "namespace", "name": "n", "tools": [tool("parameters")]}]),
        json!({"tools": [{"googleSearch": {}}, {"function_declarations": [gemini]}]}),
    ] {
        let expected = [
            "vague-name",
            "thin-description",
            "missing-when",
            "missing-returns",
            "missing-empty-case",
            "untyped-parameter",
            "undescribed-parameter",
        ];
        assert_eq!(rules(&written), expected, "{written}");
        assert!(
            findings(&written, None)
                .iter()
                .all(|finding| written.pointer(&finding.pointer).is_some())
        );
    }
}

#[test]
fn any_json_in_a_definition_is_survived() {
    let (faulty, mut random) = (faulty(), fastrand::Rng::with_seed(3));
    let junk = [
        json!(null),
        json!(true),
        json!(-1),
        json!("é"),
        json!([[]]),
        json!({"$ref": "#"}),
        json!({"properties": 1, "required": 2, "default": 3}),
    ];
    for tools in faulty
        .as_object()
        .unwrap()
        .values()
        .flat_map(|cases| cases.as_array().unwrap())
        .cycle()
        .take(1500)
    {
        let mut tools = tools.clone();
        let mut place = &mut tools[0];
        while place.as_object().is_some_and(|fields| !fields.is_empty()) && random.u8(..4) > 0 {
            let fields = place.as_object_mut().unwrap();
            let at = random.usize(..fields.len());
            place = fields.values_mut().nth(at).unwrap();
        }
        *place = junk[random.usize(..junk.len())].clone();
        if let Ok(listed) = Listed::read(tools) {
            assert!(
                lint(&listed, Some(Api::Gemini)).iter().all(|finding| !finding.message.is_empty())
            );
        }
    }
}

#[test]
#[ignore = "needs ../shared"]
fn real_catalogues_and_accepted_requests_have_no_errors() {
    let errors = |found: Vec<Finding>| {
        found.into_iter().filter(|finding| finding.severity == Severity::Error).collect::<Vec<_>>()
    };
    for (name, tools) in haft_testkit::catalogues() {
        assert_eq!(errors(findings(&tools.into(), None)), [], "{name}");
    }
    for (file, _, body) in Wire::Anthropic.accepted_requests() {
        assert_eq!(
            errors(lint(&Listed::read(body).unwrap_or_default(), Some(Api::Anthropic))),
            [],
            "{file:?}"
        );
    }
}

#[test]
fn no_rows_is_an_empty_case_and_parameters_under_another_key_are_noticed() {
    let search =
        json!({"name": "search_items", "description": "Returns ids and prices, or no rows."});
    assert!(!rules(&search).contains(&"missing-empty-case"));
    let stray = json!({"name": "get_order", "args": {"id": {"type": "string"}}});
    assert!(rules(&stray).contains(&"misspelt-key"));
    for schema in [
        json!({"type": "object"}),
        json!({"type": "object", "properties": {"a": {"pattern": "[a[]"}}}),
    ] {
        assert!(rules(&json!({"name": "t", "parameters": schema})).contains(&"provider-limit"));
    }
}
