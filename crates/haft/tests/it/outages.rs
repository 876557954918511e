//! Fallback, history that the server holds, and what a run costs.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use haft::{
    Agent, BuildError, Run, StopReason, Usage, Value, json,
    model::{Fallback, Finish, ModelError, ModelErrorKind, Price, Response, Scripted},
};
use haft_testkit::{Answer, Says, Server, Wire, assert_has, list};

use crate::support::*;

/// Writes three times, each with its own label.
fn writer(wire: Wire, body: &Value) -> Says {
    match wire.history(body).unwrap().len() {
        3 => Says::text("Done."),
        n => Says::call("write", json!({"n": n.to_string()})).signed("signature"),
    }
}

#[tokio::test]
async fn after_an_outage_the_next_model_takes_over_and_no_write_runs_twice() {
    let first =
        Server::new(|request| match Wire::Anthropic.history(&request.body).unwrap().len() {
            0 => Wire::Anthropic.answer(&writer(Wire::Anthropic, &request.body), true),
            _ => Answer::new(529, json!({"error": {"message": "Overloaded"}})),
        });
    let second = Wire::Gemini.model(|request| writer(Wire::Gemini, &request.body));
    let model =
        Fallback::new(provider(Wire::Anthropic, &first).retries(0).api_key("first-key").unwrap())
            .or(provider(Wire::Gemini, &second).api_key("second-key").unwrap());
    let log = Log::default();
    let (stop, run) = drive(Agent::builder(model).tools(log.tools())).await;
    assert_eq!(
        (stop.reason, log.started()),
        (StopReason::Answered, ["0", "1", "2"].map(String::from).into())
    );
    assert_eq!((first.requests().len(), run.model().unwrap().id()), (2, "gemini:model".into()));
    let sent = format!("{:?}", second.requests());
    assert!(sent.contains("second-key") && !sent.contains("first-key") && !sent.contains("32000"));
}

#[tokio::test(start_paused = true)]
async fn the_first_model_is_tried_again_later_and_a_refused_key_is_no_outage() {
    let kind = Arc::new(Mutex::new(Some(ModelErrorKind::Unavailable)));
    let failing = |name: &'static str, kind: Arc<Mutex<Option<ModelErrorKind>>>| {
        Scripted::from_fn(move |_| match *kind.lock().unwrap() {
            Some(kind) => Err(ModelError::new(kind, format!("{name} is down"))),
            None => Ok(Response::text(name)),
        })
    };
    let second_kind = Arc::new(Mutex::new(None));
    let model =
        Fallback::new(failing("first", kind.clone())).or(failing("second", second_kind.clone()));
    let agent = Agent::builder(model).build().unwrap();
    let answer =
        async || agent.run("Go.").await.map(|it| it.text).map_err(|error| error.to_string());
    assert_eq!(answer().await.unwrap(), "second");
    *kind.lock().unwrap() = None;
    assert_eq!(answer().await.unwrap(), "second");
    tokio::time::sleep(Duration::from_secs(61)).await;
    assert_eq!(answer().await.unwrap(), "first");

    *kind.lock().unwrap() = Some(ModelErrorKind::Authentication);
    assert_has!(answer().await.unwrap_err(), "first is down");
    *kind.lock().unwrap() = Some(ModelErrorKind::Quota);
    *second_kind.lock().unwrap() = Some(ModelErrorKind::RateLimit);
    assert_has!(answer().await.unwrap_err(), "first is down", "second is down");
}

/// Keeps each conversation as its vendor would. An id works once, and `lost` never.
fn holding_server(wire: Wire, lost: &'static str) -> Server {
    let key = if wire == Wire::Anthropic { "messages" } else { "input" };
    let threads = Mutex::new((0, HashMap::<String, Vec<Value>>::new()));
    Server::new(move |request| {
        let (count, threads) = &mut *threads.lock().unwrap();
        let body = &request.body;
        let previous = body["thread"]["previous_message_id"]
            .as_str()
            .or(body["previous_response_id"].as_str());
        let mut history = match previous.map(|id| threads.remove(id).filter(|_| id != lost)) {
            Some(Some(history)) => history,
            Some(None) => {
                let error =
                    json!({"message": "Not found.", "details": {"error_code": "thread_not_found"}});
                return Answer::new(404, json!({"error": error}));
            }
            None => Vec::new(),
        };
        if wire == Wire::Anthropic {
            assert_has!(request.headers["anthropic-beta"], "own,message-threads-");
            assert_eq!(
                ["system", "tools"].map(|key| body.get(key).is_some()),
                [previous.is_none(); 2]
            );
        } else {
            assert!(body["store"] == true && body["tools"].is_array());
        }
        history.extend(list(&body[key]).iter().cloned());
        *count += 1;
        let id = format!("id{count}");
        let says = writer(wire, &json!({key: history})).with_id(&id);
        history.extend(wire.as_history(&says));
        threads.insert(id, history);
        wire.answer(&says, body["stream"] == true)
    })
}

#[tokio::test]
async fn the_server_holds_the_history_and_a_lost_thread_costs_one_full_request() {
    for (wire, stream) in modes().filter(|(wire, _)| api(*wire).can_keep_history()) {
        for (lost, holds_prompt) in
            [("", &[true, false, false, false][..]), ("id2", &[true, false, false, true, false])]
        {
            let server = holding_server(wire, lost);
            let model = provider(wire, &server)
                .header("anthropic-beta", "own")
                .unwrap()
                .server_history()
                .unwrap();
            let log = Log::default();
            let (stop, run) =
                drive(Agent::builder(model).tools(log.tools()).system("Be brief.").stream(stream))
                    .await;
            assert_eq!((stop.reason, log.started().len()), (StopReason::Answered, 3), "{stop}");
            let sent: Vec<_> = server.requests().into_iter().map(|request| request.text).collect();
            assert_eq!(Vec::from_iter(sent.iter().map(|text| text.contains("Go."))), holds_prompt);
            assert_eq!(
                Vec::from_iter(sent.iter().map(|text| text.contains("Be brief."))),
                holds_prompt
            );
            let run = reloaded(&run);
            assert_eq!(
                Vec::from_iter(run.attempts().map(|it| it.sent().unwrap().body().unwrap())),
                sent
            );
        }
    }
    assert!(provider(Wire::Chat, &Wire::Chat.script([])).server_history().is_err());
}

#[tokio::test]
async fn a_thread_is_not_continued_from_a_discarded_reply_or_with_a_server_that_refuses_it() {
    let wire = Wire::Anthropic;
    let as_text = Says::text(r#"<tool_call>{"name": "read", "arguments": {}}</tool_call>"#);
    let server = wire.script([as_text.with_id("id1"), Says::text("Done.")]);
    let model = provider(wire, &server).server_history().unwrap();
    drive(Agent::builder(model).tools(Log::default().tools())).await;
    assert_eq!(server.requests()[1].body["thread"], json!({"type": "create"}));

    let server = Server::new(move |request| match request.headers.get("anthropic-beta") {
        Some(_) => {
            let error =
                json!({"message": "No.", "details": {"error_code": "thread_unsupported_request"}});
            Answer::new(400, json!({"error": error}))
        }
        None => wire.answer(&writer(wire, &request.body).with_id("id"), true),
    });
    let model = provider(wire, &server).server_history().unwrap();
    let (stop, _) = drive(Agent::builder(model).tools(Log::default().tools())).await;
    assert_eq!((stop.reason, server.requests().len()), (StopReason::Answered, 5));
}

#[tokio::test]
async fn the_cost_has_discarded_replies_and_cache_writes_and_its_limit_holds_across_resumes() {
    let usage = Usage {
        input_tokens: 1000,
        output_tokens: 100,
        cached_tokens: 500,
        cache_write_tokens: 200,
    };
    let each = (300.0 * 10.0 + 500.0 * 1.0 + 200.0 * 20.0 + 100.0 * 50.0) / 1e6;
    let cut_off = call("read").ending(Finish::CutOff { in_call: true });
    let script = [cut_off, call("read"), call("write"), done()].map(|it| Response { usage, ..it });
    let model = Scripted::new(script);
    let price = Price { input: 10.0, output: 50.0, cached: Some(1.0), cache_write: Some(20.0) };
    let agent = |limit| {
        let builder = Agent::builder(model.clone()).tools(Log::default().tools());
        builder.price(haft::Model::name(&model), price).max_cost(limit).build().unwrap()
    };
    let mut run = prompted();
    for _ in 0..2 {
        assert_eq!(agent(1.5 * each).drive(&mut run).await.reason, StopReason::MaxCost);
        run = reloaded(&run);
        run.resume();
        assert!((run.cost().unwrap() - 2.0 * each).abs() < 1e-9);
    }
    assert_eq!(agent(1.0).drive(&mut run).await.reason, StopReason::Answered);
    assert!((run.cost().unwrap() - 4.0 * each).abs() < 1e-9);
}

#[tokio::test]
async fn the_table_prices_a_known_model_and_a_limit_needs_every_price() {
    let server = Wire::Anthropic.model(|_| Says::text("Hi.").having_read(100_000, 0));
    let model = |name| haft::Anthropic::at(&server.url, name).unwrap();
    let (_, run) = drive(Agent::builder(model("claude-sonnet-4-5")).max_cost(1.0)).await;
    // All of it was written to the cache, at $3.75, and five tokens came out, at $15.
    assert!((run.cost().unwrap() - 0.375_075).abs() < 1e-9, "{:?}", run.cost());
    assert!(run.context_fill().is_some());
    assert_eq!(drive(Agent::builder(model("mine"))).await.1.cost(), None);
    assert_eq!(Run::default().cost(), Some(0.0));

    let error = Agent::builder(Fallback::new(model("claude-sonnet-4-5")).or(model("mine")))
        .max_cost(1.0)
        .build();
    assert!(matches!(error, Err(BuildError::UnknownPrice { model }) if model == "anthropic:mine"));
}
