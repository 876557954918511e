//! The embedded model on BFCL's questions: how many it gets right, and how long that takes. If
//! `HAFT_BENCH_LLAMA` names a llama.cpp server with the same weights, that gets them too.
//!
//! The arguments, all optional, are the first question of each set, their number, and the sets.

use std::{env, error::Error, time::Instant};

use haft::{Model, OpenAiChat};
use haft_diagnose::eval::{Subject, Verdict, read_cases};
use haft_local::Local;
use haft_testkit::shared;

const MODEL: &str = "ibm-granite/granite-4.0-350m";
const SETS: [&str; 4] = ["simple_python", "multiple", "parallel", "irrelevance"];
const MAX_TOKENS: u32 = 512;

type Fallible<T = ()> = Result<T, Box<dyn Error>>;

/// Prints a row for each set, and returns the number of invalid calls.
async fn measure(name: &str, model: impl Model) -> Fallible<usize> {
    let arguments: Vec<_> = env::args().skip(1).filter(|word| word != "--bench").collect();
    let first = arguments.first().map_or(Ok(0), |number| number.parse())?;
    let count = arguments.get(1).map_or(Ok(100), |number| number.parse())?;
    let is_chosen = |set: &&str| arguments.len() < 3 || arguments.iter().any(|word| word == set);

    let subject = Subject::new(model, "", [], None)?.settings(|agent| agent.max_tokens(MAX_TOKENS));
    let mut all_invalid = 0;
    for set in SETS.into_iter().filter(is_chosen) {
        let read =
            |folder| std::fs::read_to_string(shared(&format!("bfcl/{folder}BFCL_v4_{set}.json")));
        let answers = if set == "irrelevance" { String::new() } else { read("possible_answer/")? };
        let cases = read_cases(&read("")?, &answers)?;
        let start = Instant::now();
        let mut right = 0;
        let mut invalid = 0;
        for case in cases.iter().skip(first).take(count) {
            let trial = subject.try_case(case).await;
            right += usize::from(trial.verdict == Verdict::Right);
            invalid += trial.calls.iter().filter(|call| call.refusal.is_some()).count();
        }
        let seconds = start.elapsed().as_secs_f64();
        println!("| {name} | `{set}` | {right} of {count} | {invalid} | {seconds:.1} |");
        all_invalid += invalid;
    }
    Ok(all_invalid)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Fallible {
    println!("| runtime | set | right | invalid calls | seconds |\n|---|---|--:|--:|--:|");
    if let Ok(address) = env::var("HAFT_BENCH_LLAMA") {
        measure("llama.cpp", OpenAiChat::at(&format!("{address}/v1"), MODEL)?).await?;
    }
    let model = Local::new(MODEL);
    model.load().await?;
    assert_eq!(measure("Haft", model).await?, 0, "the grammar let an invalid call through");
    Ok(())
}
