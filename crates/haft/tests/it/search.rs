//! A large catalogue behind `search_tools` and `call_tool`.

use haft::{
    Agent, Caller, Decision, Effect, Outcome, Run, Search, Session, StopReason, Tool, ToolCall,
    Toolbox, json,
};
use haft_testkit::{Says, Wire, assert_has};

use crate::support::*;

fn catalogue() -> Vec<Tool> {
    let order = json!({"properties": {"order": {"type": "integer"}}, "required": ["order"]});
    let mut tools: Vec<_> = (0..50).map(|n| echo(&format!("filler_{n}"), json!({}))).collect();
    tools.extend([
        echo("shop_getOrder", order.clone()).description("Shows one purchase."),
        echo("shop_refund", order).description("Pays back a purchase.").effect(Effect::Destructive),
        echo("payroll", json!({})).description("Lists salaries and purchases.").roles(["admin"]),
    ]);
    tools
}

fn searching() -> Toolbox {
    let search = Search { threshold: 1000, keep: vec!["filler_7".into()] };
    Toolbox::builder().tools(catalogue()).search(search).build().unwrap()
}

fn names(tools: Vec<std::sync::Arc<haft::Definition>>) -> Vec<String> {
    tools.iter().map(|tool| tool.name.clone()).collect()
}

#[tokio::test]
async fn the_gate_sees_the_inner_call_and_the_prefix_never_changes() {
    for (wire, stream) in modes() {
        let wrapped = |name, arguments| {
            Says::call("call_tool", json!({"name": name, "arguments": arguments}))
        };
        let server = wire.script([
            Says::call("search_tools", json!({"query": "pay back a purchase"})),
            wrapped("shop_getOrder", json!({"order": "x"})),
            wrapped("payroll", json!({})),
            wrapped("shop_refund", json!({"order": 7})),
            Says::text("Done."),
        ]);
        let agent = Agent::builder(provider(wire, &server)).toolbox(searching()).stream(stream);
        let (agent, mut run) = (agent.build().unwrap(), prompted());
        assert_eq!(agent.drive(&mut run).await.reason, StopReason::Waiting);
        let pending = run.pending().next().unwrap().clone();
        assert_eq!((&*pending.name, &pending.arguments), ("shop_refund", &json!({"order": 7})));

        let mut run = reloaded(&run);
        run.decide(pending.call, Decision::Approve).unwrap();
        assert_eq!(agent.drive(&mut run).await.reason, StopReason::Answered);
        let results = results(&run);
        assert!(results[0].text().starts_with(r#"[{"name":"shop_refund""#));
        assert!(!results[0].text().contains("payroll"));
        assert_has!(results[1].text(), "Invalid arguments for `shop_getOrder`");
        assert_has!(results[2].text(), "no tool named `payroll`");
        assert_eq!(results[3].outcome, Outcome::Succeeded);

        let (first, last) = (server.body(0), server.body(4));
        let offered: Vec<_> = wire.tools(&first).into_iter().map(|tool| tool.0).collect();
        assert_eq!(offered, ["filler_7", "search_tools", "call_tool"]);
        assert_eq!(first["tools"], last["tools"]);
        assert_eq!(wire.history(&last).unwrap().len(), 4);

        // Another provider gets the calls as they were made, too.
        let other = provider(if wire == Wire::Gemini { Wire::Chat } else { Wire::Gemini }, &server);
        let body = other.request_body(None, &[], run.messages()).unwrap();
        assert!(body.matches("call_tool").count() >= 3, "{body}");
    }
}

#[tokio::test]
async fn search_respects_roles_and_is_opt_in() {
    let (toolbox, admin) = (searching(), Session::new(Caller::default().role("admin")));
    assert_eq!(names(toolbox.search("salary", 5, &admin)), ["payroll"]);
    assert!(toolbox.search("salary", 5, &Session::default()).is_empty());
    assert_eq!(names(toolbox.search("getting orders", 1, &admin)), ["shop_getOrder"]);
    assert_eq!(names(toolbox.search("Filler_31", 1, &admin)), ["filler_31"]);
    assert!(
        toolbox.search("", 5, &admin).is_empty() && toolbox.search("order", 0, &admin).is_empty()
    );

    let plain = Toolbox::builder().tools(catalogue());
    assert_eq!(plain.build().unwrap().offered(&admin).len(), 53);
    let small = Toolbox::builder().tools(catalogue()).search(Search::default());
    assert_eq!(small.build().unwrap().offered(&admin).len(), 53);
}

#[tokio::test]
async fn a_slip_in_the_wrapper_is_explained_and_nothing_runs() {
    let mut run = Run::default();
    let slips = [
        json!({"name": "shop_getOrder", "order": 1}),
        json!({}),
        json!({"name": "shop_getOrder", "arguments": [1]}),
    ];
    let toolbox = searching();
    toolbox.submit(slips.map(|slip| ToolCall::new("call_tool", slip)), &mut run);
    toolbox.drive(&mut run).await;
    assert_eq!(outcomes(&run), [Outcome::NotRun; 3]);
    assert_has!(results(&run)[0].text(), "`order`", "unknown field");
}
