//! The embedded model with real weights: its speed, beside llama.cpp's server if `HAFT_TEST_LLAMA`
//! names one, and its first call on 100 BFCL questions.

use std::{error::Error, sync::Arc, time::Instant};

use haft::{
    Agent, Effect, Hook, Model, NextRequest, OpenAiChat, Outcome, Run, Tool, ToolChoice,
    async_trait,
};
use haft_diagnose::bfcl;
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

/// Only the first reply is of interest.
struct OneRound(haft::CancellationToken);

#[async_trait]
impl Hook for OneRound {
    async fn before_request(&self, run: &Run, _: &mut NextRequest) {
        if run.rounds() > 0 {
            self.0.cancel();
        }
    }
}

async fn first_calls(model: &Arc<Local>, set: &str) -> Fallible {
    let read =
        |folder| std::fs::read_to_string(shared(&format!("bfcl/{folder}BFCL_v4_{set}.json")));
    let (mut finished, mut valid, mut right_tool, mut right) = (0, 0, 0, 0);
    for case in bfcl::read(&read("")?, &read("possible_answer/")?)?.iter().take(QUESTIONS_PER_SET) {
        let tools = case.tools.iter().map(|tool| {
            Tool::new(
                &tool.name,
                &tool.description,
                Effect::Read,
                tool.parameters.clone(),
                |_, _| async { Ok(()) },
            )
        });
        let (mut run, token) = (Run::default(), haft::CancellationToken::new());
        run.prompt(&case.prompt);
        let agent = Agent::builder(model.clone())
            .tools(tools)
            .tool_choice(ToolChoice::Any)
            .hook(OneRound(token.clone()));
        agent.build()?.drive(&mut run).cancel_on(token).await;

        let calls: Vec<_> = run.calls().map(|(_, call, _)| call).collect();
        let Some(first) = calls.first() else { continue };
        finished += 1;
        valid +=
            usize::from(run.calls().all(|(.., result)| {
                result.is_some_and(|result| result.outcome == Outcome::Succeeded)
            }));
        right_tool +=
            usize::from(case.expected.iter().flatten().any(|(name, _)| *name == first.name));
        right += usize::from(case.is_answered_by(&calls));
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
