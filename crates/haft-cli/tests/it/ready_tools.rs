use haft::{Value, json};
use haft_testkit::{Answer, MailServer, Says, Server, Wire, assert_has};

use crate::support::*;

/// Takes each step from the results before it, as a model would.
fn support_agent() -> Server {
    Wire::Anthropic.model(|request| {
        let history = Wire::Anthropic.history(&request.body).unwrap();
        let row = |call: usize| serde_json::from_str::<Value>(&history[call].result).unwrap()["rows"][0].clone();
        match history.len() {
            _ if history.iter().any(|call| call.is_error) => Says::text("I cannot."),
            0 => Says::call("get_customer", json!({})),
            1 => Says::call("list_orders", json!({})),
            2 => Says::call("refund_order", json!({"order_id": row(1)["id"], "cents": row(1)["cents"]})),
            3 => Says::call("send_email", json!({"to": [row(0)["email"]], "subject": "Refund", "body": format!("{} cents", row(2)["refunded_cents"])})),
            _ => Says::text("Refunded."),
        }
    })
}

#[test]
#[ignore = "needs aiosmtpd"]
fn the_support_desk_example_runs_end_to_end() {
    let project = Project::new(include_str!("../../../../examples/support-desk/haft.toml"));
    let (model, mail) = (support_agent(), MailServer::start(&project.path("")));
    let project = project.env("SMTP_URL", &mail.url);
    let shop = rusqlite::Connection::open(project.path("shop.db")).unwrap();
    shop.execute_batch(include_str!("../../../../examples/support-desk/shop.sql")).unwrap();
    let refunded = || {
        let select = "select sum(refunded_cents) from orders";
        shop.query_row(select, [], |row| row.get::<_, i64>(0)).unwrap()
    };
    let start = |user| {
        project.haft(&["run", "Refund it.", "--json", "--base-url", &model.url, "--user", user])
    };

    assert_eq!(start("one@example.com").exits(0).json()["text"], "Refunded.");
    assert_has!(mail.messages().concat(), "X-RcptTo: one@example.com", "3900 cents");
    let run = start("two@example.com").exits(3).json();
    assert_eq!((&run["pending"][0]["arguments"]["cents"], refunded()), (&json!(5500), 3900));
    project.haft(&["resume", id_of(&run), "--approve", "3.1"]).exits(0);
    assert_eq!((refunded(), mail.messages().len()), (9400, 2));

    let to_another = json!({"to": ["two@example.com"], "subject": "Hi", "body": "Hi"}).to_string();
    let send = ["call", "send_email", &to_another, "--user", "one@example.com"];
    project.haft(&send).exits(3);
    project.haft(&[&send[..], &["--allow", "send_email"]].concat()).exits(1);
    assert_eq!(mail.messages().len(), 2);
    project.haft(&["lint", "--deny-warnings"]).exits(0);
}

#[test]
fn an_http_tool_sends_its_key_and_never_shows_it() {
    let server = Server::new(|request| {
        Answer::new(401, format!("{} is not valid", request.headers["authorization"]))
    });
    let http = format!(
        "http = {{ url = '{}/orders/{{id}}', headers = {{ Authorization = 'Bearer ${{TOKEN}}' }} }}",
        server.url
    );
    let project = Project::new(&format!(
        "[tools.t]\ndescription = 'Gets.'\neffect = 'read'\nparameters = {{ properties = {{ id = {{}} }} }}\n{http}"
    ));
    assert_has!(
        project.env("TOKEN", "token-{id}-1").call("t", json!({"id": 7})).exits(1).stdout,
        "Bearer [masked TOKEN] is not valid"
    );
    assert_eq!(
        (
            server.requests()[0].target.as_str(),
            server.requests()[0].headers["authorization"].as_str()
        ),
        ("/orders/7", "Bearer token-{id}-1")
    );
}

fn with_own_files(rest: &str) -> Project {
    let project = Project::new(&format!(
        "[tools.t]\ndescription = 'Runs.'\neffect = 'read'\nparameters = 'schema.json'\ncommand = ['sh', 'tool.sh']\n{rest}"
    ));
    project.write("schema.json", "{}");
    project.write("tool.sh", "cat notes");
    project.env("HAFT_JOURNAL", "runs.db")
}

const OWN_FILES: [&str; 5] = ["haft.toml", "schema.json", "tool.sh", "runs.db", "runs.db-wal"];

#[test]
fn file_tools_work_on_the_manifests_own_folder_but_not_on_what_it_names() {
    let project = with_own_files("[files]\nroot = '.'\neffect = 'write'");
    for path in OWN_FILES {
        assert_has!(
            project.call("write_file", json!({"path": path, "content": "x"})).exits(1).stdout,
            "protected"
        );
    }
    project.call("write_file", json!({"path": "notes", "content": "mine"})).exits(0);
    assert_eq!(project.call("t", json!({})).stdout, "mine\n");
}

#[cfg(target_os = "linux")]
mod sandboxed {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    fn bash(project: &Project, command: &str) -> Ran {
        project.haft(&["call", "bash", &json!({"command": command}).to_string(), "--allow", "bash"])
    }

    #[test]
    #[ignore = "needs Landlock"]
    fn a_shell_cannot_change_what_the_manifest_names_and_a_command_can_opt_in() {
        let project = with_own_files("sandbox = { root = 'home' }\n[shell]\nroot = '.'");
        project.write("home/empty", "");
        project.call("bash", json!({"command": "true"})).exits(3);
        bash(&project, "cat runs.db").exits(1);
        for path in OWN_FILES {
            bash(&project, &format!("echo x >> {path}")).exits(1);
            assert!(!project.read(path).ends_with("x\n"));
        }
        assert_eq!(
            bash(&project, "echo mine | tee notes").exits(0).stdout,
            "mine\n[exit status 0]\n"
        );
        assert_has!(project.call("t", json!({})).exits(1).stdout, "notes: Permission denied");
    }

    #[test]
    #[ignore = "needs Landlock"]
    fn a_link_in_the_root_cannot_pose_as_a_toolchain() {
        let project = Project::new("[shell]\nroot = 'work'\neffect = 'read'");
        project.write("work/venv/bin/a", "");
        project.write("private/file", "");
        std::os::unix::fs::symlink("../../private", project.path("work/venv/lib")).unwrap();
        let path = format!("{}:/usr/bin:/bin", project.path("work/venv/bin").display());
        let project = project.env("PATH", &path);
        bash(&project, "cat ../private/file").exits(1);

        project.write(
            "haft.toml",
            "[shell]\nroot = 'work'\n[files]\nroot = 'work/venv/lib'\neffect = 'read'",
        );
        assert_has!(project.haft(&["tools"]).exits(2).stderr, "is a link");
    }

    #[test]
    #[ignore = "needs Landlock"]
    fn toolchains_on_the_path_run_and_the_credentials_beside_them_stay_hidden() {
        let project = Project::new("[shell]\nroot = 'work'\neffect = 'read'");
        for name in [
            "work/a",
            "kit/lib/data",
            "kit/credentials.toml",
            "kit/share/keyring",
            "kit/bin/.token",
        ] {
            project.write(name, name);
        }
        project.write("kit/bin/kit", "#!/bin/sh\ncat \"$(dirname \"$0\")/../lib/data\"");
        std::fs::set_permissions(project.path("kit/bin/kit"), PermissionsExt::from_mode(0o755))
            .unwrap();
        let path = format!("{}:/usr/bin:/bin", project.path("kit/bin").display());
        let project = project.env("PATH", &path).env("PRIVATE", "x");
        assert_has!(bash(&project, "kit; echo \"[$PRIVATE]\"").exits(0).stdout, "kit/lib/data[]");
        for hidden in ["credentials.toml", "share/keyring", "bin/.token"] {
            assert_has!(
                bash(&project, &format!("cat ../kit/{hidden}")).exits(1).stdout,
                "Permission denied"
            );
        }
    }
}
