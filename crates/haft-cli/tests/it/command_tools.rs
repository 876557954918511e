use haft::json;
use haft_testkit::{Says, Wire, assert_has, eventually, is_running};
use rustix::process::Signal;

use crate::support::*;

fn printing(elements: &str) -> Project {
    let parameters = "{ properties = { a = {}, b = {}, flag = { enum = ['-v'] } } }";
    Project::new(&format!(
        "[tools.t]\ndescription = 'Prints.'\neffect = 'read'\nparameters = {parameters}\ncommand = ['printf', '[%s]', {elements}]"
    ))
}

#[test]
fn arguments_stay_data() {
    let project = printing("'{a}', '--b={b}', '{{a}}', '{\"x\": 1}', '${BRACED}', '$${a}'")
        .env("BRACED", "{a}");
    let printed = |arguments| project.call("t", arguments).exits(0).stdout;
    assert_eq!(
        printed(json!({"a": "$(id); {b} '", "b": ["-x"]})),
        "[$(id); {b} '][--b=[\"-x\"]][{a}][{\"x\": 1}][{a}][${a}]\n"
    );
    assert!(printed(json!({"b": null})).starts_with("[{a}]"));
    assert_has!(project.call("t", json!({"a": "\0"})).exits(1).stdout, "NUL");
}

#[test]
fn a_value_cannot_become_an_option() {
    let project = printing("'{a}{b}', '{flag}'");
    assert_has!(
        project.call("t", json!({"a": "", "b": "-rf"})).exits(1).stdout,
        "`b` must not begin with `-`"
    );
    assert_eq!(
        project.call("t", json!({"a": -5, "b": "-x", "flag": "-v"})).exits(0).stdout,
        "[-5-x][-v]\n"
    );
    assert_eq!(
        printing("'--', '{a}'").call("t", json!({"a": "-rf"})).exits(0).stdout,
        "[--][-rf]\n"
    );
}

#[test]
fn the_callers_id_is_beyond_the_models_reach() {
    let project = printing("'--user={caller.id}'");
    assert_eq!(project.haft(&["call", "t", "--user", "alex"]).exits(0).stdout, "[--user=alex]\n");
    assert_has!(project.haft(&["call", "t"]).exits(1).stdout, "this run has none");
    project.haft(&["call", "t", r#"{"caller.id": "root"}"#, "--user", "alex"]).exits(1);
}

#[test]
fn a_command_gets_its_arguments_on_stdin_its_folder_and_little_of_the_environment() {
    let project = Project::empty().env("TOKEN", "a-long-secret").env("OTHER", "not-for-tools");
    let script =
        r#"cat; basename "$PWD"; echo "$TOKEN/$OTHER/$(printf %s "$TOKEN" | wc -c | tr -d ' ')""#;
    project.write("sub/haft.toml", format!("{}env = ['TOKEN']", script_tool("t", "read", script)));
    let ran = project.haft_with_input(&["call", "t", "-", "-f", "sub/haft.toml"], r#"{"a": 1}"#);
    assert_eq!(ran.exits(0).stdout, "{\"a\":1}\nsub\n[masked TOKEN]//13\n");
}

#[test]
fn a_failure_gives_the_status_and_the_end_of_stderr() {
    let project = Project::new(&script_tool("t", "read", "seq 100000 >&2; echo partial; exit 7"));
    let result = project.call("t", json!({})).exits(1).stdout;
    assert!(
        result.starts_with("The command exited with status 7.\n…")
            && result.ends_with("\n100000\n")
            && result.len() < 2100
    );
    let missing = Project::new(
        "[tools.t]\ndescription = 'Gone.'\neffect = 'read'\ncommand = ['no-such-program']",
    );
    assert_has!(missing.call("t", json!({})).exits(1).stdout, "`no-such-program` could not be run");
}

#[test]
fn huge_input_and_output_do_not_block_each_other() {
    let project = Project::new(
        "[tools.t]\ndescription = 'Repeats.'\neffect = 'read'\nparameters = { additionalProperties = true }\ncommand = ['cat']\nmax_output = 300",
    );
    let result = project
        .haft_with_input(&["call", "t", "-"], &json!({"a": "x".repeat(3_000_000)}).to_string())
        .exits(0)
        .stdout;
    assert!(
        result.starts_with(r#"{"a":"xxx"#) && result.ends_with("xxx\"}\n") && result.len() <= 301
    );
    assert_has!(result, "of 3000008 characters cut");
}

#[test]
fn a_child_that_keeps_the_pipe_open_does_not_hold_up_the_result() {
    let project = Project::new(&script_tool(
        "t",
        "read",
        "(until [ -e stop ] || [ ! -e haft.toml ]; do sleep 0.1; done) & echo started",
    ));
    assert_eq!(project.call("t", json!({})).exits(0).stdout, "started\n");
}

/// Leaves a child, an orphan and, where there is `setsid`, an orphan outside the process group.
const TREE: &str = r#"echo so far; sleep 600 & echo $! >> pids; (sleep 600 & echo $! >> pids)
($(command -v setsid) sleep 600 & echo $! >> pids); sleep 600 | cat"#;

fn assert_tree_ended(project: &Project) {
    assert_eq!(project.read("pids").lines().count(), 3);
    project
        .read("pids")
        .lines()
        .for_each(|pid| eventually("the process has ended", || !is_running(pid)));
}

#[test]
fn a_timeout_ends_the_whole_tree_and_returns_the_output_so_far() {
    let project = Project::new(&format!("{}timeout = '1s'", script_tool("t", "write", TREE)));
    assert_has!(
        project.call("t", json!({})).exits(1).stdout,
        "timed out after 1s",
        "so far",
        "outcome is unknown"
    );
    assert_tree_ended(&project);
}

#[test]
fn an_interrupt_ends_the_whole_tree_and_the_run_can_be_resumed() {
    for signal in [Signal::INT, Signal::TERM] {
        let server = Wire::Anthropic.script([Says::call("t", "{}"), Says::text("Sorry.")]);
        let project = Project::with_model(&server, &script_tool("t", "read", TREE));
        let child = project.spawn(&["run", "Go.", "--json"]);
        eventually("the tool has started", || project.read("pids").lines().count() == 3);
        send(signal, &child);
        let run = Ran::from_child(child).exits(130).json();
        assert_eq!(
            (&run["stop"], &run["calls"][0]["is_error"]),
            (&json!("cancelled"), &json!(true))
        );
        assert_tree_ended(&project);
        assert_eq!(project.haft(&["resume", id_of(&run)]).exits(0).stdout, "Sorry.\n");
    }
}
