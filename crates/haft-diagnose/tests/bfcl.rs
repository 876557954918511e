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
