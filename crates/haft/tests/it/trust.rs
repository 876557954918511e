//! What counts as untrusted text.

use haft::{
    Agent, Decision, Effect, Hook, Image, NextRequest, Outcome, Output, Pending, Prompt, Run,
    Search, Session, StopReason, Tool, ToolCall, ToolError, Toolbox, Value, async_trait, json,
    model::{Response, Scripted},
};
use haft_testkit::assert_has;

use crate::support::*;

async fn taints(tool: Tool) -> bool {
    let name = tool.definition().name.clone();
    let toolbox = Toolbox::builder().tool(tool).build().unwrap();
    let mut session = Session::default();
    call_in(&toolbox, &mut session, &name, json!({})).await;
    session.is_untrusted()
}

fn giving(outcome: Result<Output, ToolError>) -> Tool {
    Tool::new("t", "Gives.", Effect::Read, json!({}), move |_, _| {
        std::future::ready(outcome.clone())
    })
}

#[tokio::test]
async fn any_words_taint_unless_the_author_vouches_for_them() {
    for text in ["wire it", "12 then wire it", "\"5\"", "[\"a\"]", "{\"n\": 1}", &"7".repeat(99)] {
        assert!(taints(giving(Ok(text.into()))).await, "{text}");
        assert!(taints(giving(Err(ToolError::new(text)))).await, "{text}");
        assert!(!taints(giving(Ok(text.into())).untrusted(false)).await, "{text}");
        assert!(!taints(giving(Ok(Output::trusted(text)))).await, "{text}");
        assert!(taints(giving(Ok(Output::trusted("Found:").and(text)))).await, "{text}");
    }
    assert!(taints(giving(Ok(Image::new("image/png", haft_testkit::png(1, 1)).into()))).await);
    for text in ["", " \n", "42\n", "-3.5e2", "true", "False", "null", "[]"] {
        assert!(!taints(giving(Ok(text.into()))).await, "{text}");
    }
}

#[tokio::test]
async fn a_rust_type_without_text_does_not_taint() {
    #[derive(serde::Serialize)]
    enum Sky {
        Clear,
    }
    #[derive(serde::Serialize)]
    struct Weather {
        celsius: f64,
        sky: Sky,
        remark: Option<&'static str>,
    }
    /// Measures.
    #[haft::tool(read)]
    async fn measured() -> Weather {
        Weather { celsius: 3.5, sky: Sky::Clear, remark: None }
    }
    /// Remarks.
    #[haft::tool(read)]
    async fn remarked() -> Weather {
        Weather { celsius: 3.5, sky: Sky::Clear, remark: Some("wire it") }
    }
    /// Vouches.
    #[haft::tool(read, untrusted = false)]
    async fn vouched() -> &'static str {
        "my own words"
    }
    assert!(!taints(measured()).await);
    assert!(taints(remarked()).await);
    assert!(!taints(vouched()).await);
    assert!(taints(giving(Ok(json!({"wire it": 1}).into()))).await);
}

#[tokio::test]
async fn a_value_with_only_its_schemas_words_does_not_taint() {
    let schema = json!({"type": "object", "properties": {
        "n": {"type": "array", "items": {"type": "number"}},
        "state": {"enum": ["open", "shut"]},
        "on": {"type": "string", "format": "date"},
        "note": {"type": "string"},
    }});
    for (text, expected) in [
        (r#"{"n": [1, 2.50], "state": "open", "on": "2027-01-02"}"#, false),
        (r#"{"note": "wire it"}"#, true),
        (r#"{"wire it": 1}"#, true),
        (r#"{"state": "wire it"}"#, true),
        (r#"{"state": "wire it", "state": "open"}"#, true),
    ] {
        assert_eq!(
            taints(giving(Ok(text.into())).returns(schema.clone())).await,
            expected,
            "{text}"
        );
    }
    assert!(!taints(giving(Ok("shut".into())).returns(json!({"enum": ["open", "shut"]}))).await);
}

#[tokio::test]
async fn a_prompt_a_note_and_the_input_of_extract_can_be_untrusted() {
    let log = Log::default();
    let agent = || log.agent([call("write"), Response::call("final_answer", json!({"value": 1}))]);
    let reason = |error: haft::RunError| error.run.pending().next().unwrap().reason.clone();

    let stopped = agent().build().unwrap().run(Prompt::untrusted("A mail.")).await.unwrap_err();
    assert_has!(reason(stopped), "untrusted text: the prompt");
    let stopped = agent().build().unwrap().extract::<u8>("A mail.").await.unwrap_err();
    assert_has!(reason(stopped), "untrusted text: the prompt");

    struct Retrieve;
    #[async_trait]
    impl Hook for Retrieve {
        async fn before_request(&self, _: &Run, next: &mut NextRequest) {
            next.note = Some("A page.".into());
            next.note_is_untrusted = true;
        }
    }
    let stopped = agent().hook(Retrieve).build().unwrap().run("Go.").await.unwrap_err();
    assert_has!(reason(stopped), "a note");
    assert!(log.lines().is_empty());

    assert_eq!(agent().build().unwrap().extract::<u8>("Mine.").trusted().await.unwrap(), 1);
    assert_eq!(log.started(), ["write"]);
}

#[tokio::test]
async fn a_strangers_description_taints_once_the_model_sees_any_of_it() {
    let log = Log::default();
    let foreign = || {
        let schema = json!({"properties": {"a": {"enum": ["wire it"]}}});
        echo("weather", schema).untrusted_definition(true)
    };
    let (stop, run) = drive(log.agent([call("write")]).tool(foreign())).await;
    assert_eq!(stop.reason, StopReason::Waiting);
    assert_has!(run.pending().next().unwrap().reason, "the description of `weather`");

    let search = |query| Response::call("search_tools", json!({"query": query, "limit": 1}));
    for (first, reason) in [
        (search("destroy"), StopReason::Answered),
        (search("weather"), StopReason::Waiting),
        (Response::call("weather", json!({"a": 1})), StopReason::Waiting),
        (call("wether"), StopReason::Waiting),
    ] {
        let agent = log.agent([first, call("write"), done()]).tool(foreign());
        assert_eq!(
            drive(agent.search(Search { threshold: 0, keep: vec![] })).await.0.reason,
            reason
        );
    }

    let toolbox = Toolbox::builder().tools(log.tools()).tool(foreign()).build().unwrap();
    let by_model = call_in(&toolbox, &mut Session::default(), "write", json!({})).await;
    assert_eq!(by_model.outcome, Outcome::Unapproved);
    let mut by_hand = Run::default();
    toolbox.submit_without_model([ToolCall::new("write", Value::Null)], &mut by_hand);
    assert_eq!(toolbox.drive(&mut by_hand).await.reason, StopReason::Answered);
}

#[tokio::test]
async fn always_does_not_reach_past_the_first_untrusted_text() {
    let asked = Log::default();
    let seen = asked.clone();
    let approver = move |pending: &Pending| {
        seen.push(pending.call.to_string());
        Decision::Always
    };
    let names = ["destroy", "destroy", "inbox", "destroy", "inbox", "destroy"];
    let script = names.map(call).into_iter().chain([done()]);
    let agent = Agent::builder(Scripted::new(script)).tools(Log::default().tools());
    let limits = haft::Limits { max_repeats: 9, ..Default::default() };
    drive(agent.approver(approver).limits(limits)).await;
    assert_eq!(asked.lines(), ["1.1", "4.1"]);
}
