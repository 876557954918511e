use haft::json;
use haft_testkit::{Answer, Says, Server, Wire, assert_has};

use crate::support::*;

/// What `haft call` prints of a tool that is given one variable and says `text`.
fn said(name: &'static str, value: &str, text: &str, settings: &str) -> String {
    let tool = script_tool("t", "read", "cat text");
    let project = Project::new(&format!("{settings}\n{tool}env = ['{name}']")).env(name, value);
    project.write("text", text);
    project.call("t", json!({})).exits(0).stdout.trim_end().to_owned()
}

#[test]
fn credentials_are_masked() {
    for (name, value, secret) in [
        ("SERVICE_TOKEN", "made-up-4f9a1c77", "made-up-4f9a1c77"),
        ("PGPASSWORD", "hunter2", "hunter2"),
        ("DOOR_PIN", "4711", "4711"),
        ("apiKey2", "abcdefghij", "abcdefghij"),
        ("STRIPE", "sk_test_4eC39HqLyjWDarjtT1zd", "sk_test_4eC39HqLyjWDarjtT1zd"),
        ("DATABASE_URL", "postgres://app:sunshine@db.example.com/shop", "sunshine"),
        ("DATABASE_URL", "postgres://app:p%40ss%2Fw0rd@db.example.com/shop", "p@ss/w0rd"),
        ("DATABASE_URL", "postgres://postgres:postgres@db/shop", "postgres:postgres@"),
        ("DSN", "app:tr0ub4dor@tcp(db:3306)/shop", "tr0ub4dor"),
        ("CONNECTION", "Server=db;User Id=app;Password=tr0ub4dor;", "tr0ub4dor"),
        ("FEED", "https://example.com/feed?page=2&api_key=made-up-1234", "made-up-1234"),
        (
            "HOOK",
            "https://example.com/hooks/T01/x9Kd82hSb1Lq0Zp4Tn7Vw3Yc",
            "x9Kd82hSb1Lq0Zp4Tn7Vw3Yc",
        ),
        ("HEADERS", r#"{"Authorization": "Bearer made-up-1234"}"#, "made-up-1234"),
    ] {
        let shown = said(name, value, &format!("It is {secret}."), "");
        assert!(shown.starts_with("It is [masked ") && shown.ends_with("]."), "{value}: {shown}");
    }
    assert_eq!(said("REGION", "oslo", "in oslo", "secrets = ['REGION']"), "in [masked REGION]");
}

#[test]
fn settings_are_left_alone() {
    for (name, value) in [
        ("NODE_ENV", "production"),
        ("DB_HOST", "db1.eu-west-1.example.com"),
        ("AUTH_SERVER", "login.example.com"),
        ("NOTES", "/srv/notes/2026"),
        ("SSH_KEY", "/home/alex/.ssh/deploy"),
        ("TOKEN_URL", "https://example.com:8443/oauth/token"),
        ("TOKEN_EXPIRY", "86400000"),
        ("SORT_KEY", "created_at"),
        ("USE_PASSWORD", "false"),
        ("MODEL", "claude-sonnet-5-6-20261001"),
        ("SHEET_ID", "1BxiMVs0XRA5nFMdKvBdBZjgmUUqptlbs"),
        ("OPENAI_API_KEY", "none"),
    ] {
        assert_eq!(said(name, value, value, ""), value);
    }
    let around = "postgres is at db.example.com/shop";
    assert_eq!(said("URL", "postgres://app:postgres@db.example.com/shop", around, ""), around);
}

#[test]
fn the_file_tools_mask_before_they_cut_and_write_no_mask_back() {
    let (token, lines) = ("made-up-4f9a1c77e2", "first-line-1\nsecond-line-2");
    let files =
        "allow = ['*']\nsecrets = ['TOKEN', 'LINES']\n[files]\nroot = 'root'\neffect = 'write'";
    let project = Project::new(files).env("TOKEN", token).env("LINES", lines);
    let content = format!("{}{token}\n{lines}\n", "x".repeat(294));
    project.write("root/a.ini", &content);
    for (tool, arguments) in
        [("read_file", json!({"path": "a.ini"})), ("search_files", json!({"pattern": "."}))]
    {
        let shown = project.call(tool, arguments).exits(0).stdout;
        assert!(!shown.contains("made") && !shown.contains("-line"), "{shown}");
    }

    let rewrite = json!({"path": "a.ini", "content": "token = [masked TOKEN]"});
    assert_has!(project.call("write_file", rewrite).exits(1).stdout, "only stands for a secret");
    assert_eq!(project.read("root/a.ini"), content);
    project.call("write_file", json!({"path": "b.md", "content": "[masked NAME]"})).exits(0);
}

#[test]
fn no_output_of_a_run_shows_a_secret() {
    let token = "made-up-4f9a1c77e2";
    let server = Wire::Anthropic.model(move |_| Says::text(format!("You said {token}, I think.")));
    let project = Project::with_model(&server, "secrets = ['TOKEN']").env("TOKEN", token);
    for format in [&[][..], &["--json"]] {
        let ran = project.haft(&[&["run", token], format].concat()).exits(0);
        assert_has!(ran.stdout, "You said [masked TOKEN]");
        assert!(!ran.stderr.contains("4f9a"), "{}", ran.stderr);
    }

    let refusal = json!({"error": {"message": format!("no such tenant: {token}")}}).to_string();
    let server = Server::new(move |_| Answer::new(403, &refusal));
    let project =
        Project::with_model(&server, "headers = { X-Auth = '${TENANT}' }").env("TENANT", token);
    let run = project.haft(&["run", "Go.", "--json"]).json();
    assert_has!(run["detail"].as_str().unwrap(), "no such tenant: [masked TENANT]");
}
