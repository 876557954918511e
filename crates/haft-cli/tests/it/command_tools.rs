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
        "write",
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
        let project =
            Project::with_model(&server, &(script_tool("t", "read", TREE) + "sandbox = false"));
        let child = project.spawn(&["run", "Go.", "--json", "--no-stream"]);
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

#[test]
fn a_value_keeps_its_place_and_a_wrappers_separator_frees_nothing() {
    let shifted = printing("'{a}', '{b}'").call("t", json!({"b": "second"})).exits(1);
    assert_has!(shifted.stdout, "`b` cannot be given without `a`");
    let wrapped = printing("'--', 'sort', '{a}'").call("t", json!({"a": "-ofile"})).exits(1);
    assert_has!(wrapped.stdout, "must not begin with `-`");
    for options in ["'-exo', 'pipefail', '-c'", "'+o', 'posix', '-ec'", "'-co', 'pipefail'"] {
        let manifest = script_tool("t", "read", "echo {a}").replace("'-c'", options);
        assert_has!(Project::new(&manifest).haft(&["tools"]).exits(2).stderr, "as code");
    }
}

#[test]
fn a_value_cannot_climb_out_of_its_path() {
    for element in ["'notes/{a}.md'", "'--file=notes/{a}'", "'notes/{a}{b}'"] {
        let project = printing(element);
        project.write("notes/deep/plan.md", "");
        std::os::unix::fs::symlink("..", project.path("notes/up")).unwrap();
        project.call("t", json!({"a": "deep/plan..", "b": "x"})).exits(0);
        for climbing in ["../haft", "deep/../../haft", "up/haft"] {
            let ran = project.call("t", json!({"a": climbing, "b": ""})).exits(1);
            assert_has!(ran.stdout, "must stay inside");
        }
    }
    printing("'notes/{a}{b}'").call("t", json!({"a": ".", "b": "./x"})).exits(1);
    printing("'{a}.md'").call("t", json!({"a": "/etc/x"})).exits(1);
}

#[test]
#[ignore = "needs Landlock"]
fn a_read_cannot_write_even_where_its_argument_is_code() {
    let tool = "[tools.t]\ndescription = 'Finds.'\neffect = 'read'\n\
        parameters = { properties = { a = {} } }\ncommand = ['sed', '-n', '{a}', 'haft.toml']\n";
    let (confined, arguments) = (Project::new(tool), json!({"a": "1w made"}));
    let refused = confined.call("t", arguments.clone()).exits(1).stdout;
    assert_has!(refused, "withheld changing", "sandbox = false");
    assert!(!confined.path("made").exists());

    let unconfined = Project::new(&format!("{tool}sandbox = false"));
    unconfined.call("t", arguments).exits(0);
    assert_eq!(unconfined.read("made"), "[tools.t]\n");
    for (keys, outbound) in
        [("", false), ("network = true", true), ("network = true\noutbound = false", false)]
    {
        let listed = Project::new(&format!("{tool}{keys}")).haft(&["tools", "--json"]).json();
        assert_eq!(listed[0]["outbound"], outbound, "{keys}");
    }
}

#[test]
fn a_write_gets_a_moment_to_clean_up_and_one_that_is_killed_is_unknown() {
    let script = "trap 'sleep 0.2; echo cleaned > log; exit' TERM; sleep 600 & wait";
    let project = Project::new(&format!("{}timeout = '500ms'", script_tool("t", "write", script)));
    assert_has!(project.call("t", json!({})).exits(1).stdout, "outcome is unknown");
    assert_eq!(project.read("log"), "cleaned\n");

    let project = Project::new(&script_tool("t", "write", "sh -c 'kill -9 $$'; exit $?"));
    assert_has!(project.call("t", json!({})).exits(1).stdout, "outcome is unknown");
}

#[test]
fn no_process_of_a_command_outlives_a_crash() {
    let project = Project::new(&script_tool("t", "write", TREE));
    let mut child = project.spawn(&["call", "t"]);
    eventually("the tool has started", || project.read("pids").lines().count() == 3);
    child.kill().and_then(|()| child.wait()).unwrap();
    assert_tree_ended(&project);
}

#[test]
fn under_nohup_a_hangup_changes_nothing() {
    let script = "touch started; until [ -e go ]; do sleep 0.01; done; echo finished";
    let project = Project::new(&script_tool("t", "write", script));
    let mut nohup = std::process::Command::new("nohup");
    nohup.args([env!("CARGO_BIN_EXE_haft"), "call", "t"]).current_dir(project.path(""));
    let child = nohup.stdout(std::process::Stdio::piped()).spawn().unwrap();
    eventually("the tool has started", || project.path("started").exists());
    send(Signal::HUP, &child);
    project.write("go", "");
    assert_eq!(Ran::from_child(child).exits(0).stdout, "finished\n");
}

#[test]
fn a_second_interrupt_does_not_wait_for_a_command_that_ignores_the_first() {
    let script = "trap 'touch asked' TERM; echo $$ > pid; while true; do sleep 0.01; done";
    let project = Project::new(&script_tool("t", "write", script));
    let child = project.spawn(&["call", "t"]);
    eventually("the tool has started", || project.read("pid").ends_with('\n'));
    send(Signal::INT, &child);
    eventually("it has been asked to end", || project.path("asked").exists());
    std::thread::sleep(std::time::Duration::from_millis(100));
    send(Signal::INT, &child);
    assert_eq!(Ran::from_child(child).exits(130).stdout, "");
    eventually("it has ended", || !is_running(project.read("pid").trim()));
}

#[test]
fn binary_output_is_an_image_or_is_named_and_is_never_text() {
    let model = Wire::Anthropic
        .script([Says::call("t", r#"{"a": "a.png"}"#).and("t", r#"{"a": "a.zip"}"#)]);
    let project = Project::with_model(&model, &script_tool("t", "read", "cat $1"));
    project.write("a.png", haft_testkit::png(1, 1));
    project.write("a.zip", b"PK\x03\x04\0\xff");
    project.haft(&["run", "Go."]).exits(0);
    assert_has!(model.requests()[1].text, haft_testkit::PIXEL, "binary data");
}
