//! What every dialect must do alike.

use haft::{Agent, Effect, Image, Output, Run, StopReason, Tool, ToolChoice, Usage, Value, json};
use haft_testkit::{Answer, Says, Server, Wire, assert_has};

use crate::support::*;

fn agent(wire: Wire, server: &Server) -> haft::AgentBuilder {
    Agent::builder(provider(wire, server)).tools(Log::default().tools())
}

/// Replaces the mock's ids, which count up over all tests.
fn without_ids(wire: Wire, body: &Value) -> String {
    let ids =
        wire.history(body).unwrap().into_iter().map(|call| call.id).filter(|id| !id.is_empty());
    ids.fold(json!(wire.messages(body)).to_string(), |text, id| text.replace(&id, "id"))
}

#[tokio::test]
async fn streamed_and_whole_replies_make_the_same_history_with_every_call_and_signature() {
    for wire in Wire::ALL {
        let mut histories = Vec::new();
        for stream in [true, false] {
            let says = Says::text("Looking.")
                .signed("sig-1")
                .and("read", r#"{"n":"a"}"#)
                .and("read", r#"{"then":"fail"}"#);
            let server = wire.script([says, Says::text("Done.")]);
            let (_, run) = drive(agent(wire, &server).system("Be brief.").stream(stream)).await;
            assert_eq!(
                run.usage(),
                Usage {
                    input_tokens: 20,
                    output_tokens: 10,
                    cached_tokens: 8,
                    cache_write_tokens: 0
                }
            );
            let history = wire.history(&server.body(1)).unwrap();
            assert_eq!(
                (history[0].result.as_str(), history[0].is_error, history[1].is_error),
                ("a done", false, true)
            );
            assert_eq!(server.requests()[1].text.matches("sig-1").count(), 1);
            assert_has!(server.requests()[1].text, "Be brief.", "Looking.");
            histories.push(without_ids(wire, &server.body(1)));
        }
        assert_eq!(histories[0], histories[1]);
    }
}

#[tokio::test]
async fn each_api_has_its_own_path_and_key_header() {
    for (wire, target, header, value) in [
        (Wire::Anthropic, "/v1/messages", "x-api-key", "key"),
        (Wire::Chat, "/chat/completions", "authorization", "Bearer key"),
        (Wire::Responses, "/responses", "authorization", "Bearer key"),
        (
            Wire::Gemini,
            "/v1beta/models/model:streamGenerateContent?alt=sse",
            "x-goog-api-key",
            "key",
        ),
    ] {
        let server = wire.script([]);
        let provider =
            provider(wire, &server).api_key("key").unwrap().header("X-Team", "a").unwrap();
        let provider = provider
            .field("generationConfig", json!({"seed": 1}))
            .field("tools", json!([{"type": "web_search"}]));
        drive(Agent::builder(provider).tool(echo("t", json!({}))).max_tokens(77)).await;
        let request = &server.requests()[0];
        assert_eq!(
            (
                request.target.as_str(),
                request.headers[header].as_str(),
                request.headers["x-team"].as_str()
            ),
            (target, value, "a")
        );
        assert_eq!(
            (&request.body["generationConfig"]["seed"], &request.body["tools"][1]),
            (&json!(1), &json!({"type": "web_search"}))
        );
        assert_has!(request.text, ":77");
    }
}

#[tokio::test]
async fn choices_are_spelt_as_each_api_wants() {
    let named = || ToolChoice::Tool("read".into());
    for (wire, choice, expected) in [
        (
            Wire::Anthropic,
            ToolChoice::Auto,
            r#""tool_choice":{"type":"auto","disable_parallel_tool_use":true}"#,
        ),
        (Wire::Anthropic, ToolChoice::None, r#""tool_choice":{"type":"none"}"#),
        (Wire::Anthropic, named(), r#""tool_choice":{"type":"tool","name":"read","#),
        (Wire::Chat, ToolChoice::Any, r#""tool_choice":"required","parallel_tool_calls":false"#),
        (Wire::Chat, named(), r#""tool_choice":{"type":"function","function":{"name":"read"}}"#),
        (
            Wire::Responses,
            named(),
            r#""tool_choice":{"type":"function","name":"read"},"parallel_tool_calls":false"#,
        ),
        (Wire::Gemini, ToolChoice::None, r#""functionCallingConfig":{"mode":"NONE"}"#),
        (Wire::Gemini, named(), r#"{"mode":"ANY","allowedFunctionNames":["read"]}"#),
    ] {
        let server = wire.script([]);
        drive(agent(wire, &server).tool_choice(choice).parallel_calls(false)).await;
        assert_has!(server.requests()[0].text, expected);
    }
}

#[tokio::test]
async fn a_conversation_moves_between_providers_without_their_opaque_blocks() {
    let mut run = Run::default();
    let route =
        [Wire::Anthropic, Wire::Gemini, Wire::Chat, Wire::Responses, Wire::Anthropic, Wire::Gemini];
    for (turn, wire) in route.into_iter().enumerate() {
        let server = wire.script([Says::call("read", json!({"turn": turn}))
            .and("read", "{}")
            .signed(&format!("sig-{wire:?}"))]);
        run.prompt("Go on.");
        run = reloaded(&run);
        assert_eq!(
            agent(wire, &server).build().unwrap().drive(&mut run).await.reason,
            StopReason::Answered
        );
        let sent = &server.requests()[1];
        assert_eq!(wire.history(&sent.body).unwrap().len(), 2 * turn + 2);
        assert_eq!(sent.text.matches("sig-").count(), 1 + turn / 4, "only its own signatures");
        assert_eq!(sent.text.contains("skip_thought_signature_validator"), wire == Wire::Gemini);
    }
}

#[tokio::test]
async fn a_cut_off_call_never_runs_whatever_the_stop_reason_says() {
    for (wire, stream) in modes() {
        let half = || Says::call("write", "{}").and("write", r#"{"text": "half of a fi"#);
        let carries_text =
            matches!(wire, Wire::Chat | Wire::Responses) || wire == Wire::Anthropic && stream;
        let log = Log::default();
        let server =
            wire.script([half().cut_off(), if carries_text { half() } else { half().cut_off() }]);
        let (stop, run) = drive(
            Agent::builder(provider(wire, &server))
                .tools(log.tools())
                .stream(stream)
                .max_tokens(111),
        )
        .await;
        assert_eq!(
            (stop.reason, log.lines(), run.usage().output_tokens),
            (StopReason::Answered, vec![], 15)
        );
        assert_has!(server.requests()[2].text, ":444");
    }
}

#[tokio::test]
async fn broken_arguments_get_an_error_result_and_empty_ones_run() {
    for wire in [Wire::Anthropic, Wire::Chat, Wire::Responses] {
        let server =
            wire.script([Says::call("read", "{'a': 1}").and("read", "").and("read", "null")]);
        drive(agent(wire, &server)).await;
        let history = wire.history(&server.body(1)).unwrap();
        assert!(history.iter().all(|call| call.arguments == json!({})));
        assert_eq!(
            history.iter().map(|call| call.is_error).collect::<Vec<_>>(),
            [true, false, false]
        );
    }
}

#[tokio::test]
async fn images_and_examples_reach_the_model() {
    for (wire, pointer) in [
        (Wire::Anthropic, "/messages/2/content/0/content/1/source/data"),
        (Wire::Chat, "/messages/4/content/1/image_url/url"),
        (Wire::Responses, "/input/3/output/1/image_url"),
        (Wire::Gemini, "/contents/2/parts/0/functionResponse/parts/0/inlineData/data"),
    ] {
        let draw = |_, _| async {
            Ok(Output::from("A chart.").and(Image::new("image/png", haft_testkit::png(1, 1))))
        };
        let draw =
            Tool::new("draw", "Draws.", Effect::Read, json!({"properties": {"of": {}}}), draw)
                .examples([json!({"of": "sales"})]);
        let server = wire.script([Says::call("draw", "{}").and("read", "{}")]);
        assert_eq!(drive(agent(wire, &server).tool(draw)).await.0.reason, StopReason::Answered);
        assert_has!(server.body(1).pointer(pointer).unwrap(), haft_testkit::PIXEL);
        assert_has!(server.body(0)["tools"], "sales");
    }
}

#[tokio::test]
async fn odd_names_get_stable_aliases_that_lead_back() {
    let long = "x".repeat(200);
    let names = ["files/read.all", "files/read_all", "9 lives", &long, "plain"];
    for wire in Wire::ALL {
        let call_them_all = move |request: &haft_testkit::Received| match wire
            .history(&request.body)
            .unwrap()
            .len()
        {
            0 => wire
                .tools(&request.body)
                .iter()
                .fold(Says::default(), |says, (name, ..)| says.and(name, "{}")),
            _ => Says::text("Done."),
        };
        let (log, server) = (Log::default(), wire.model(call_them_all));
        for _ in 0..2 {
            drive(
                Agent::builder(provider(wire, &server))
                    .tools(names.map(|name| log.tool(name, Effect::Write))),
            )
            .await;
        }
        assert_eq!(log.started(), [names, names].concat());
        assert_eq!(wire.tools(&server.body(0)), wire.tools(&server.body(2)));
        assert!(
            wire.tools(&server.body(0))
                .iter()
                .all(|(name, ..)| api(wire).rules().accepts_name(name))
        );
    }
}

#[tokio::test]
async fn a_refused_forced_choice_is_asked_for_in_words_checked_and_remembered() {
    let wire = Wire::Anthropic;
    let refusal = Answer::new(
        400,
        json!({"error": {"message": "tool_choice: type \"tool\" is not supported for this model."}}),
    );
    let [prose, read, done] = [Says::text("No."), Says::call("read", "{}"), Says::text("Done.")]
        .map(|says| wire.answer(&says, true));
    let server = Server::script([refusal, prose, read.clone(), done.clone(), read, done]);
    let agent = agent(wire, &server).tool_choice(ToolChoice::Tool("read".into())).build().unwrap();
    for _ in 0..2 {
        assert_eq!(agent.run("Go.").await.unwrap().run.rounds(), 1);
    }
    let forced: Vec<_> =
        server.requests().iter().map(|request| request.body.get("tool_choice").is_some()).collect();
    assert_eq!(forced, [true, false, false, false, false, false]);
    assert_eq!(server.requests()[3].text.matches("Call the tool `read` now").count(), 1);
}

#[tokio::test]
async fn an_optional_part_that_a_server_refuses_is_left_out_from_then_on() {
    for (wire, refused, message) in [
        (Wire::Anthropic, r#""strict":true"#, "Schema is too complex for compilation."),
        (Wire::Anthropic, "cache_control", "cache_control: Extra inputs are not permitted"),
        (Wire::Chat, r#""max_tokens""#, "Use 'max_completion_tokens' instead."),
        (Wire::Responses, "include", "Encrypted content is not supported with this model."),
        (Wire::Chat, "stream_options", "stream_options is not supported"),
    ] {
        let server = Server::new(move |request| match request.text.contains(refused) {
            true => Answer::new(400, json!({"error": {"message": message}})),
            false => wire.answer(&Says::text("Done."), true),
        });
        let agent = Agent::builder(provider(wire, &server))
            .tool(echo("t", json!({})))
            .max_tokens(9)
            .build()
            .unwrap();
        agent.run("One").await.unwrap();
        agent.run("Two").await.unwrap();
        assert_eq!(server.requests().len(), 3, "{message}");
    }
}

#[tokio::test]
async fn thinking_is_dropped_for_good_once_the_tools_change_or_the_server_refuses_it() {
    let wire = Wire::Anthropic;
    let turn = async |run: &mut Run, extra_tool: bool, signature: &str| {
        let server = wire.script([Says::call("read", "{}").signed(signature)]);
        run.prompt("Go on.");
        agent(wire, &server)
            .tools(extra_tool.then(|| echo("extra", json!({}))))
            .build()
            .unwrap()
            .drive(run)
            .await;
        ["sig-a", "sig-b", "sig-c", "sig-d"]
            .map(|signature| server.requests()[1].text.contains(signature))
    };
    let mut run = Run::default();
    assert_eq!(turn(&mut run, false, "sig-a").await, [true, false, false, false]);
    assert_eq!(turn(&mut run, true, "sig-b").await, [false, true, false, false]);
    assert_eq!(turn(&mut run, false, "sig-c").await, [false, false, true, false]);
    assert_eq!(turn(&mut run, false, "sig-d").await, [false, false, true, true]);

    let refusal =
        Answer::new(400, json!({"error": {"message": "Invalid `signature` in `thinking` block"}}));
    let server = Server::script([refusal, wire.answer(&Says::text("Done."), true)]);
    run.prompt("Go on.");
    assert_eq!(
        agent(wire, &server).build().unwrap().drive(&mut run).await.reason,
        StopReason::Answered
    );
    assert!(
        !server.requests()[1].text.contains("sig-")
            && wire.history(&server.body(1)).unwrap().len() == 4
    );
}

#[tokio::test]
async fn prompt_caching_is_on_by_default_and_each_request_extends_the_last() {
    let server = Wire::Anthropic.script([Says::call("read", "{}")]);
    drive(agent(Wire::Anthropic, &server).system("Be brief.")).await;
    let [first, second] = [0, 1].map(|index| server.requests()[index].text.clone());
    assert_eq!(first.matches("cache_control").count(), 3);
    assert!(second.starts_with(first.trim_end_matches("]}")));
}
