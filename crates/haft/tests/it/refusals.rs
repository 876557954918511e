//! What is made of a server's refusal.

use haft::{Agent, Effect, Image, Prompt, Run, StopReason, Tool, ToolChoice, json};
use haft_testkit::{Answer, PIXEL, Received, Says, Server, Wire, assert_has, png};

use crate::support::*;

fn refusal(message: &str) -> Answer {
    Answer::new(400, json!({"error": {"message": message}}))
}

/// Answers in words whatever `refuse` lets through.
fn server(
    wire: Wire,
    refuse: impl Fn(&Received) -> Option<&str> + Send + Sync + 'static,
) -> Server {
    Server::new(move |request| {
        refuse(request).map_or_else(|| wire.answer(&Says::text("Done."), true), refusal)
    })
}

#[tokio::test]
async fn overflow_is_recognised_in_any_words() {
    for (message, is_overflow) in [
        (
            "This model's maximum prompt length is 131072 but the request contains 200000 tokens.",
            true,
        ),
        ("Input is too long for requested model.", true),
        ("Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4097.", true),
        ("Prompt contains 40000 tokens, too large for this model", true),
        ("The input token count (9) exceeds the limit (8).", true),
        ("Invalid 'input[1].call_id': string too long.", false),
        ("top_k is too large: at most 40 tokens", false),
    ] {
        let server = Server::new(move |_| refusal(message));
        let (stop, _) = drive(Agent::builder(provider(Wire::Chat, &server))).await;
        assert_eq!(stop.reason == StopReason::ContextFull, is_overflow, "{message}");
    }
    let choice =
        json!({"message": {"content": "Half"}, "finish_reason": "model_context_window_exceeded"});
    let server = Server::script([Answer::new(200, json!({"choices": [choice]}))]);
    let (stop, _) = drive(Agent::builder(provider(Wire::Chat, &server))).await;
    assert_eq!(stop.reason, StopReason::ContextFull);
}

#[tokio::test]
async fn a_prompt_that_ollama_has_cut_is_an_overflow() {
    for (tokens, reason) in [(4096, StopReason::ContextFull), (20_000, StopReason::Answered)] {
        let reply = json!({"choices": [{"message": {"content": "So."}}], "usage": {"prompt_tokens": tokens}});
        let server = Server::script([Answer::new(200, reply)]);
        let model = haft::Ollama::at(&server.url, "m").unwrap();
        assert_eq!(
            drive(Agent::builder(model).system("word ".repeat(20_000))).await.0.reason,
            reason
        );
    }
}

#[tokio::test]
async fn an_image_is_mended_or_left_out_before_it_is_sent() {
    let sent = async |image: Image| {
        let server = Wire::Anthropic.script([]);
        let agent = Agent::builder(provider(Wire::Anthropic, &server)).build().unwrap();
        agent.run(Prompt::from("Look.").and(image)).await.unwrap();
        server.requests()[0].text.clone()
    };
    let base64 = format!("data:image/jpeg;base64,{}\r\n{}", &PIXEL[..9], &PIXEL[9..]);
    assert_has!(sent(Image { media_type: "image/jpeg".into(), base64 }).await, "image/png", PIXEL);
    assert_has!(sent(Image::new("image/png", png(8001, 1))).await, "left out", "8001");
    assert_has!(sent(Image::new("image/png", "<html>Not found</html>")).await, "left out");
}

#[tokio::test]
async fn an_image_that_is_refused_costs_only_itself() {
    let (good, bad) = (Image::new("image/png", png(1, 1)), Image::new("image/png", png(2, 2)));
    let refused = bad.base64.clone();
    let server = server(Wire::Chat, move |it| {
        it.text.contains(&refused).then_some("Could not process image")
    });
    let agent = Agent::builder(provider(Wire::Chat, &server)).build().unwrap();
    let mut run = Run::default();
    for prompt in [Prompt::from(good.clone()), bad.into(), "And now?".into()] {
        run.prompt(prompt);
        assert_eq!(agent.drive(&mut run).await.reason, StopReason::Answered);
    }
    assert_eq!(server.requests().len(), 4);
    assert_has!(server.requests()[3].text, &good.base64, "the model refused it");
}

#[tokio::test]
async fn a_workaround_that_fails_keeps_the_first_error_and_is_forgotten() {
    let server = server(Wire::Chat, |request| match request.body.get("reasoning_effort") {
        None => Some("Tools with reasoning_effort are not supported; use /v1/responses"),
        Some(_) => Some("Unsupported value: 'none'"),
    });
    let (stop, _) =
        drive(Agent::builder(provider(Wire::Chat, &server)).tools(Log::default().tools())).await;
    assert_has!(stop.detail, "use /v1/responses", "'none'");

    for message in ["A policy is enforced here.", "tool_choice is wrong, and so is all else."] {
        let server = Server::new(move |_| refusal(message));
        let model = provider(Wire::Chat, &server);
        for _ in 0..2 {
            server.take_requests();
            drive(
                Agent::builder(model.clone())
                    .tools(Log::default().tools())
                    .tool_choice(ToolChoice::Any),
            )
            .await;
            assert_eq!(server.body(0)["tool_choice"], "required");
        }
    }
}

#[tokio::test]
async fn the_default_budget_leaves_room_to_think_and_shrinks_for_an_older_model() {
    let server = server(Wire::Anthropic, |request| {
        (request.body["max_tokens"] != 8192)
            .then_some("max_tokens: 32000 > 8192, which is the maximum")
    });
    assert_eq!(drive(Agent::builder(provider(Wire::Anthropic, &server))).await.1.text(), "Done.");
    assert_eq!(server.body(0)["max_tokens"], 32_000);
}

#[tokio::test]
async fn the_system_prompt_leads_the_input_of_responses_unless_the_server_wants_instructions() {
    let server = server(Wire::Responses, |it| {
        it.body["instructions"].is_null().then_some("Instructions are required")
    });
    drive(Agent::builder(provider(Wire::Responses, &server)).system("Be brief.")).await;
    assert_eq!(server.body(0)["input"][0], json!({"role": "system", "content": "Be brief."}));
    assert_eq!(server.body(0)["include"], json!(["reasoning.encrypted_content"]));
    assert_eq!(server.body(1)["instructions"], "Be brief.");
}

#[tokio::test]
async fn a_rate_limit_inside_a_stream_is_retried() {
    let limited = Answer::events([
        json!({"type": "error", "error": {"code": "too_many_requests", "message": "Slow."}}),
    ]);
    let server = Server::script([limited, Wire::Responses.answer(&Says::text("Done."), true)]);
    assert_eq!(drive(Agent::builder(provider(Wire::Responses, &server))).await.1.text(), "Done.");
}

#[tokio::test]
async fn strict_mode_does_not_close_an_object_that_lists_no_fields() {
    let schema = json!({"properties": {"inputs": {"type": "object", "properties": {}}}, "required": ["inputs"]});
    let any = Tool::new("any", "Takes anything.", Effect::Read, json!({}), |_, _| async { Ok(()) });
    let server = Wire::Anthropic.script([Says::call("t", r#"{"inputs": {"env": "test"}}"#)]);
    let agent = Agent::builder(provider(Wire::Anthropic, &server)).tool(echo("t", schema));
    let (_, run) = drive(agent.tool(any.literal(true))).await;
    assert!(!server.requests()[0].text.contains("additionalProperties"));
    assert!(!results(&run)[0].is_error());
}
