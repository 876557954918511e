use futures_util::StreamExt;
use haft::{
    Agent, Event, Hook, Message, NextRequest, Outcome, Run, StopReason, ToolChoice, async_trait,
    json,
    model::{Response, Scripted},
};
use haft_testkit::assert_has;

use crate::support::*;

fn choices(model: &Scripted) -> Vec<ToolChoice> {
    model.requests().into_iter().map(|request| request.tool_choice).collect()
}

#[tokio::test]
async fn a_forced_choice_returns_to_auto_once_met_and_comes_back_with_the_next_turn() {
    for forced in [ToolChoice::Any, ToolChoice::Tool("read".into())] {
        let model = Scripted::new([call("read"), done(), call("read"), done()]);
        let agent = Agent::builder(model.clone())
            .tools(Log::default().tools())
            .tool_choice(forced.clone())
            .build()
            .unwrap();
        let mut run = agent.run("One").await.unwrap().run;
        run.prompt("Two");
        agent.drive(&mut run).await;
        assert_eq!(choices(&model), [forced.clone(), ToolChoice::Auto, forced, ToolChoice::Auto]);
        assert_eq!(run.calls().map(|(id, ..)| id.to_string()).collect::<Vec<_>>(), ["1.1", "2.1"]);
    }
}

#[tokio::test]
async fn a_reply_that_disobeys_the_choice_runs_nothing() {
    for (choice, reply) in [
        (ToolChoice::None, call("read")),
        (ToolChoice::Any, done()),
        (ToolChoice::Tool("write".into()), call("read")),
    ] {
        let log = Log::default();
        let (stop, _) = drive(log.agent(vec![reply; 3]).tool_choice(choice)).await;
        assert_eq!((stop.reason, log.lines()), (StopReason::InvalidOutput, vec![]));
    }
}

#[tokio::test]
async fn with_parallel_calls_off_only_the_first_runs() {
    let log = Log::default();
    let (_, run) =
        drive(log.agent([call("read").and_call("inbox", json!({})), done()]).parallel_calls(false))
            .await;
    assert_eq!(
        (outcomes(&run), log.started()),
        (vec![Outcome::Succeeded, Outcome::NotRun], vec!["read".into()])
    );
}

struct WrapUp;

#[async_trait]
impl Hook for WrapUp {
    async fn before_request(&self, run: &Run, next: &mut NextRequest) {
        if run.calls().any(|(_, call, _)| call.name == "destroy") {
            (next.tool_choice, next.note) = (ToolChoice::None, Some("Sum up.".into()));
        }
    }
}

#[tokio::test]
async fn a_hook_can_change_the_choice_and_its_note_follows_the_results() {
    let model = Scripted::new([call("destroy"), done()]);
    drive(Agent::builder(model.clone()).tools(Log::default().tools()).allow("*").hook(WrapUp))
        .await;
    assert_eq!(choices(&model), [ToolChoice::Auto, ToolChoice::None]);
    let sent = &model.requests()[1].messages;
    assert!(
        matches!(&sent[..], [Message::User(_), Message::Model { results, .. }, Message::User(_)] if results.len() == 1)
    );
}

#[tokio::test]
async fn a_prompt_during_a_round_follows_its_results() {
    let agent = Log::default().agent([call("destroy"), done()]).build().unwrap();
    let mut run = agent.run("Go.").await.unwrap_err().run;
    run.prompt("And be brief.");
    assert_eq!(run.messages().len(), 1);
    run.decide("1.1".parse().unwrap(), haft::Decision::Approve).unwrap();
    agent.drive(&mut run).await;
    let calls: Vec<_> =
        run.messages().iter().map(|message| message.calls_and_results().count()).collect();
    assert_eq!(calls, [0, 1, 0, 0]);
    assert_eq!(run.messages()[2], Message::User(["And be brief.".into()].into()));
}

#[tokio::test]
async fn a_call_left_in_the_text_is_asked_for_again_and_sample_json_is_just_text() {
    let (log, written) = (Log::default(), r#"{"name": "write", "parameters": {}}"#);
    let sample = format!("A call looks like this:\n```json\n{written}\n```");
    let (stop, run) = drive(log.agent([Response::text(written), Response::text(&sample)])).await;
    assert_eq!((stop.reason, run.text(), log.lines()), (StopReason::Answered, sample, vec![]));
    assert_has!(format!("{:?}", run.messages()[1]), "as text, so it did not run");
}

#[tokio::test]
async fn an_empty_answer_stays_out_of_the_history() {
    let (stop, run) = drive(Log::default().agent([call("read"), Response::text("")])).await;
    assert_eq!((stop.reason, run.messages().len()), (StopReason::Answered, 2));
}

#[tokio::test]
async fn events_come_in_order_and_end_with_the_stop() {
    let agent = Log::default()
        .agent([Response::text("Looking.").and_call("read", json!({})), done()])
        .build()
        .unwrap();
    let mut run = prompted();
    let events = agent.drive(&mut run).events().map(|event| match event {
        Event::Text(text) => text,
        Event::CallStarted { id, call } => format!("start {id} {}", call.name),
        Event::CallFinished { id, result, .. } => format!("end {id} {}", result.text()),
        Event::Stopped(stop) => stop.to_string(),
        Event::Replied { .. } => "replied".into(),
        other => panic!("{other:?}"),
    });
    assert_eq!(
        events.collect::<Vec<_>>().await,
        [
            "Looking.",
            "start 1.1 read",
            "replied",
            "end 1.1 read done",
            "done",
            "replied",
            "answered"
        ]
    );
}

#[tokio::test]
async fn a_damaged_or_newer_stored_run_is_refused_with_the_reason() {
    let (_, run) = drive(Log::default().agent([call("read"), done()])).await;
    let mut stored = serde_json::to_value(&run).unwrap();
    let entries = stored["entries"].as_array_mut().unwrap();
    let reply = entries.iter().position(|entry| entry["record"].get("replied").is_some()).unwrap();
    entries.remove(reply);
    let error = serde_json::from_value::<Run>(stored.clone()).unwrap_err();
    assert_has!(error, &format!("damaged at record {reply}"));
    stored["entries"] = json!([{"in a form": "of the future"}]);
    stored["version"] = 99.into();
    assert_has!(serde_json::from_value::<Run>(stored).unwrap_err(), "upgrade Haft");
}

#[tokio::test]
async fn no_note_follows_results_while_the_provider_s_own_tool_is_at_work() {
    use haft_testkit::{Answer, Says, Server, Wire};
    let own = json!({"type": "server_tool_use", "id": "s", "name": "code_execution", "input": {}});
    let ended = json!({"type": "code_execution_tool_result", "tool_use_id": "s"});
    let call = json!({"type": "tool_use", "id": "a", "name": "destroy", "input": {}});
    for (content, noted) in [(json!([own, call]), false), (json!([own, ended, call]), true)] {
        let reply = json!({"content": content, "stop_reason": "tool_use"}).to_string();
        let done = Wire::Anthropic.answer(&Says::text("Done."), true);
        let server = Server::script([Answer::new(200, reply), done]);
        let model = provider(Wire::Anthropic, &server).prompt_caching(false);
        drive(Agent::builder(model).tools(Log::default().tools()).allow("*").hook(WrapUp)).await;
        let sent = &server.requests()[1].text;
        assert_eq!((sent.contains("Sum up."), sent.contains("cache_control")), (noted, false));
    }
}
