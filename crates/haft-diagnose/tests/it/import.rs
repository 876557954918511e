//! Histories of any dialect become runs.

use haft::{
    Agent, Content, Image, Message, Outcome, Pdf, Reply, Run, StopReason, Tool, ToolCall,
    ToolResult, json,
    model::{Request, Response, Scripted},
    provider::Api,
};
use haft_diagnose::check::Conversation;

#[tokio::test]
async fn a_history_is_imported_with_its_calls_from_each_dialect() {
    let image = Image::new("image/png", haft_testkit::png(2, 2));
    let prompt: [Content; 3] =
        ["Look.".into(), image.into(), Pdf::new("document.pdf", "%PDF-1.4").into()];
    let calls = ["Oslo", "Lima"].map(|city| ToolCall::new("weather", json!({"city": city})).into());
    let results = ["cold", "warm"].map(|text| ToolResult::new(Outcome::Succeeded, text).into());
    let reply = |text: &str, calls| Reply { text: text.into(), calls, ..Reply::default() }.into();
    let history = vec![
        Message::User(prompt.into()),
        Message::Model { reply: reply("Looking.", calls.into()), results: results.into() },
        Message::Model { reply: reply("Cold and warm.", Vec::new()), results: Vec::new() },
    ];
    let mut request = Request::new(history);
    request.system = Some("Be brief.".into());

    for api in Api::ALL {
        let body = api.request_body("m", &request).unwrap();
        let mut run = Run::default();
        run.import(Conversation::parse(&body, None).unwrap().history()).unwrap();
        let mut again = request.clone();
        again.messages = run.messages().into();
        assert_eq!(api.request_body("m", &again).unwrap(), body);
        assert_eq!(run.calls().count(), 2);

        let save =
            Tool::new("save", "Saves.", haft::Effect::Write, json!({}), |_, _| async { Ok(()) });
        let model = Scripted::new([Response::call("save", json!({}))]);
        run.prompt("Save that.");
        let stop = Agent::builder(model).tool(save).build().unwrap().drive(&mut run).await;
        assert_eq!(stop.reason, StopReason::Waiting, "imported results are untrusted");
        assert_eq!(run.pending().next().unwrap().call.to_string(), "2.1");
    }
}

#[tokio::test]
async fn a_call_without_a_result_is_not_repeated_unasked() {
    let call =
        json!({"id": "a", "type": "function", "function": {"name": "pay", "arguments": "{}"}});
    let messages =
        json!([{"role": "user", "content": "Pay."}, {"role": "assistant", "tool_calls": [call]}]);
    let history = Conversation::parse(&messages.to_string(), None).unwrap().history();
    assert_eq!(history[1].calls_and_results().next().unwrap().1.outcome, Outcome::Unknown);

    let mut run = Run::default();
    run.import(history).unwrap();
    let pay = Tool::new("pay", "Pays.", haft::Effect::Write, json!({}), |_, _| async { Ok(()) });
    let agent =
        Agent::builder(Scripted::new([Response::call("pay", json!({}))])).tool(pay).allow("*");
    assert_eq!(agent.build().unwrap().drive(&mut run).await.reason, StopReason::Waiting);
}
