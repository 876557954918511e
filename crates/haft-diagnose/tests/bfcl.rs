//! The reader of BFCL files.

use haft::{ToolCall, json, schema::Schema};
use haft_diagnose::bfcl;

#[test]
fn types_become_json_schema_and_answers_are_matched_in_any_order() {
    let parameters =
        json!({"type": "dict", "properties": {"type": {"type": "float"}, "at": {"type": "any"}}});
    let question = json!({"id": "a", "question": [[{"role": "user", "content": "Go."}]], "function": [{"name": "f", "description": "", "parameters": parameters}]});
    let answer = json!({"id": "a", "ground_truth": [{"f": {"type": [1], "at": ["", "New York"]}}, {"f": {"type": [2]}}]});
    let case =
        bfcl::read(&format!("\u{feff}{question}\r\n\r\n"), &answer.to_string()).unwrap().remove(0);
    assert_eq!(
        case.tools[0].parameters,
        json!({"type": "object", "properties": {"type": {"type": "number"}, "at": {}}})
    );

    let second = ToolCall::new("f", json!({"type": 2.0}));
    for (first, right) in [
        (json!({"type": 1}), true),
        (json!({"type": 1, "at": "new york"}), true),
        (json!({"type": 1, "x": 0}), false),
        (json!({}), false),
    ] {
        assert_eq!(case.is_answered_by(&[&second, &ToolCall::new("f", first)]), right);
    }
    assert!(!case.is_answered_by(&[&second]));
    assert!(bfcl::read("\n{}", "").unwrap_err().to_string().starts_with("line 2"));
}

#[test]
#[ignore = "needs BFCL in ../shared"]
fn every_real_tool_becomes_a_valid_schema() {
    for set in
        ["simple_python", "multiple", "parallel", "irrelevance", "live_simple", "live_multiple"]
    {
        let text =
            std::fs::read_to_string(haft_testkit::shared(&format!("bfcl/BFCL_v4_{set}.json")))
                .unwrap();
        let cases = bfcl::read(&text, "").unwrap();
        assert!(cases.len() >= 100);
        for tool in cases.iter().flat_map(|case| &case.tools) {
            assert!(Schema::new(tool.parameters.clone()).is_ok(), "{set}: {}", tool.name);
        }
    }
}

/// The share of questions whose tool is among the first five, with the sets' tools pooled by name.
fn recall_at_five(sets: &[&str]) -> f64 {
    let read = |path: String| std::fs::read_to_string(haft_testkit::shared(&path)).unwrap();
    let cases = sets.iter().flat_map(|set| {
        let [questions, answers] =
            ["", "possible_answer/"].map(|folder| read(format!("bfcl/{folder}BFCL_v4_{set}.json")));
        bfcl::read(&questions, &answers).unwrap()
    });
    let cases: Vec<_> = cases.collect();
    let mut seen = std::collections::HashSet::new();
    let pooled = cases.iter().flat_map(|case| &case.tools).filter(|tool| seen.insert(&tool.name));
    let tools: Vec<_> = pooled
        .map(|tool| {
            haft::Tool::new(
                &tool.name,
                &tool.description,
                haft::Effect::Read,
                tool.parameters.clone(),
                |_, _| async { Ok(()) },
            )
        })
        .collect();
    let index = haft::search::Index::new(tools.iter().map(haft::Tool::definition));
    let answered: Vec<_> = cases
        .iter()
        .filter_map(|case| Some((&case.prompt, &case.expected.as_ref()?[0].0)))
        .collect();
    let found = answered.iter().filter(|(question, right)| {
        index.search(question, 5, |_| true).iter().any(|&at| tools[at].definition().name == **right)
    });
    let recall = found.count() as f64 / answered.len() as f64;
    println!("{sets:?}: recall@5 {recall:.3}, {} questions, {} tools", answered.len(), tools.len());
    recall
}

#[test]
#[ignore = "needs ../shared"]
fn search_finds_the_right_tool_among_the_first_five() {
    assert!(recall_at_five(&["multiple", "live_multiple"]) >= 0.92);
    assert!(recall_at_five(&["simple_python", "live_simple", "parallel"]) >= 0.9);
}
