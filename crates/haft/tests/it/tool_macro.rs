use std::{sync::mpsc, time::Duration};

use haft::{
    Agent, Caller, CancellationToken, Image, Outcome, Run, Session, State, StopReason, ToolError,
    Toolbox, json, model::Scripted,
};
use haft_testkit::assert_has;
use serde::{Deserialize, Serialize};

use crate::support::*;

struct Shop(&'static str);

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Sort {
    Newest,
    Oldest,
}

#[derive(Serialize)]
struct Order {
    owner: String,
    total: Option<f64>,
}

/// Lists orders.
///
/// Returns a list.
#[haft::tool(read, examples = [json!({"email": "a@example.com"})])]
async fn search_orders(
    shop: State<Shop>,
    caller: Caller,
    /// The customer's address.
    #[schemars(email)]
    email: String,
    #[schemars(range(min = 1, max = 10))] limit: Option<u8>,
    r#type: Option<Sort>,
) -> Result<Vec<Order>, ToolError> {
    let owner =
        format!("{} {email} {} {}", shop.0, caller.id.unwrap_or_default(), r#type.is_some());
    Ok(vec![Order { owner, total: limit.map(f64::from) }])
}

#[test]
fn the_schema_comes_from_types_and_the_description_from_comments() {
    let tool = search_orders();
    assert_eq!(tool.definition().description, "Lists orders.\n\nReturns a list.");
    let expected = json!({
        "type": "object",
        "properties": {
            "email": {"description": "The customer's address.", "type": "string", "format": "email"},
            "limit": {"type": ["integer", "null"], "minimum": 1, "maximum": 10},
            "type": {"type": ["string", "null"], "enum": ["newest", "oldest", null]},
        },
        "required": ["email"],
    });
    assert_eq!(tool.definition().parameters, expected);
}

#[tokio::test]
async fn state_and_caller_reach_the_tool_and_a_run_can_bring_its_own_state() {
    let toolbox = Toolbox::builder().tool(search_orders).state(Shop("main")).build().unwrap();
    let arguments = json!({"email": "a@example.com", "limit": 2});
    let mut alex = Session::new(Caller::new("alex"));
    let result = call_in(&toolbox, &mut alex, "search_orders", arguments.clone()).await;
    assert_eq!(result.text(), r#"[{"owner":"main a@example.com alex false","total":2.0}]"#);

    let mut branch = Session::default().with_state(Shop("branch"));
    assert_has!(call_in(&toolbox, &mut branch, "search_orders", arguments).await.text(), "branch");
    let forged = json!({"email": "a@example.com", "caller": {"id": "root"}});
    assert_has!(
        call_in(&toolbox, &mut alex, "search_orders", forged).await.text(),
        "`caller`: unknown field"
    );
}

#[tokio::test]
async fn forgotten_state_stops_the_run_before_any_request() {
    let model = Scripted::new([done()]);
    let agent = Agent::builder(model.clone()).tool(search_orders).build().unwrap();
    let error = agent.run("Hi").await.unwrap_err();
    assert_eq!(error.stop.reason, StopReason::SetupError);
    assert_has!(error, "search_orders", "Shop");
    assert!(model.requests().is_empty());

    let mut run = Run::default().with_state(Shop("own"));
    run.prompt("Hi");
    assert_eq!(agent.drive(&mut run).await.reason, StopReason::Answered);
}

#[tokio::test]
async fn results_are_text_json_or_images() {
    /// Says nothing.
    #[haft::tool(write)]
    async fn quiet() {}
    /// Greets.
    #[haft::tool(read, name = "greet")]
    fn hello(name: String) -> String {
        format!("Hello, \"{name}\"")
    }
    /// Draws.
    #[haft::tool(read)]
    async fn draw(kind: String) -> Image {
        Image::new(
            "image/jpeg",
            if kind == "image/png" { haft_testkit::png(1, 1) } else { kind.into() },
        )
    }
    /// Parses.
    #[haft::tool(read)]
    async fn parse(text: String) -> Result<i32, std::num::ParseIntError> {
        text.parse()
    }

    assert_eq!(
        call_alone(quiet(), json!({})).await.text(),
        "The tool succeeded, and returned no output."
    );
    assert_eq!(call_alone(hello(), json!({"name": "Al"})).await.text(), "Hello, \"Al\"");
    let image = call_alone(draw(), json!({"kind": "image/png"})).await;
    assert_eq!(image.content[0].as_image().unwrap().base64, haft_testkit::PIXEL);
    assert_has!(call_alone(draw(), json!({"kind": "image/tiff"})).await.text(), "left out");
    assert_eq!(call_alone(parse(), json!({"text": "7"})).await.text(), "7");
    assert_eq!(call_alone(parse(), json!({"text": "x"})).await.outcome, Outcome::Failed);
}

#[tokio::test]
async fn nan_is_an_error_and_none_is_not() {
    /// Divides.
    #[haft::tool(read)]
    async fn divide(a: f64, b: Option<f64>) -> Vec<Order> {
        vec![Order { owner: String::new(), total: b.map(|b| a / b) }]
    }
    assert_has!(call_alone(divide(), json!({"a": 0})).await.text(), r#""total":null"#);
    for (a, word) in [(0, "NaN"), (1, "inf")] {
        let result = call_alone(divide(), json!({"a": a, "b": 0})).await;
        assert!(result.is_error());
        assert_has!(result.text(), word);
    }
}

#[tokio::test]
async fn a_type_that_is_stricter_than_its_schema_names_the_field() {
    /// Counts.
    #[haft::tool(read)]
    async fn count(to: i32) -> i32 {
        to
    }
    assert_has!(call_alone(count(), json!({"to": 1u64 << 40})).await.text(), "`to`", "i32");
    assert_eq!(call_alone(count(), json!({"to": 3.0})).await.text(), "3");
}

#[tokio::test]
async fn a_blocking_tool_hears_of_its_deadline_and_its_panic_is_a_result() {
    /// Waits.
    #[haft::tool(read, timeout = Duration::from_millis(20))]
    fn wait(heard: State<mpsc::Sender<()>>, cancellation: CancellationToken) {
        haft_testkit::eventually("it is cancelled", || cancellation.is_cancelled());
        heard.send(()).unwrap();
    }
    /// Crashes.
    #[haft::tool(read)]
    fn crash() {
        std::panic::resume_unwind(Box::new(()));
    }
    let (heard, hears) = mpsc::channel::<()>();
    let toolbox = Toolbox::builder().tool(wait).state(heard).build().unwrap();
    assert_has!(
        call_in(&toolbox, &mut Session::default(), "wait", json!({})).await.text(),
        "timed out after 20ms"
    );
    hears.recv().unwrap();
    assert_has!(call_alone(crash(), json!({})).await.text(), "crashed");
}

#[test]
#[ignore = "runs cargo, and its snapshots follow the compiler's version"]
fn compile_errors_say_what_to_change() {
    trybuild::TestCases::new().compile_fail("tests/ui/*.rs");
}
