//! `haft inspect`, over HTTP and in a browser.

use std::process::Command;

use haft::json;
use haft_testkit::{Says, Server, Wire, assert_has, service};

use crate::support::*;

const MARKUP: &str = "<img src=x onerror=document.title=1><script>document.title=1</script>";

/// The model looks, then wipes if it was asked to, and answers.
fn shop() -> (Server, Project) {
    let model =
        Wire::Anthropic.model(|request| match request.text.matches("tool_result").count() {
            0 => Says::call(
                if request.text.contains("Clear.") { "wipe" } else { "look" },
                json!({"a": MARKUP}),
            ),
            1 if request.text.contains("Wipe") => Says::call("wipe", "{}"),
            _ => Says::text("All done."),
        });
    let tools = script_tool("look", "read", "printf %s \"$1\"")
        + &script_tool("wipe", "destructive", "echo wiped >> log");
    let project = Project::with_model(&model, &tools);
    (model, project)
}

fn in_browser(project: &Project, scenario: &str) {
    let inspector = project.listen(&["inspect", "--port", "0"]);
    let mut node = Command::new("node");
    node.args([
        concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/inspector.cjs"),
        scenario,
        &inspector.url,
        env!("CARGO_BIN_EXE_haft"),
    ]);
    node.current_dir(project.path(""))
        .env("HOME", project.path("home"))
        .env("NODE_PATH", service("HAFT_TEST_NODE_BIN") + "/..");
    assert!(node.status().unwrap().success());
}

#[test]
fn every_request_needs_the_token_and_must_come_from_the_page() {
    let inspector = Project::empty();
    let inspector = inspector.listen(&["inspect", "--port", "0"]);
    let (status, page) = http("GET", &inspector.url, &[], "");
    assert_eq!(status, 200);
    assert_has!(page, "content-security-policy: default-src 'none'", "scripted");

    let (root, token) = inspector.url.split_once("/?").unwrap();
    for path in ["/", "/?token=", "/?token=0", "/runs/lesson", "/script.js", "/nowhere"] {
        assert_eq!(http("GET", &format!("{root}{path}"), &[], "").0, 401, "{path}");
    }
    for header in [
        ("Host", "evil.example"),
        ("Origin", "http://evil.example"),
        ("Origin", "http://127.0.0.1:1"),
        ("Origin", "null"),
    ] {
        assert_eq!(
            http("POST", &format!("{root}/paste?{token}"), &[header], "").0,
            403,
            "{header:?}"
        );
    }
}

#[test]
fn every_step_and_fault_can_be_shown_in_every_dialect() {
    for wire in Wire::ALL {
        let model = wire.script([
            Says::call("look", "{").cut_off(),
            Says::call("look", r#"{"a": 1}"#).and("nothing", "{}"),
            Says::call("wipe", "{}"),
        ]);
        let tools = script_tool("look", "read", "echo seen >> log")
            + "sandbox = false\n"
            + &script_tool("wipe", "destructive", "true");
        let project = Project::new(&format!(
            "model = '{}:m'\nbase_url = '{}'\n{tools}",
            wire.prefix(),
            model.url
        ));
        let run = project.haft(&["run", "Go", "--json"]).exits(3).json();
        let (inspector, log) = (project.listen(&["inspect", "--port", "0"]), project.read("log"));
        let page = |query: &str| {
            http(
                "GET",
                &format!(
                    "{}&{query}",
                    inspector.url.replace("/?", &format!("/runs/{}?", id_of(&run)))
                ),
                &[],
                "",
            )
            .1
        };

        let title = |step| {
            page(&format!("step={step}"))
                .split(r#"aria-live="polite">"#)
                .nth(1)
                .unwrap()
                .split(['>', '<'])
                .nth(2)
                .unwrap()
                .trim()
                .to_owned()
        };
        let expected = "Prompt, Reply discarded, Request, Reply with calls, Execution, Results, Request, Reply with calls, Approval needed, Approval needed";
        assert_eq!((0..10).map(title).collect::<Vec<_>>().join(", "), expected, "{wire:?}");
        for (fault, class, piece) in [
            ("invalid_arguments", "syntactic", "Invalid arguments for"),
            ("cut_off", "syntactic", "It asks again, with"),
            ("unknown_tool", "syntactic", "Did you mean `look`"),
            ("tool_fails", "execution", "503"),
            ("tool_hangs", "execution", "timed out"),
            ("wrong_tool", "semantic", "Whatever `wipe` returns"),
            ("missing_result", "protocol", "call-without-result"),
            ("wrong_id", "protocol", "result-without-call"),
        ] {
            assert_has!(
                page(&format!("step=3&fault={fault}&guess={class}")),
                "Right: this fault",
                piece
            );
        }
        assert_eq!(project.read("log"), log);
    }
}

macro_rules! in_browser {
    ($($name:ident: $prepare:expr;)*) => {$(
        #[test]
        #[ignore = "needs Chromium"]
        fn $name() {
            let (_model, project) = shop();
            let prepare: fn(&Project) = $prepare;
            prepare(&project);
            in_browser(&project, stringify!($name));
        }
    )*};
}

in_browser! {
    runs_are_listed_live_and_searched: |_| {};
    a_flow_is_stepped_through_by_keyboard: |_| {};
    a_pasted_conversation_has_its_findings_in_place: |_| {};
    a_fault_is_guessed_before_it_is_explained: |_| {};
    definitions_are_validated_as_they_are_typed: |_| {};
    a_tool_is_called_and_a_paused_run_goes_on: |project| _ = project.haft(&["run", "Wipe it"]).exits(3);
    markup_stays_text: |project| _ = project.haft(&["run", MARKUP]).exits(0);
    nothing_shows_without_the_token: |_| {};
    an_eval_is_shown_before_and_after: |project| {
        project.write("cases.jsonl", r#"{"prompt": "Remove all", "expect": "wipe"}"#);
        project.write("clear.toml", project.read("haft.toml").replace("A tool.", "Clear."));
        project.haft(&["eval", "cases.jsonl", "--against", "clear.toml"]).exits(0);
    };
}
