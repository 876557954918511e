use haft::json;
use haft_testkit::assert_has;

use crate::support::*;

const TOOL: &str = "[tools.t]\ndescription = 'A tool.'\neffect = 'read'\nparameters = { properties = { city = { type = 'string' } } }\n";

#[test]
fn init_writes_a_manifest_that_works_and_overwrites_nothing() {
    let project = Project::empty();
    assert_has!(project.haft(&["tools"]).exits(2).stderr, "haft init");
    project.haft(&["init"]).exits(0);
    assert_eq!(
        project.call("get_weather", json!({"city": "tokyo"})).exits(0).json()["temperature"],
        "18°C"
    );
    assert_has!(
        project.call("get_weather", json!({"city": "Atlantis"})).exits(1).stdout,
        "The cities are: Berlin"
    );
    let tools = project.haft(&["tools", "--json"]).json();
    assert_eq!(
        tools[0].as_object().unwrap().keys().collect::<Vec<_>>(),
        ["name", "description", "input_schema", "effect", "outbound"]
    );
    assert_has!(project.haft(&["init"]).exits(2).stderr, "exists already");
}

#[test]
fn each_mistake_is_named_and_points_at_its_line() {
    let with = |line: &str| format!("{TOOL}{line}");
    let runnable = |line: &str| with(&format!("command = ['true']\n{line}"));
    for (manifest, line, message) in [
        (with("comand = ['true']"), 5, "unknown key `comand`; did you mean `command`?"),
        (with(""), 1, "needs a `command`"),
        (with("command = 'ls -l'"), 5, r#"["ls", "-l"]"#),
        (with("command = []"), 5, "names no program"),
        (with("command = ['{city}']"), 5, "program's name"),
        (with("command = ['echo', '{citty}']"), 5, "did you mean `{city}`?"),
        (with("command = ['sh', '-c', 'echo {city}']"), 5, "inline script"),
        (
            with("command = ['env', '/bin/bash', '-o', 'pipefail', '-ec', 'echo {city}']"),
            5,
            "inline script",
        ),
        (with("command = ['python3.11', '-c', 'print({city})']"), 5, "inline script"),
        (with("command = ['node', '--eval={city}']"), 5, "inline script"),
        (with("command = ['echo', '${NOT_SET}']"), 5, "NOT_SET is not set"),
        (runnable("timeout = 30"), 6, "with its unit"),
        (runnable("examples = [{ city = 1 }]"), 1, "example 1"),
        (runnable("returns = 'gone.json'"), 6, "gone.json"),
        (runnable("env = ['A=b']"), 6, "names of variables"),
        (runnable("").replace("effect = 'read'\n", ""), 1, "needs an `effect`"),
        (runnable("").replace("'read'", "'readonly'"), 3, "unknown effect `readonly`"),
        (runnable("").replace("A tool.", "${PATH}"), 2, "the model sees this text"),
        (runnable("").replace("'string'", "'str'"), 1, "properties.city.type"),
        ("\nsystem = '${PATH}'".into(), 2, "the model sees this text"),
        (runnable("returns = { city = { type = 'string' } }"), 6, "belongs under `properties`"),
        ("model = 'gpt-5'".into(), 1, "`openai:`"),
        ("[limits]\nmax_round = 1".into(), 2, "did you mean `max_rounds`?"),
        ("[tools.t\n".into(), 1, "expected"),
    ] {
        assert_has!(
            Project::new(&manifest).haft(&["tools"]).exits(2).stderr,
            message,
            &format!("haft.toml:{line}:")
        );
    }
}

#[test]
fn files_as_people_save_them_read_the_same() {
    let manifest = "# Zürich\n[tools.t]\ndescription = '''\nTwo\nlines'''\neffect = 'read'\nparameters = 'schema.json'\ncommand = ['cat']\n";
    let tools = |save: fn(&str) -> Vec<u8>| {
        let project = Project::empty();
        project.write("sub/tools.toml", save(manifest));
        project.write("sub/schema.json", save("{\n\"properties\": {\"größe\": {}}\n}\n"));
        project.haft(&["tools", "-f", "sub/tools.toml", "--json"]).exits(0).json()
    };
    let clean = tools(|text| text.into());
    assert_eq!(
        tools(|text| format!(
            "\u{feff}{}\r\n\r\n",
            text.replace('\n', "\r\n").replace("'read'", "'Read'")
        )
        .into()),
        clean
    );
    assert_eq!(
        tools(|text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()),
        clean
    );
}

#[test]
fn roles_decide_what_is_listed_and_callable() {
    let project = Project::new(&format!(
        "{}roles = ['admin']",
        script_tool("wipe", "destructive", "echo wiped")
    ));
    assert_eq!(project.haft(&["tools", "--json"]).json(), json!([]));
    assert_eq!(
        project.haft(&["tools", "--json", "--role", "admin"]).json()[0]["effect"],
        "destructive"
    );
    assert_has!(
        project.haft(&["tools", "--role", "admn"]).exits(2).stderr,
        "the roles are `admin`"
    );
    assert_has!(
        project.haft(&["call", "wipe", "--allow", "wipe"]).exits(1).stdout,
        "no tool named"
    );
    assert_has!(
        project.haft(&["call", "wipe", "--role", "admin"]).exits(3).stdout,
        "needs approval"
    );
    assert_has!(
        project.haft(&["call", "wipe", "--role", "admin", "--allow", "wip"]).exits(2).stderr,
        "matches no tool"
    );
    assert_eq!(
        project.haft(&["call", "wipe", "--role", "admin", "--allow", "w*"]).exits(0).stdout,
        "wiped\n"
    );
}

#[test]
fn a_glob_that_matches_no_tool_is_named() {
    let tool = script_tool("wipe", "write", "true");
    let project = Project::new(&format!("allow = ['w*', 'wpe']\nsearch.keep = ['x*']\n{tool}"));
    let notes = project.haft(&["tools"]).exits(0).stderr;
    assert_has!(notes, "`wpe`", "`x*`", "matches no tool");
    assert!(!notes.contains("w*"), "{notes}");
}
