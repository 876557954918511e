//! What the journal alone says about a run, whichever release stored it.

use haft::{Value, json};
use haft_testkit::{Answer, Says, Server, Wire, assert_has, fresh_postgres, psql, shared};

use crate::support::*;

#[test]
fn every_request_is_exported_as_it_was_sent_after_the_manifest_is_gone() {
    for wire in Wire::ALL {
        let model = Server::script([
            Answer::new(503, "busy").header("retry-after", "0"),
            wire.answer(&Says::call("look", "{}"), true),
            wire.answer(&Says::call("final_answer", r#"{"n": 1}"#), true),
        ]);
        let project = Project::new(&format!(
            "model = '{}:m'\nbase_url = '{}'\napi_key = 'made-up-key'\nsystem = 'Be brief.'\n\
             request = {{ temperature = 0.5 }}\n{}\
             [mcp.s]\ncommand = ['touch', 'started']\noptional = true",
            wire.prefix(),
            model.url,
            script_tool("look", "read", "echo seen"),
        ));
        project.write("n.json", r#"{"type": "object", "properties": {"n": {"type": "integer"}}}"#);
        let options = ["--tool-choice", "look", "--output-schema", "n.json", "--json"];
        let run = project.haft(&[&["run", "Go"], &options[..]].concat()).exits(0).json();
        std::fs::remove_file(project.path("started")).unwrap();
        for command in ["export", "check", "show"] {
            project.haft(&[command, id_of(&run)]).exits(0);
        }
        assert!(!project.path("started").exists());

        std::fs::remove_file(project.path("haft.toml")).unwrap();
        let export = |number: usize| {
            project.haft(&["export", id_of(&run), "--request", &number.to_string()])
        };
        for (sent, number) in model.requests().iter().zip(1..) {
            assert_eq!(export(number).exits(0).stdout.trim_end(), sent.text);
        }
        assert_has!(export(4).exits(2).stderr, "has recorded 3");
        let next = project.haft(&["export", id_of(&run)]).exits(0).stdout;
        assert_has!(next, "Be brief.", "A tool.", "temperature", "Accepted.");
    }
}

#[test]
fn a_call_that_writes_is_stored_and_a_waiting_run_can_be_cancelled() {
    let model = Wire::Anthropic.model(|_| Says::call("wipe", "{}"));
    let tools = script_tool("look", "read", "true") + &script_tool("wipe", "destructive", "echo 1");
    let project = Project::with_model(&model, &tools);
    project.call("look", json!({})).exits(0);
    project.haft(&["call", "wipe", "--allow", "wipe"]).exits(0);
    let runs = project.haft(&["runs", "--json"]).json();
    assert_eq!(runs.as_array().unwrap().len(), 1);
    assert_eq!(runs[0]["calls"][0]["outcome"], "succeeded");

    let run = project.haft(&["run", "Go", "--json"]).exits(3).json();
    project.haft(&["cancel", id_of(&run)]).exits(0);
    assert_has!(project.haft(&["cancel", id_of(&run)]).exits(1).stderr, "already stopped");
    project.haft(&["resume", id_of(&run), "--approve", "1.1"]).exits(2);
}

/// Objects may have gained fields.
fn assert_holds_all_of(now: &Value, then: &Value) {
    match (now, then) {
        (Value::Object(_), Value::Object(fields)) => {
            for (key, field) in fields {
                assert_holds_all_of(now.get(key).unwrap(), field);
            }
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            for (now, then) in now.iter().zip(then) {
                assert_holds_all_of(now, then);
            }
        }
        _ => assert_eq!(now, then),
    }
}

fn the_released_journal_opens_and_resumes(load: impl FnOnce(&Project, &str) -> String) {
    let read = |name| std::fs::read_to_string(shared(&format!("journal-1/{name}"))).unwrap();
    let model = Wire::Anthropic.model(|_| Says::text("Done."));
    let project = Project::new(&read("haft.toml")).env("SHOP_TOKEN", "made-up-token");
    let sql = read("journal.sql")
        .replace("@DIR@/", project.path("").to_str().unwrap())
        .replace("http://127.0.0.1:@PORT@", &model.url);
    let journal = load(&project, &sql);
    let project = project.env("HAFT_JOURNAL", &journal);

    let shown: Value = serde_json::from_str(&read("shown.json")).unwrap();
    assert_holds_all_of(&project.haft(&["runs", "--json"]).exits(0).json(), &shown);
    for run in shown.as_array().unwrap() {
        assert_eq!(project.haft(&["export", id_of(run)]).exits(0).json()["model"], "m");
        let mut resume = vec!["resume", id_of(run), "--json"];
        if let Some(call) = run["pending"][0]["call"].as_str() {
            resume.extend(["--approve", call]);
        }
        let resumed = project.haft(&resume).exits(0).json();
        assert_eq!(project.haft(&["show", id_of(run), "--json"]).json(), resumed);
    }
    assert_eq!(project.read("log"), "d", "the approved write ran, and the interrupted one did not");
}

#[test]
#[ignore = "needs the journal in ../shared"]
fn format_1_opens_and_resumes_in_sqlite() {
    the_released_journal_opens_and_resumes(|project, sql| {
        let connection = rusqlite::Connection::open(project.path("old.db")).unwrap();
        connection.execute_batch(&format!("pragma foreign_keys = off; {sql}")).unwrap();
        "old.db".into()
    });
}

#[test]
#[ignore = "needs the journal in ../shared, and PostgreSQL"]
fn format_1_opens_and_resumes_in_postgres() {
    the_released_journal_opens_and_resumes(|_, sql| {
        let url = fresh_postgres();
        // The dump has the entries before the runs that they refer to.
        psql(&url, &sql.replace("references haft_runs (id) on delete cascade", ""));
        url
    });
}
