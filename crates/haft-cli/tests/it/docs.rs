//! The manifests in the manual.

use crate::support::*;

/// The code blocks in one language.
fn blocks(language: &str) -> Vec<String> {
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs"))
        .unwrap()
        .map(|file| file.unwrap().path());
    let pages = files.filter(|path| path.extension().is_some_and(|ending| ending == "md"));
    let text: String = pages.map(|page| std::fs::read_to_string(page).unwrap()).collect();
    text.split(&format!("```{language}\n"))
        .skip(1)
        .map(|block| block.split("```").next().unwrap().into())
        .collect()
}

#[test]
fn the_cases_in_the_docs_are_read() {
    assert_eq!(haft_diagnose::eval::read_cases(&blocks("jsonl").concat(), "").unwrap().len(), 4);
}

#[test]
#[ignore = "needs Landlock for the sandbox's examples, and the reference MCP servers"]
fn every_manifest_in_the_docs_loads() {
    let (manifests, path) = (
        blocks("toml"),
        format!(
            "{}:{}",
            haft_testkit::service("HAFT_TEST_PYTHON_BIN"),
            std::env::var("PATH").unwrap()
        ),
    );
    assert!(manifests.len() >= 8);
    for manifest in manifests {
        let project = Project::new(&manifest)
            .env("PATH", &path)
            .env("TOKEN", "t")
            .env("GROQ_API_KEY", "k")
            .env("SMTP_URL", "smtp://127.0.0.1");
        project.write("workspace/file", "");
        let shop = rusqlite::Connection::open(project.path("shop.db")).unwrap();
        shop.execute_batch(include_str!("../../../../examples/support-desk/shop.sql")).unwrap();
        project.haft(&["tools"]).exits(0);
    }
}
