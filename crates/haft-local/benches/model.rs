//! The embedded model with real weights: its speed, beside llama.cpp's server if `HAFT_TEST_LLAMA`
//! names one, and its first call on 100 BFCL questions.

use std::{error::Error, sync::Arc, time::Instant};

use haft::{Agent, Model, OpenAiChat, Run, ToolChoice};
use haft_diagnose::eval::{Subject, Verdict, read_cases};
use haft_local::Local;
use haft_testkit::shared;

const MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
const QUESTIONS_PER_SET: usize = 50;

type Fallible<T = ()> = Result<T, Box<dyn Error>>;

/// Prints the wall time's worth of tokens for a long prompt, and for a long answer.
async fn speed(name: &str, model: impl Model) -> Fallible {
    let model = Arc::new(model);
    let rate = async |prompt: String, max_tokens| -> Fallible<_> {
        let mut run = Run::default();
        run.prompt(prompt);
        let start = Instant::now();
        Agent::builder(model.clone()).max_tokens(max_tokens).build()?.drive(&mut run).await;
        Ok((run.usage(), start.elapsed().as_secs_f64()))
    };
    rate("Hello.".into(), 4).await?;
    let (read, reading) = rate(
        format!("{:?} {}", Instant::now(), "The river runs past the old mill. ".repeat(60)),
        1,
    )
    .await?;
    let (written, writing) = rate("Write a long story about a lighthouse.".into(), 200).await?;
    let fresh = read.input_tokens - read.cached_tokens;
    println!(
        "| {name} | {:.0} | {:.0} |",
        fresh as f64 / reading,
        written.output_tokens as f64 / writing
    );
    Ok(())
}

async fn first_calls(model: &Arc<Local>, set: &str) -> Fallible {
    let read =
        |folder| std::fs::read_to_string(shared(&format!("bfcl/{folder}BFCL_v4_{set}.json")));
    let subject = Subject::new(model.clone(), "", [], None)?
        .settings(|agent| agent.tool_choice(ToolChoice::Any));
    let (mut finished, mut valid, mut right_tool, mut right) = (0, 0, 0, 0);
    for case in read_cases(&read("")?, &read("possible_answer/")?)?.iter().take(QUESTIONS_PER_SET) {
        let trial = subject.try_case(case).await;
        let Some(first) = trial.calls.first() else { continue };
        finished += 1;
        valid += usize::from(trial.calls.iter().all(|call| call.refusal.is_none()));
        right_tool += usize::from(case.expect.iter().any(|call| call.name == first.name));
        right += usize::from(trial.verdict == Verdict::Right);
    }
    println!("| `{set}` | {QUESTIONS_PER_SET} | {finished} | {valid} | {right_tool} | {right} |");
    assert!(finished * 100 >= QUESTIONS_PER_SET * 95 && valid == finished);
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Fallible {
    let model = Arc::new(Local::new(MODEL));
    model.load().await?;
    println!("| tokens per second | reading | writing |\n|---|--:|--:|");
    speed("Haft, 8 bits", model.clone()).await?;
    if let Ok(address) = std::env::var("HAFT_TEST_LLAMA") {
        speed("llama.cpp, 16 bits", OpenAiChat::at(&format!("{address}/v1"), "smol")?).await?;
    }
    println!(
        "\n| BFCL set | questions | finished a call | all valid | right tool | right |\n|---|--:|--:|--:|--:|--:|"
    );
    first_calls(&model, "simple_python").await?;
    first_calls(&model, "multiple").await
}
