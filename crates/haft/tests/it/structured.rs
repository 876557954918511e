use haft::{
    Agent, OutputFault, OutputMode, StopReason, json,
    model::{Response, Scripted},
};
use haft_testkit::{Answer, Says, Server, Wire, assert_has};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::support::*;

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct Ticket {
    title: String,
    #[schemars(range(min = 1, max = 3))]
    priority: u8,
    owner: Option<String>,
}

const TICKET: &str = r#"{"title": "Late", "priority": 2}"#;

fn ticket() -> Ticket {
    Ticket { title: "Late".into(), priority: 2, owner: None }
}

fn format_of(wire: Wire, server: &Server, request: usize) -> Option<haft::Value> {
    let places = [
        "/output_config/format/schema",
        "/response_format/json_schema/schema",
        "/text/format/schema",
        "/generationConfig/responseJsonSchema",
    ];
    server.body(request).pointer(places[wire as usize]).cloned()
}

#[tokio::test]
async fn without_tools_the_providers_own_format_is_used() {
    for (wire, stream) in modes() {
        let server = wire.script([Says::text(TICKET)]);
        let agent = Agent::builder(provider(wire, &server)).stream(stream).build().unwrap();
        assert_eq!(agent.extract::<Ticket>("Late parcel").await.unwrap(), ticket());
        let schema = format_of(wire, &server, 0).unwrap();
        assert_eq!(schema["additionalProperties"] == false, wire != Wire::Gemini);
        assert_eq!(
            schema["properties"]["priority"].get("maximum").is_none(),
            wire == Wire::Anthropic
        );
        assert!(server.body(0).get("tools").is_none());
    }
}

#[tokio::test]
async fn beside_tools_an_output_tool_is_used_so_that_no_format_silences_them() {
    for (wire, stream) in modes() {
        let log = Log::default();
        let server = wire.script([
            Says::call("read", "{}").and("final_answer", TICKET),
            Says::call("final_answer", TICKET),
        ]);
        let agent = Agent::builder(provider(wire, &server))
            .tools(log.tools())
            .stream(stream)
            .build()
            .unwrap();
        assert_eq!(agent.extract::<Ticket>("Late parcel").await.unwrap(), ticket());
        assert_eq!((format_of(wire, &server, 0), log.started()), (None, vec!["read".into()]));
        assert_has!(wire.history(&server.body(1)).unwrap()[1].result, "a reply of its own");
    }
}

#[tokio::test]
async fn a_refused_or_ignored_format_gives_way_to_a_forced_tool() {
    let wire = Wire::Chat;
    let refusal = Answer::new(
        400,
        json!({"error": {"message": "This response_format type is unavailable now"}}),
    );
    for first in [refusal, wire.answer(&Says::text("It is late."), true)] {
        let server =
            Server::script([first, wire.answer(&Says::call("final_answer", TICKET), true)]);
        let agent = Agent::builder(provider(wire, &server)).build().unwrap();
        assert_eq!(agent.extract::<Ticket>("Late parcel").await.unwrap(), ticket());
        assert_eq!(
            (format_of(wire, &server, 1), &server.body(1)["tool_choice"]["function"]["name"]),
            (None, &json!("final_answer"))
        );
    }
}

#[tokio::test]
async fn each_kind_of_fault_is_sent_back_with_its_reason() {
    let wire = Wire::Anthropic;
    let answers =
        [r#"{"title": "Late", "priority": 9}"#, r#"{"title": "", "priority": 1}"#, TICKET];
    let server = wire.script(answers.map(|answer| Says::call("final_answer", answer)));
    let agent = Agent::builder(provider(wire, &server)).build().unwrap();
    let titled = |ticket: &Ticket| {
        if ticket.title.is_empty() { Err("Give it a title.".into()) } else { Ok(()) }
    };
    assert_eq!(
        agent.extract("Late parcel").mode(OutputMode::Tool).check(titled).await.unwrap(),
        ticket()
    );
    let history = wire.history(&server.body(2)).unwrap();
    assert_has!(history[0].result, "`priority`: expected at most 3, got 9");
    assert_has!(history[1].result, "Give it a title.");
}

#[tokio::test]
async fn retries_are_bounded_and_the_error_says_which_kind_it_was() {
    for (text, syntactic) in [("Not JSON", true), (TICKET, false)] {
        let model = Scripted::new(vec![Response::text(text); 9]);
        let agent = Agent::builder(model.clone()).build().unwrap();
        let error = agent
            .extract::<Ticket>("Late parcel")
            .check(|_| Err("Never.".into()))
            .await
            .unwrap_err();
        assert_eq!((error.stop.reason, model.requests().len()), (StopReason::InvalidOutput, 3));
        assert_eq!(matches!(error.stop.fault, Some(OutputFault::Syntactic(_))), syntactic);
        assert_has!(error, if syntactic { "syntactic" } else { "semantic" });
    }
}

#[tokio::test]
async fn any_type_can_be_the_answer() {
    #[derive(Debug, PartialEq, Deserialize, JsonSchema)]
    struct Tree {
        children: Vec<Tree>,
    }
    for wire in Wire::ALL {
        let server = wire.script([
            Says::call("final_answer", r#"{"value": [{"children": []}]}"#),
            Says::text("```json\n{\"value\": 7}\n```"),
        ]);
        let agent = Agent::builder(provider(wire, &server)).build().unwrap();
        assert_eq!(
            agent.extract::<Vec<Tree>>("Trees").mode(OutputMode::Tool).await.unwrap(),
            [Tree { children: vec![] }]
        );
        haft::schema::Schema::new(wire.tools(&server.body(0))[0].1.clone())
            .unwrap()
            .check(&json!({"value": [{"children": [1]}]}))
            .unwrap_err();
        assert_eq!(agent.extract::<u8>("A number").await.unwrap(), 7);
    }
}
