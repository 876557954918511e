//! `[[rules]]`, `bash_read` and the audit trail, through the command.

use haft::{Value, json};
use haft_testkit::{McpClient, Says, Server, Wire, assert_has};

use crate::support::*;

const SMALL: &str = "[[rules]]\nallow = 'refund'\nwhen = { a = { maximum = 50 } }\ntimes = 2\n";

fn refund_tool() -> String {
    script_tool("refund", "destructive", "echo $1 >> refunded")
}

/// A model that makes these calls, one to a reply.
fn calling(calls: Vec<(&'static str, Value)>) -> Server {
    Wire::Anthropic.model(move |request| {
        match calls.get(Wire::Anthropic.history(&request.body).unwrap().len()) {
            Some((name, arguments)) => Says::call(name, arguments),
            None => Says::text("Done."),
        }
    })
}

#[test]
fn each_decision_is_recorded_shown_and_listed() {
    let model = calling([5, 60, 999].map(|cents| ("refund", json!({"a": cents}))).into());
    let deny = "[[rules]]\ndeny = 'refund'\nname = 'huge'\nwhen.a.minimum = 900\n";
    let project = Project::with_model(&model, &[SMALL, deny, &refund_tool()].concat());
    let ran = project.haft(&["run", "Refund me.", "--user", "ann", "--json"]).exits(3);
    assert_has!(
        ran.stderr,
        "rule 1 (allow refund) does not allow it: `a`",
        "caller   ann",
        "Refund me.",
        "a = 60"
    );
    let run = ran.json();
    let id = id_of(&run);
    project.haft(&["call", "refund", r#"{"a": 1}"#, "--user", "bo"]).exits(0);

    let listed = |filter: &[&str]| {
        let runs = project.haft(&[&["runs", "--json"], filter].concat()).exits(0).json();
        runs.as_array().unwrap().iter().map(|run| run["caller"]["id"].clone()).collect::<Value>()
    };
    assert_eq!(listed(&["--waiting"]), json!(["ann"]));
    assert_eq!(listed(&["--caller", "bo"]), json!(["bo"]));
    assert_eq!(listed(&["--stop", "Answered"]), json!(["bo"]));
    assert_eq!(listed(&["--caller", "an"]), json!([]));
    assert_has!(project.haft(&["runs", "--stop", "don"]).exits(2).stderr, "`answered`");
    assert_has!(project.haft(&["runs"]).stdout, "CALLER", " ann ");

    project.haft(&["resume", id, "--by", "Kim"]).exits(2);
    let approve =
        ["resume", id, "--approve", "2.1", "--by", "Kim", "--reason", "Checked.", "--json"];
    let run = project.haft(&approve).exits(0).json();
    let decision = |call: usize| &run["calls"][call]["decision"];
    assert_eq!(decision(0), &json!({"answer": "allowed", "rule": "rule 1 (allow refund)"}));
    assert_eq!((&decision(1)["by"], &decision(1)["reason"]), (&json!("Kim"), &json!("Checked.")));
    humantime::parse_rfc3339(decision(1)["at"].as_str().unwrap()).unwrap();
    assert_eq!(decision(2), &json!({"answer": "denied", "rule": "rule `huge`"}));
    assert_eq!(project.read("refunded"), "5\n1\n60\n");
    assert_has!(
        project.haft(&["show", id]).stdout,
        "model   anthropic:",
        "caller  ann",
        "allowed by rule 1",
        "approved by Kim at 20",
        ": Checked.",
        "denied by rule `huge`"
    );
}

#[test]
fn show_is_short_unless_asked() {
    let model = calling(vec![("count", json!({}))]);
    let project = Project::with_model(&model, &script_tool("count", "read", "seq 500"));
    let run = project.haft(&["run", "Count.", "--json"]).exits(0).json();
    let short = project.haft(&["show", id_of(&run)]);
    assert!(!short.stdout.contains("499") && short.stderr.contains("--full"));
    assert_has!(project.haft(&["show", id_of(&run), "--full"]).stdout, "499");
}

#[test]
fn a_server_counts_a_callers_calls_and_remembers_their_results() {
    let find = script_tool("find", "read", r#"echo '{"id": "A-1"}'"#);
    let cancel = script_tool("cancel", "write", "true");
    let known = "[[rules]]\nallow = 'cancel'\nwhen.a.from = ['find.id']\n";
    let project = Project::new(&[SMALL, known, &refund_tool(), &find, &cancel].concat());
    let mut client = McpClient::stateless(project.serve(&[]), json!({}));
    let mut runs = |name, a: Value| client.call(name, json!({"a": a}))["result"]["isError"] != true;
    assert_eq!([1, 99, 2, 3].map(|cents| runs("refund", json!(cents))), [true, false, true, false]);
    assert!(!runs("cancel", json!("A-1")) && runs("find", json!(0)));
    assert!(runs("cancel", json!("A-1")) && !runs("cancel", json!("A-2")));

    let private = format!("{known}{find}private = true\n{cancel}outbound = true\n");
    let project = Project::new(&private);
    let mut client = McpClient::stateless(project.serve(&[]), json!({}));
    client.call("find", json!({}));
    assert_has!(client.call("cancel", json!({"a": "A-1"})), "private data");
}

#[test]
fn a_bad_rule_is_an_error_at_its_line_unless_its_server_may_be_absent() {
    for (rule, reason) in [
        ("allow = 'refnd'", "did you mean `refund`?"),
        ("allow = 'refund'\nwhen.b.maximum = 1", "has no argument `b`"),
        ("allow = 'refund'\ndeny = 'refund'", "and only one"),
        ("allow = 'refund'\nwehn = {}", "did you mean `when`?"),
    ] {
        let project = Project::new(&format!("[[rules]]\n{rule}\n{}", refund_tool()));
        for command in ["tools", "lint"] {
            assert_has!(project.haft(&[command]).exits(2).stderr, reason, "haft.toml:");
        }
    }
    let server = "[mcp.crm]\ncommand = ['false']\noptional = true\n";
    let project =
        Project::new(&format!("[[rules]]\ndeny = 'crm_delete'\n{server}{}", refund_tool()));
    project.haft(&["tools"]).exits(0);
}

#[test]
fn lint_warns_of_open_and_dead_rules() {
    let tools = r#"
        [tools.send]
        description = 'Sends.'
        effect = 'destructive'
        command = ['true']
        parameters.properties = { to = { type = 'string' }, tags = { type = 'array' }, cents = { type = 'integer', minimum = 10 } }
        [tools.inbox]
        description = 'Reads.'
        effect = 'read'
        command = ['true']
        returns.properties = { body = {}, id = {} }
    "#;
    let open = Some("rule-open-to-strangers");
    let dead = Some("rule-never-matches");
    for (rule, expected) in [
        ("allow = 'send'\nwhen.to.from = ['prompt', 'inbox.id']", None),
        (
            r"allow = 'send'
           when.to.pattern = '^[a-z]+@example\.com$'",
            None,
        ),
        ("allow = 'send'", open),
        ("allow = 'send'\nwhen.cents.from = ['prompt']", open),
        ("allow = 'send'\nwhen.to.pattern = '^a@b[.]c|d@b[.]c$'", open),
        ("allow = 'send'\nwhen.to.pattern = '^(a|d)@b[.]c$'", None),
        ("deny = 'send'\nwhen.tags.items.const = 'a'", open),
        ("allow = 'send'\nwhen.cents.maximum = 50", open),
        ("allow = 'send'\nwhen.to.from = ['inbox.body']", open),
        ("allow = 'send'\nwhen.to.pattern = '@example[.]com$'", open),
        ("allow = 'send'\nwhen.to.pattern = '^[a-z]+@example[.]com'", open),
        ("allow = 'send'\nwhen.to.pattern = '^[a-z]+@example.com$'", open),
        ("allow = 'send'\nwhen.to.pattern = '^.*@example[.]com$'", open),
        ("allow = 'inbox'", dead),
        ("allow = 'send'\nwhen.to.from = ['inbox.mail']", dead),
        ("allow = 'send'\nwhen.to.maximum = 5", dead),
        ("deny = 'send'\nwhen.cents.maximum = 5", dead),
        ("deny = 'send'\nwhen.cents.enum = [1, 2]", dead),
        ("allow = 'send'\nwhen.to.from = ['prompt']\n[[rules]]\nask = 's*'", dead),
    ] {
        let found =
            Project::new(&format!("[[rules]]\n{rule}\n{tools}")).haft(&["lint"]).exits(0).stdout;
        let found: Vec<_> =
            [open, dead].into_iter().flatten().filter(|it| found.contains(it)).collect();
        assert_eq!(found, Vec::from_iter(expected), "{rule}");
    }
}

#[test]
fn a_file_change_is_shown_as_a_diff_and_a_link_does_not_pass_a_rule_for_its_folder() {
    let edit =
        |path| ("edit_file", json!({"path": path, "old_text": "two", "new_text": "2\u{1b}[2K"}));
    let model =
        calling(vec![("read_file", json!({"path": "b"})), edit("./src/a"), edit("src/link")]);
    let manifest = "[[rules]]\nallow = 'edit_file'\nwhen.path.pattern = '^src/'\n\
        [files]\nroot = 'work'\neffect = 'write'";
    let project = Project::with_model(&model, manifest);
    for file in ["work/src/a", "work/b"] {
        project.write(file, "one\ntwo\nthree\n");
    }
    std::os::unix::fs::symlink("../b", project.path("work/src/link")).unwrap();
    let ran = project.haft(&["run", "Edit.", "--json"]).exits(3);
    assert_has!(ran.stderr, "? 3.1", "│ --- b\n", "│  one\n  │ -two\n  │ +2\\u001b[2K\n");
    assert_has!(ran.json()["pending"][0]["preview"], "@@ -1,3 +1,3 @@");
    assert!(project.read("work/src/a").contains('2') && project.read("work/b").contains("two"));
}

#[test]
#[ignore = "needs Landlock and git"]
fn a_coding_task_asks_only_about_commands_that_write() {
    let look = |command| ("bash_read", json!({"command": command}));
    let mut calls = Vec::new();
    for step in 0..3 {
        let file = format!("src/part{step}.txt");
        calls.extend([
            look("ls -R".to_owned()),
            look("git status --short".into()),
            ("read_file", json!({"path": "README"})),
            ("write_file", json!({"path": file, "content": "first\n"})),
            look(format!("grep -rn first {file}")),
            ("edit_file", json!({"path": file, "old_text": "first", "new_text": "second"})),
            ("search_files", json!({"pattern": "second"})),
            look(format!("touch stray; cat {file}")),
            ("bash", json!({"command": format!("git add {file}")})),
            look("git diff --cached --stat".into()),
        ]);
    }
    let model = calling(calls);
    let manifest = "limits.max_rounds = 40\n[[rules]]\nallow = '{write,edit}_file'\nwhen.path.pattern = '^src/'\n\
        [files]\nroot = 'work'\neffect = 'write'\n[shell]\nroot = 'work'\neffect = 'write'";
    let project = Project::with_model(&model, manifest);
    project.write("work/README", "A project.\n");
    let git = std::process::Command::new("git").arg("init").arg(project.path("work")).output();
    assert!(git.unwrap().status.success());

    let mut run = project.haft(&["run", "Add three parts.", "--json"]).json();
    let mut asked = Vec::new();
    while let Some(call) = run["pending"][0]["call"].as_str() {
        asked.push(run["pending"][0]["arguments"]["command"].clone());
        run = project.haft(&["resume", id_of(&run), "--approve", call, "--json"]).json();
    }
    assert_eq!(asked, [0, 1, 2].map(|step| format!("git add src/part{step}.txt")));
    assert_eq!((&run["stop"], &run["rounds"]), (&json!("answered"), &json!(30)));
    assert!(run["calls"].as_array().unwrap().iter().all(|call| call["is_error"] == false), "{run}");
    assert_has!(run["calls"][29]["result"], "3 files changed");
    assert!(!project.path("work/stray").exists());
}
