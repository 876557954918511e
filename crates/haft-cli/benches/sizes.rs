//! How the wall time of whole `haft` commands grows, from a usual size to a hundred times that.

#![allow(clippy::unwrap_used)]

use std::{
    fs,
    path::Path,
    process::{Command, Stdio},
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Instant,
};

use haft::json;
use haft_testkit::{Answer, Says, Server, Wire};

/// A command, and the mock that it needs.
struct Job(Vec<String>, Option<Server>);

fn job(words: &[&str]) -> Job {
    Job(words.iter().map(|word| word.to_string()).collect(), None)
}

fn row(what: &str, usual: usize, prepare: impl Fn(&Path, usize) -> Job) {
    let median = |size| {
        let folder = tempfile::tempdir().unwrap();
        let Job(arguments, _server) = prepare(folder.path(), size);
        let time = |_| {
            let mut haft = Command::new(env!("CARGO_BIN_EXE_haft"));
            haft.args(&arguments)
                .current_dir(&folder)
                .env("XDG_DATA_HOME", folder.path().join(".data"));
            let start = Instant::now();
            let ran = haft.stdout(Stdio::null()).output().unwrap();
            assert!(ran.status.success(), "{what}: {}", String::from_utf8_lossy(&ran.stderr));
            start.elapsed().as_secs_f64() * 1e3
        };
        *(0..3).map(time).collect::<Vec<_>>().select_nth_unstable_by(1, f64::total_cmp).1
    };
    let [one, ten, hundred] = [usual, usual * 10, usual * 100].map(median);
    println!("| {what} | {usual} | {one:.0} | {ten:.0} | {hundred:.0} |");
}

fn manifest(folder: &Path, text: &str) {
    fs::write(folder.join("haft.toml"), text).unwrap();
}

fn tool(name: &str, kind: &str) -> String {
    format!(
        "[tools.{name}]\ndescription = 'Looks up the {name}.'\neffect = 'read'\nparameters.properties.n.type = 'integer'\n{kind}\n"
    )
}

fn lines(count: usize) -> String {
    (0..count).map(|at| format!("line {at} of a file\n")).collect()
}

fn files(folder: &Path, count: usize, length: usize) {
    manifest(folder, "files = { root = '.', effect = 'write' }\nallow = ['*']");
    (0..count).for_each(|at| fs::write(folder.join(format!("{at}.txt")), lines(length)).unwrap());
}

fn with_model(server: Server, words: &[&str]) -> Job {
    let mut job = job(&[words, &["-m", "anthropic:mock", "--base-url", &server.url]].concat());
    job.1 = Some(server);
    job
}

fn main() {
    println!("| median ms | usual size | at that | at 10x | at 100x |\n|---|--:|--:|--:|--:|");
    let catalogue = |folder: &Path, count| {
        let tools = (0..count).map(|at| tool(&format!("thing_{at}"), "command = ['true']"));
        manifest(folder, &tools.collect::<String>());
    };
    row("`call`, by tools in the manifest", 30, |folder, count| {
        catalogue(folder, count);
        job(&["call", "thing_0"])
    });
    row("`tools --search`, by tools", 30, |folder, count| {
        catalogue(folder, count);
        job(&["tools", "--search", "thing 7"])
    });
    row("a command, by lines of output", 10_000, |folder, count| {
        manifest(folder, &tool("t", &format!("command = ['seq', '{count}']")));
        job(&["call", "t"])
    });
    row("`bash`, by files in its root", 100, |folder, count| {
        files(folder, count, 1);
        manifest(folder, "shell = { root = '.', effect = 'read' }");
        job(&["call", "bash", r#"{"command": "true"}"#])
    });
    row("`read_file`, by lines", 10_000, |folder, length| {
        files(folder, 1, length);
        job(&["call", "read_file", r#"{"path": "0.txt"}"#])
    });
    row("`edit_file`, by lines", 10_000, |folder, length| {
        files(folder, 1, length);
        let edit = json!({"path": "0.txt", "old_text": "line 7 of", "new_text": "the line 7 of"});
        job(&["call", "edit_file", &edit.to_string()])
    });
    row("`list_files`, by files", 500, |folder, count| {
        files(folder, count, 1);
        job(&["call", "list_files"])
    });
    row("`search_files`, by files", 500, |folder, count| {
        files(folder, count, 100);
        job(&["call", "search_files", r#"{"pattern": "absent"}"#])
    });
    row("SQL, by rows selected", 10_000, |folder, count| {
        let fill = format!(
            "create table t as with recursive n(i) as (values (1) union all select i + 1 from n where i < {count}) select i from n"
        );
        rusqlite::Connection::open(folder.join("a.db")).unwrap().execute_batch(&fill).unwrap();
        manifest(folder, &tool("t", "sql = { database = 'a.db', query = 'select i from t' }"));
        job(&["call", "t"])
    });
    row("HTTP, by KB of reply", 100, |folder, size| {
        let server = Server::new(move |_| Answer::new(200, "x".repeat(size * 1000)));
        manifest(
            folder,
            &tool("t", &format!("http = {{ method = 'GET', url = '{}' }}", server.url)),
        );
        Job(job(&["call", "t"]).0, Some(server))
    });
    for (what, cache) in
        [("`run`, by calls of a program", ""), ("the same, cached", "cache = '1m'")]
    {
        row(what, 10, |folder, count| {
            manifest(folder, &tool("t", &format!("command = ['true']\n{cache}")));
            let call = |says: Says, n| says.and("t", json!({"n": n % 2}));
            let (calls, asked) = ((0..count).fold(Says::text(""), call), AtomicUsize::new(0));
            let say = move |_: &_| match asked.fetch_add(1, Relaxed) % 2 {
                0 => calls.clone(),
                _ => Says::text("Done."),
            };
            with_model(Wire::Anthropic.model(say), &["run", "Go"])
        });
    }
    row("`eval`, by cases", 100, |folder, count| {
        manifest(folder, &tool("t", "command = ['true']"));
        let case = |at| format!("{}\n", json!({"prompt": format!("Case {at}"), "expect": "t"}));
        fs::write(folder.join("cases.jsonl"), (0..count).map(case).collect::<String>()).unwrap();
        with_model(Wire::Anthropic.model(|_| Says::call("t", "{}")), &["eval", "cases.jsonl"])
    });
}
