//! The manifests in the manual.

use crate::support::*;

#[test]
#[ignore = "needs Linux 6.12, for the sandbox's examples"]
fn every_manifest_in_the_docs_loads() {
    let pages = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs")).unwrap();
    let text: String =
        pages.map(|page| std::fs::read_to_string(page.unwrap().path()).unwrap()).collect();
    let manifests: Vec<_> =
        text.split("```toml\n").skip(1).map(|block| block.split("```").next().unwrap()).collect();
    assert!(manifests.len() >= 8);
    for manifest in manifests {
        let project = Project::new(manifest)
            .env("TOKEN", "t")
            .env("GROQ_API_KEY", "k")
            .env("SMTP_URL", "smtp://127.0.0.1");
        project.write("workspace/file", "");
        let shop = rusqlite::Connection::open(project.path("shop.db")).unwrap();
        shop.execute_batch(include_str!("../../../../examples/support-desk/shop.sql")).unwrap();
        project.haft(&["tools"]).exits(0);
    }
}
