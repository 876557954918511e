use haft::json;
use haft_testkit::{Says, Server, Wire, assert_has};

use crate::support::*;

const JOURNAL: &str = "home/.local/share/haft/runs.db";

/// A model that calls `note` once, with its prompt.
fn noting() -> Server {
    Wire::Anthropic.model(|request| match Wire::Anthropic.messages(&request.body) {
        [prompt] => Says::call("note", json!({"a": prompt["content"]})).signed("sig-1"),
        _ => Says::text("Noted."),
    })
}

fn note(effect: &str) -> String {
    script_tool("note", effect, r#"echo "$1" | tee -a notes"#)
}

#[test]
fn runs_can_be_listed_shown_exported_and_deleted() {
    let server = noting();
    let project = Project::with_model(&server, &note("write"));
    let run = project.haft(&["run", "Buy milk.", "--json"]).exits(0).json();
    let id = id_of(&run);
    assert_eq!(project.haft(&["runs", "--json"]).json(), json!([run]));
    assert_eq!(project.haft(&["show", &id[..6], "--json"]).json(), run);
    assert_has!(project.haft(&["runs"]).stdout, id, "answered", "Buy milk.");
    assert_has!(
        project.haft(&["show", id]).stdout,
        "user: Buy milk.",
        "→ 1.1 note",
        "model: Noted."
    );

    for wire in Wire::ALL {
        let body = project.haft(&["export", id, "--dialect", wire.prefix()]).exits(0).json();
        assert_eq!(
            (wire.history(&body).unwrap()[0].result.as_str(), wire.tools(&body).len()),
            ("Buy milk.", 1)
        );
        assert_eq!(body.to_string().contains("sig-1"), wire == Wire::Anthropic);
    }
    project.haft(&["delete", id]).exits(0);
    assert_has!(project.haft(&["show", id]).exits(2).stderr, "there is no run");
    assert!(!project.read(JOURNAL).contains("milk"));
}

#[test]
fn keys_and_variables_are_never_stored_and_a_resumed_call_still_gets_its_real_arguments() {
    let server = noting();
    let manifest = format!(
        "model = 'anthropic:mock'\nbase_url = '${{ADDRESS}}'\napi_key = '${{KEY}}'\n{}env = ['TOKEN']",
        note("destructive")
    );
    let project = Project::new(&manifest)
        .env("ADDRESS", &server.url)
        .env("KEY", "the-api-key")
        .env("TOKEN", "the-tools-token");
    let run =
        project.haft(&["run", "Note the-tools-token and the-api-key", "--json"]).exits(3).json();
    project.haft(&["resume", id_of(&run), "--approve", "1.1"]).exits(0);
    assert_eq!(project.read("notes"), "Note the-tools-token and the-api-key\n");

    let stored = project.read(JOURNAL) + &project.read(&format!("{JOURNAL}-wal"));
    assert_has!(stored, "[masked TOKEN]");
    assert!(
        ["the-api-key", "the-tools-token", &server.url]
            .iter()
            .all(|secret| !stored.contains(secret))
    );
}

#[test]
fn a_run_resumes_with_its_own_model_address_and_caller() {
    let server = noting();
    let tool = note("destructive").replace("'{a}'", "'{caller.id}'");
    let project = Project::new(&format!("model = 'gemini:other'\n{tool}roles = ['staff']"));
    let start = [
        "run",
        "Go.",
        "--json",
        "-m",
        "anthropic:mock",
        "--base-url",
        &server.url,
        "--user",
        "alex",
        "--role",
        "staff",
    ];
    let run = project.haft(&start).exits(3).json();
    project.haft(&["resume", id_of(&run), "--approve", "1.1"]).exits(0);
    assert_eq!(
        (project.read("notes").as_str(), &server.body(1)["model"]),
        ("alex\n", &json!("mock"))
    );
    assert_has!(server.requests()[1].text, "sig-1");
}

#[test]
fn without_a_journal_nothing_runs() {
    let server = noting();
    for journal in ["haft.toml/runs.db", "haft.toml"] {
        let project = Project::with_model(&server, &note("write")).env("HAFT_JOURNAL", journal);
        assert_has!(project.haft(&["run", "Go."]).exits(1).stderr, "HAFT_JOURNAL");
        assert!(server.requests().is_empty() && project.read("haft.toml").starts_with("model"));
    }
}

#[test]
fn twenty_processes_share_one_new_journal() {
    let server = noting();
    let project = Project::with_model(&server, &note("write"));
    for _ in 0..3 {
        let children: Vec<_> =
            (0..20).map(|n| project.spawn(&["run", &format!("Note {n}")])).collect();
        children.into_iter().for_each(|child| _ = Ran::from_child(child).exits(0));
    }
    let runs = project.haft(&["runs", "--json", "--limit", "100"]).json();
    assert_eq!(runs.as_array().unwrap().iter().filter(|run| run["stop"] == "answered").count(), 60);
    assert_eq!(project.read("notes").lines().count(), 60);
}

#[test]
fn one_damaged_run_does_not_hide_the_others() {
    let server = Wire::Anthropic.script([]);
    let project = Project::with_model(&server, "retries = 0\nstall_timeout = '1m'\nstrict = false");
    let project = project.env("HAFT_JOURNAL", "runs.db");
    let [damaged, sound] =
        [(); 2].map(|()| project.haft(&["run", "Go.", "--json"]).exits(0).json());
    let journal = rusqlite::Connection::open(project.path("runs.db")).unwrap();
    for damage in [
        "delete from haft_entries where run = ?",
        "update haft_runs set summary = '{' where id = ?",
    ] {
        journal.execute(damage, [id_of(&damaged)]).unwrap();
    }
    let listed = project.haft(&["runs", "--json"]).exits(0);
    assert_eq!(listed.json(), json!([sound]));
    assert_has!(listed.stderr, id_of(&damaged));
}
