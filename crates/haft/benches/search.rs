//! The time to index and search many tools, made by renaming those of the real catalogues.

#![allow(clippy::unwrap_used)]

use std::time::Instant;

use haft::{Effect, Tool, search::Index};

const QUERIES: [&str; 4] = [
    "git status",
    "list the open pull requests of a repository",
    "take a screenshot of the page and save the image to a file",
    "I would like to get, find or read the name, id and type of the page, file or issue that the user created on 2027-01-02",
];

fn main() {
    println!("| tools | index, ms | slowest query's median, µs |\n|--:|--:|--:|");
    for count in [1_000, 10_000, 100_000] {
        let tool = |listed: haft::Value| {
            let text = |key: &str| listed[key].as_str().unwrap_or_default();
            Tool::new(
                text("name"),
                text("description"),
                Effect::Read,
                listed["inputSchema"].clone(),
                |_, _| async { Ok(()) },
            )
        };
        let tools: Vec<_> = haft_testkit::many_tools(count).map(tool).collect();
        let start = Instant::now();
        let index = Index::new(tools.iter().map(Tool::definition));
        let indexing = start.elapsed().as_millis();
        let median = |query| {
            let time = |_| {
                let start = Instant::now();
                assert_eq!(index.search(query, 5, |_| true).len(), 5);
                start.elapsed().as_micros()
            };
            *(0..101).map(time).collect::<Vec<_>>().select_nth_unstable(50).1
        };
        println!("| {count} | {indexing} | {} |", QUERIES.map(median).into_iter().max().unwrap());
    }
}
