//! Tool search, measured with BFCL's questions.

use haft_diagnose::eval::read_cases;

/// The share of questions whose tool is among the first five, with the sets' tools pooled by name.
fn recall_at_five(sets: &[&str]) -> f64 {
    let read = |path: String| std::fs::read_to_string(haft_testkit::shared(&path)).unwrap();
    let cases = sets.iter().flat_map(|set| {
        let [questions, answers] =
            ["", "possible_answer/"].map(|folder| read(format!("bfcl/{folder}BFCL_v4_{set}.json")));
        read_cases(&questions, &answers).unwrap()
    });
    let cases: Vec<_> = cases.collect();
    let mut seen = std::collections::HashSet::new();
    let tools: Vec<_> = cases
        .iter()
        .flat_map(|case| case.tools.iter().flatten())
        .filter(|tool| seen.insert(&tool.name))
        .collect();
    let index = haft::search::Index::new(tools.iter().copied());
    let found = cases.iter().filter(|case| {
        index
            .search(&case.prompt, 5, |_| true)
            .iter()
            .any(|&at| tools[at].name == case.expect[0].name)
    });
    let recall = found.count() as f64 / cases.len() as f64;
    println!("{sets:?}: recall@5 {recall:.3}, {} questions, {} tools", cases.len(), tools.len());
    recall
}

#[test]
#[ignore = "needs ../shared"]
fn search_finds_the_right_tool_among_the_first_five() {
    assert!(recall_at_five(&["multiple", "live_multiple"]) >= 0.92);
    assert!(recall_at_five(&["simple_python", "live_simple", "parallel"]) >= 0.9);
}
