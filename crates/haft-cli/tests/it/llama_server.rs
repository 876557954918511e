//! The main job against a server that Haft's authors did not write, with a real model.

use haft::json;
use haft_testkit::service;

use crate::support::*;

#[test]
#[ignore = "needs llama.cpp's server with a small model"]
fn the_weather_loop_runs_on_all_three_endpoints_streamed_and_not() {
    let (address, project) = (service("HAFT_TEST_LLAMA"), Project::empty());
    project.haft(&["init"]).exits(0);
    for (model, path) in [
        ("anthropic:smol", ""),
        ("openai-chat:smol", "/v1"),
        ("openai:smol", "/v1"),
        ("ollama:smol", "/v1"),
    ] {
        for streaming in [&[][..], &["--no-stream"]] {
            let start = [
                "run",
                "--json",
                "--model",
                model,
                "--base-url",
                &format!("{address}{path}"),
                "What's the weather in Tokyo?",
            ];
            let run = project.haft(&[&start, streaming].concat()).exits(0).json();
            assert_eq!(
                (&run["calls"][0]["arguments"], &run["calls"][0]["is_error"]),
                (&json!({"city": "Tokyo"}), &json!(false)),
                "{model}: {run}"
            );
            let answer = run["text"].as_str().unwrap();
            assert!(answer.contains("18") || answer.contains("clear"), "{model}: {answer}");
        }
    }
}
