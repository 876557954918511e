//! `haft lint`, `haft check` and `haft eval`.

use haft::json;
use haft_testkit::{Answer, Says, Server, Step, Wire, assert_has, eventually};
use rustix::process::Signal;

use crate::support::*;

const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

#[test]
fn lint_points_at_the_source_and_fails_only_on_errors() {
    let project = Project::new(
        "[tools.search]\ndescription = 'Search'\neffect = 'read'\ncommand = ['true']\n\
         parameters.properties.limit = { maximum = 5, default = 9 }\n",
    );
    assert_has!(
        project.haft(&["lint"]).exits(1).stdout,
        "error[invalid-default]",
        "haft.toml:5:56",
        "warning[thin-description]",
        "haft.toml:2:15",
        "= why:",
        "= fix:"
    );
    project.haft(&["lint", "--ignore", "invalid-default:se*"]).exits(0);
    project.haft(&["lint", "--ignore", "invalid-default:other"]).exits(1);
    project.haft(&["lint", "--ignore", "invalid-default", "--deny-warnings"]).exits(1);
    assert_has!(
        project.haft(&["lint", "--ignore", "vague-names"]).exits(2).stderr,
        "did you mean `vague-name`"
    );
    project.write(
        "quiet.toml",
        format!("lint.ignore = ['invalid-default']\n{}", project.read("haft.toml")),
    );
    project.haft(&["lint", "quiet.toml"]).exits(0);

    project.write(
        "tools.json",
        "\u{feff}[\r\n {\"description\": \"é\\u001b[2J\", \"name\": \"a.b\"}\r\n]",
    );
    let found =
        project.haft(&["lint", "tools.json", "--json", "--provider", "openai"]).exits(1).json();
    let limit = found
        .as_array()
        .unwrap()
        .iter()
        .find(|finding| finding["rule"] == "provider-limit")
        .unwrap();
    assert_eq!(
        (&limit["severity"], &limit["line"], &limit["column"]),
        (&json!("error"), &json!(2), &json!(40))
    );
    assert_has!(
        project.haft_with_input(&["lint", "-"], "{}").exits(2).stderr,
        "no tool definitions"
    );
}

#[test]
fn lint_sees_the_tools_of_mcp_servers_that_were_set_aside() {
    let server = Server::mcp(json!([{"name": "t", "inputSchema": {"type": "text"}}]), |_, _| {
        Answer::new(500, "")
    });
    let project = Project::new(&format!("\n[mcp.m]\nurl = '{}'", server.url));
    assert_has!(
        project.haft(&["lint"]).exits(1).stdout,
        "invalid-schema",
        "haft.toml:2:6, in `m_t`"
    );
}

#[test]
fn the_page_of_rules_is_up_to_date() {
    let page = std::fs::read_to_string(format!("{REPOSITORY}/docs/rules.md")).unwrap();
    assert_eq!(
        Project::empty().haft(&["lint", "--explain"]).stdout,
        page,
        "run `haft lint --explain > docs/rules.md`"
    );
    assert!(
        page.contains(&Project::empty().haft(&["lint", "--explain", "bad-name"]).exits(0).stdout)
    );
}

#[test]
fn check_reads_a_stored_run_and_repairs_a_file() {
    let model = Wire::Anthropic.script([Says::call("look", r#"{"a": 1}"#), Says::text("Done.")]);
    let project = Project::with_model(&model, &script_tool("look", "read", "echo hi"));
    let run = project.haft(&["run", "Go", "--json"]).exits(0).json();
    assert_eq!(project.haft(&["check", id_of(&run), "--json"]).exits(0).json(), json!([]));

    let mut body = model.body(1);
    body["messages"].as_array_mut().unwrap().pop();
    project.write("request.json", format!("{body:#}"));
    assert_has!(
        project.haft(&["check", "request.json"]).exits(1).stdout,
        "error[call-without-result]",
        "protocol: repair the history"
    );
    let fixed = project.haft(&["check", "request.json", "--fix"]).exits(0);
    assert!(Wire::Anthropic.history(&fixed.json()).unwrap()[0].is_error);
    project.haft_with_input(&["check", "-"], &fixed.stdout).exits(0);
    assert_has!(project.haft_with_input(&["check", "-"], "[1]").exits(2).stderr, "no conversation");
}

fn with_cases(model: &Server, count: usize) -> Project {
    let project = Project::with_model(
        model,
        &(script_tool("a", "write", "touch ran")
            + &script_tool("b", "read", "touch ran")
            + "sandbox = false"),
    );
    project.write(
        "cases.jsonl",
        (0..count)
            .map(|n| format!("{}\n", json!({"prompt": format!("case {n}"), "expect": "a"})))
            .collect::<String>(),
    );
    project
}

#[test]
fn eval_compares_two_manifests_and_runs_no_tool() {
    let model = Wire::Anthropic
        .model(|request| Says::call(if request.text.contains("Clear.") { "a" } else { "b" }, "{}"));
    let project = with_cases(&model, 7);
    project.write("clear.toml", project.read("haft.toml").replace("A tool.", "Clear."));
    let ran = project
        .haft(&["eval", "cases.jsonl", "--against", "clear.toml", "--repeats", "2"])
        .exits(0);
    assert_has!(
        ran.stdout,
        "14 × b in place of a",
        "+ line 7: case 6",
        "better in 7 and worse in 0",
        "unlikely to be chance"
    );
    assert_eq!(model.requests().len(), 28);
    assert!(!project.path("ran").exists());

    assert_has!(
        project.haft(&["eval", "cases.jsonl", "--min-pass", "90%"]).exits(1).stderr,
        "must be in 90.0%"
    );
    project.haft(&["eval", "cases.jsonl", "--min-pass", "1", "-f", "clear.toml"]).exits(0);
    project.write("cases.jsonl", r#"{"prompt": "Go", "expect": "c"}"#);
    assert_has!(
        project.haft(&["eval", "cases.jsonl"]).exits(2).stderr,
        "`c`, which is not on offer"
    );
}

#[test]
fn failures_are_counted_apart_and_finished_trials_survive() {
    let seen = std::sync::atomic::AtomicUsize::new(0);
    let model =
        Server::new(move |_| match seen.fetch_add(1, std::sync::atomic::Ordering::SeqCst) {
            1 => Answer::new(400, "no"),
            3 => Answer::events([""; 0]).interrupt(0, Step::Stall),
            _ => Wire::Anthropic.answer(&Says::call("a", "{}"), true),
        });
    let (project, arguments) =
        (with_cases(&model, 5), ["eval", "cases.jsonl", "--json", "--concurrency", "1"]);
    let child = project.spawn(&arguments);
    eventually("the fourth case stalls", || model.requests().len() == 4);
    send(Signal::INT, &child);
    let side = Ran::from_child(child).exits(130).json()["sides"][0].take();
    assert_eq!(
        (&side["counts"]["right"], &side["counts"]["failed"], &side["pass_rate"]),
        (&json!(2), &json!(1), &json!(1.0))
    );

    assert_eq!(project.haft(&arguments).exits(0).json()["sides"][0]["counts"]["right"], 5);
    assert_eq!(model.requests().len(), 7);
}

#[test]
fn the_clear_example_has_no_findings_and_the_vague_one_has() {
    let lint = |name| {
        Project::empty().haft(&[
            "lint",
            "--deny-warnings",
            &format!("{REPOSITORY}/examples/eval/{name}.toml"),
        ])
    };
    lint("clear").exits(0);
    lint("vague").exits(1);
}
