//! A run records every request, well enough to write it again.

use haft::{
    Agent, Model, OutputSchema, Pdf, Prompt, Provider, Run, StopReason, Tool, ToolChoice,
    async_trait, json,
    model::{ModelError, Observer, Request, Response},
};
use haft_testkit::{Answer, Says, Server, Wire, assert_has};

use crate::support::*;

#[track_caller]
fn assert_rebuilds(run: &Run, servers: &[&Server]) {
    let run = reloaded(run);
    let mut rebuilt: Vec<_> = run.attempts().map(|it| it.sent().unwrap().body().unwrap()).collect();
    let received = servers.iter().flat_map(|server| server.requests());
    let mut received: Vec<_> = received.map(|request| request.text).collect();
    if servers.len() > 1 {
        rebuilt.sort();
        received.sort();
    }
    assert_eq!(rebuilt, received);
}

fn refusal(status: u16, message: &str) -> Answer {
    Answer::new(status, json!({"error": {"message": message}})).header("retry-after", "0")
}

#[tokio::test]
async fn every_request_is_rebuilt_byte_for_byte() {
    for (wire, stream) in modes() {
        let says = |says: Says| wire.answer(&says, stream);
        let server = Server::script([
            refusal(503, "busy"),
            refusal(400, "tool_choice is not supported"),
            says(Says::call("read", "{}")),
            says(Says::call("final_answer", r#"{"n": "many"}"#)),
            says(Says::call("final_answer", r#"{"n": 1}"#)),
        ]);
        let model = provider(wire, &server).field("metadata", json!({"team": "a"}));
        let agent = Agent::builder(model).tools(Log::default().tools()).system("Be very brief.");
        let agent = agent.tool_choice(ToolChoice::Any).stream(stream).build().unwrap();
        let schema = json!({"type": "object", "properties": {"n": {"type": "integer"}}});
        let mut run = prompted();
        let stop = agent.drive(&mut run).output(OutputSchema::new(schema).unwrap()).await;
        assert_eq!(stop.reason, StopReason::Answered, "{wire:?} {stop}");

        assert_rebuilds(&run, &[&server]);
        let statuses: Vec<_> = run.attempts().map(|it| it.error.and_then(|e| e.status)).collect();
        assert_eq!(statuses, [Some(503), Some(400), None, None, None]);
        assert!(run.attempts().all(|it| it.ended_at >= Some(it.started_at)));
        assert_eq!(run.attempts().map(|it| it.usage.total()).sum::<u64>(), run.usage().total());
        let stored = serde_json::to_string(&run).unwrap();
        for once in ["Be very brief.", "team", r#""name":"destroy""#] {
            assert_eq!(stored.matches(once).count(), 1, "{once}");
        }
    }
}

struct Fallback(Provider, Provider);

#[async_trait]
impl Model for Fallback {
    fn name(&self) -> &str {
        "fallback"
    }

    async fn respond(
        &self,
        request: Request,
        observe: Observer<'_>,
    ) -> Result<Response, ModelError> {
        match self.0.respond(request.clone(), observe).await {
            Err(_) => self.1.respond(request, observe).await,
            response => response,
        }
    }
}

#[tokio::test]
async fn a_fallback_s_attempts_are_each_recorded_with_their_own_model() {
    let down = Server::new(|_| refusal(401, "no"));
    let up = Server::script(
        [Says::call("read", "{}"), Says::text("Done.")]
            .map(|says| Wire::Gemini.answer(&says, true)),
    );
    let model = Fallback(provider(Wire::Anthropic, &down), provider(Wire::Gemini, &up));
    let (stop, run) = drive(Agent::builder(model).tools(Log::default().tools())).await;
    assert_eq!(stop.reason, StopReason::Answered);
    assert_rebuilds(&run, &[&down, &up]);
    let failed: Vec<_> = run.attempts().map(|attempt| attempt.error.is_some()).collect();
    assert_eq!(failed, [true, false, true, false]);
}

/// Sends a note of its own, and the latest message. Each request has as many as the last.
struct Window(Provider);

#[async_trait]
impl Model for Window {
    fn name(&self) -> &str {
        "window"
    }

    async fn respond(
        &self,
        mut request: Request,
        observe: Observer<'_>,
    ) -> Result<Response, ModelError> {
        let note = haft::Message::User(["A summary.".into()].into());
        request.messages = [note].into_iter().chain(request.messages.last().cloned()).collect();
        self.0.respond(request, observe).await
    }
}

#[tokio::test]
async fn a_changed_history_is_what_is_sent_and_what_is_recorded() {
    for wire in Wire::ALL {
        let server = wire.model(|_| Says::text("Yes."));
        let agent = Agent::builder(Window(provider(wire, &server))).build().unwrap();
        let mut run = Run::default();
        for prompt in ["first", "second", "third"] {
            run.prompt(prompt);
            agent.drive(&mut run).await;
        }
        let last = server.requests().pop().unwrap().text;
        assert!(last.contains("third") && !last.contains("first") && !last.contains("second"));
        assert_rebuilds(&run, &[&server]);
        assert_eq!(serde_json::to_string(&run).unwrap().matches("A summary.").count(), 1);
    }
}

#[tokio::test]
async fn a_clone_that_goes_another_way_sends_its_own_history() {
    let server = Wire::Chat.model(|_| Says::text("Yes."));
    let agent = Agent::builder(provider(Wire::Chat, &server)).build().unwrap();
    let mut run = prompted();
    agent.drive(&mut run).await;
    let mut other = run.clone();
    for (run, prompt) in [(&mut run, "left"), (&mut other, "right")] {
        run.prompt(prompt);
        agent.drive(run).await;
    }
    let last = server.requests().pop().unwrap().text;
    assert!(last.contains("right") && !last.contains("left"));
}

#[tokio::test]
async fn a_pdf_reaches_each_dialect_from_a_prompt_and_from_a_result() {
    let pdf = || Pdf::new("a.pdf", "%PDF-1.4");
    let fetch =
        Tool::new(
            "get",
            "Gets.",
            haft::Effect::Read,
            json!({}),
            move |_, _| async move { Ok(pdf()) },
        );
    let forms = [
        (
            Wire::Anthropic,
            r#"{"type":"document","source":{"type":"base64","media_type":"application/pdf","data":"JVBERi0xLjQ="}}"#,
        ),
        (
            Wire::Chat,
            r#"{"type":"file","file":{"filename":"a.pdf","file_data":"data:application/pdf;base64,JVBERi0xLjQ="}}"#,
        ),
        (
            Wire::Responses,
            r#"{"type":"input_file","filename":"a.pdf","file_data":"data:application/pdf;base64,JVBERi0xLjQ="}"#,
        ),
        (Wire::Gemini, r#"{"inlineData":{"mimeType":"application/pdf","data":"JVBERi0xLjQ="}}"#),
    ];
    for (wire, form) in forms {
        let server = Server::script([
            wire.answer(&Says::call("get", "{}"), true),
            refusal(400, "this model does not read PDF input"),
            wire.answer(&Says::text("Done."), true),
        ]);
        let agent = Agent::builder(provider(wire, &server)).tool(fetch.clone()).build().unwrap();
        let prompt = Prompt::from("Read.").and(pdf()).and(Pdf::new("b.pdf", "<html>"));
        let answer = agent.run(prompt).await.unwrap();
        let sent = server.requests();
        assert_eq!(sent[1].text.matches(form).count(), 2, "{}", sent[1].text);
        assert_has!(sent[0].text, "not those of a PDF");
        assert_has!(sent[2].text, "A PDF was left out, because the model refused it");
        assert_rebuilds(&answer.run, &[&server]);
    }
}
