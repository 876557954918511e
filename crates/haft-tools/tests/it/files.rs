use std::os::unix::fs::{PermissionsExt, symlink};

use haft::{Effect, json};
use haft_testkit::assert_has;
use haft_tools::Files;

use crate::*;

struct Tree {
    folder: tempfile::TempDir,
    tools: Vec<Tool>,
}

impl Tree {
    fn new(files: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        write(folder.path(), "secret", "outside");
        let root = folder.path().join("root");
        files.iter().for_each(|(name, content)| write(&root, name, content));
        let tools = Files::new(&root)
            .protect([root.join("haft.toml"), root.join("runs.db"), root.join("tool.py")])
            .into_tools(Effect::Write)
            .unwrap();
        Self { folder, tools }
    }

    fn root(&self) -> std::path::PathBuf {
        self.folder.path().join("root")
    }

    async fn call(&self, name: &str, arguments: Value) -> ToolResult {
        call(&self.tools, name, arguments).await
    }
}

#[tokio::test]
async fn no_path_leaves_the_root() {
    let tree = Tree::new(&[("sub/a", "inside")]);
    let outside = tree.folder.path().join("secret");
    for (target, link) in [
        ("../secret".into(), "link"),
        ("..".into(), "up"),
        (outside.clone(), "absolute"),
        ("../new".into(), "dangling"),
    ] {
        symlink::<std::path::PathBuf, _>(target, tree.root().join(link)).unwrap();
    }
    for path in [
        "../secret",
        "sub/../../secret",
        outside.to_str().unwrap(),
        "link",
        "up/secret",
        "absolute",
        "dangling",
        "up/new",
        "new/../../new",
    ] {
        for (tool, more) in [
            ("read_file", json!({})),
            ("list_files", json!({})),
            ("search_files", json!({"pattern": "."})),
            ("write_file", json!({"content": "x"})),
            ("edit_file", json!({"old_text": "out", "new_text": "x"})),
        ] {
            let mut arguments = more;
            arguments["path"] = path.into();
            assert_has!(failure(tree.call(tool, arguments).await), "Cannot");
        }
    }
    assert_eq!(
        success(tree.call("search_files", json!({"pattern": "side"})).await),
        "sub/a:1:inside"
    );
    assert_eq!(
        (read(tree.folder.path(), "secret").as_str(), fs::read_dir(&tree.folder).unwrap().count()),
        ("outside", 2)
    );
}

#[tokio::test]
async fn what_runs_unconfined_cannot_be_changed_by_any_name() {
    let tree = Tree::new(&[
        ("haft.toml", "a"),
        (".git/config", "[core]\n\thooksPath = .husky"),
        ("sub/a", "a"),
    ]);
    symlink("haft.toml", tree.root().join("alias")).unwrap();
    symlink(".git", tree.root().join("repo")).unwrap();
    for path in [
        "haft.toml",
        "./sub/../haft.toml",
        "HAFT.toml",
        "alias",
        "runs.db",
        ".git/config",
        "repo/hooks/pre-commit",
        ".husky/pre-commit",
        "sub/.GIT/config",
        "sub/.git",
        "json.py",
        "json/__init__.py",
    ] {
        assert_has!(
            failure(tree.call("write_file", json!({"path": path, "content": "x"})).await),
            "protected"
        );
    }
    success(tree.call("write_file", json!({"path": "sub/main.py", "content": "x"})).await);
    assert_eq!(Files::new(tree.root()).into_tools(Effect::Read).unwrap().len(), 3);
}

#[tokio::test]
async fn reading_is_by_line_and_says_where_to_go_on() {
    let tree = Tree::new(&[
        ("a", "\u{feff}one\r\ntwo\r\nthree"),
        ("empty", ""),
        ("binary", "\0"),
        ("long", &"some text\n".repeat(10_000)),
    ]);
    let read = async |arguments| tree.call("read_file", arguments).await;
    assert_eq!(success(read(json!({"path": "a"})).await), "1\tone\n2\ttwo\n3\tthree");
    assert_eq!(success(read(json!({"path": "a", "start_line": 2, "end_line": 2})).await), "2\ttwo");
    assert_has!(failure(read(json!({"path": "a", "start_line": 9})).await), "only 3 lines");
    assert_has!(success(read(json!({"path": "empty"})).await), "empty");
    assert_has!(failure(read(json!({"path": "binary"})).await), "not UTF-8 text");
    assert_has!(failure(read(json!({"path": "."})).await), "list_files");
    assert_has!(
        success(read(json!({"path": "long"})).await),
        "2200\tsome text\n[There is more. Go on with start_line = 2201.]"
    );

    assert!(
        std::process::Command::new("mkfifo")
            .arg(tree.root().join("pipe"))
            .status()
            .unwrap()
            .success()
    );
    assert_has!(failure(read(json!({"path": "pipe"})).await), "not a regular file");
}

#[tokio::test]
async fn writes_keep_permissions_line_ends_and_links() {
    let tree = Tree::new(&[("run.bat", "\u{feff}one\r\ntwo\r\ntwo\r\n")]);
    let (file, edit) =
        (tree.root().join("run.bat"), async |arguments| tree.call("edit_file", arguments).await);
    fs::set_permissions(&file, PermissionsExt::from_mode(0o750)).unwrap();
    symlink("run.bat", tree.root().join("link")).unwrap();

    assert_has!(
        failure(edit(json!({"path": "link", "old_text": "two", "new_text": "2"})).await),
        "more than once"
    );
    assert_has!(
        failure(edit(json!({"path": "link", "old_text": "six", "new_text": "6"})).await),
        "is not in it"
    );
    success(edit(json!({"path": "link", "old_text": "one\ntwo", "new_text": "1\n2"})).await);
    assert_eq!(read(&tree.root(), "run.bat"), "\u{feff}1\r\n2\r\ntwo\r\n");
    success(tree.call("write_file", json!({"path": "link", "content": "a\na\n"})).await);
    assert_has!(
        success(
            edit(json!({"path": "link", "old_text": "a", "new_text": "b", "replace_all": true}))
                .await
        ),
        "2 places"
    );
    assert_eq!(
        (
            read(&tree.root(), "run.bat").as_str(),
            file.metadata().unwrap().permissions().mode() & 0o777
        ),
        ("\u{feff}b\r\nb\r\n", 0o750)
    );

    success(tree.call("write_file", json!({"path": "new/deep/file", "content": "x"})).await);
    assert_eq!(
        (read(&tree.root(), "new/deep/file").as_str(), fs::read_dir(tree.root()).unwrap().count()),
        ("x", 3)
    );
}

#[tokio::test]
async fn listing_and_search_honour_ignore_files_and_are_bounded() {
    let tree = Tree::new(&[
        (".gitignore", "target\n"),
        (".hidden", "hit"),
        ("target/a.rs", "hit"),
        ("src/a.rs", "miss\r\nhit\r\n"),
        ("src/b.txt", "hit"),
        ("binary", "\0hit"),
        ("many", &"x\n".repeat(300)),
    ]);
    let search = async |arguments| success(tree.call("search_files", arguments).await);
    assert_eq!(search(json!({"pattern": "^hit$"})).await, "src/a.rs:2:hit\nsrc/b.txt:1:hit");
    assert_eq!(search(json!({"pattern": "hit", "glob": "*.rs"})).await, "src/a.rs:2:hit");
    assert_has!(search(json!({"pattern": "hit", "hidden": true})).await, ".hidden:1:hit");
    assert_eq!(search(json!({"pattern": "nothing"})).await, "No matches.");
    assert_has!(search(json!({"pattern": "x"})).await, "many:200:x\n[100 more.");
    assert_has!(
        failure(tree.call("search_files", json!({"pattern": "("})).await),
        "regular expression"
    );
    assert_eq!(
        success(tree.call("list_files", json!({})).await),
        "binary\nmany\nsrc/\nsrc/a.rs\nsrc/b.txt"
    );
}

#[tokio::test]
async fn hooks_that_a_linked_work_tree_inherits_are_protected() {
    let tree = Tree::new(&[
        ("linked/.git", "gitdir: ../main/.git/worktrees/linked"),
        ("main/.git/worktrees/linked/commondir", "../..\n"),
        ("main/.git/config", "[include] path = ../shared.cfg # for everyone"),
        ("main/shared.cfg", "[core]\n\thooksPath = \"git hooks\""),
    ]);
    let write = |path: &str| tree.call("write_file", json!({"path": path, "content": "x"}));
    for path in ["linked/git hooks/pre-commit", "main/shared.cfg"] {
        assert_has!(failure(write(path).await), "protected");
    }
    success(write("linked/notes.txt").await);
}

#[tokio::test]
async fn private_files_are_out_of_reach_unless_they_are_listed() {
    let folder = tempfile::tempdir().unwrap();
    let private = [".env", "app/.ENV.local", "prod.env", "id_ed25519", "deploy", "runs.db"];
    private.iter().for_each(|name| write(folder.path(), name, "hidden"));
    write(folder.path(), "deploy", "-----BEGIN RSA PRIVATE KEY-----\r\nhidden");
    write(folder.path(), ".env.example", "shown");
    fs::create_dir(folder.path().join("runs.db.locks")).unwrap();
    std::os::unix::fs::symlink(".env", folder.path().join("link")).unwrap();

    let tools = Files::new(folder.path()).into_tools(Effect::Write).unwrap();
    for path in private.iter().chain(&["link"]) {
        assert_has!(failure(call(&tools, "read_file", json!({"path": path})).await), "`readable`");
        failure(call(&tools, "write_file", json!({"path": path, "content": ""})).await);
    }
    let search = json!({"pattern": "hidden|shown", "hidden": true});
    assert_eq!(success(call(&tools, "search_files", search).await), ".env.example:1:shown");

    let listed = Files::new(folder.path()).readable(folder.path().join(".env"));
    let tools = listed.into_tools(Effect::Read).unwrap();
    assert_eq!(success(call(&tools, "read_file", json!({"path": ".env"})).await), "1\thidden");
    failure(call(&tools, "read_file", json!({"path": "prod.env"})).await);
}

#[tokio::test]
async fn a_replacement_character_is_explained_and_never_written_back() {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "names.csv", b"Jos\xe9\n");
    let tools = Files::new(folder.path()).into_tools(Effect::Write).unwrap();
    let shown = success(call(&tools, "read_file", json!({"path": "names.csv"})).await);
    assert_has!(shown, "not UTF-8", "1\tJos\u{fffd}");
    for path in ["names.csv", "copy.csv"] {
        let copy = json!({"path": path, "content": "Jos\u{fffd}\n"});
        assert_has!(failure(call(&tools, "write_file", copy).await), "U+FFFD");
    }
    assert_eq!(fs::read(folder.path().join("names.csv")).unwrap(), b"Jos\xe9\n");
}
