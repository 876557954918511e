//! Sets of tools that change, and what hooks can do to a run.

use haft::{
    Agent, AskCause, CheckedCall, Effect, Hook, NextRequest, NotRunCause, Outcome, Reply, Run,
    Search, StopReason, Tool, ToolList, ToolSet, async_trait, json,
    model::{Response, Scripted},
};

use crate::support::*;

#[tokio::test]
async fn a_set_is_filtered_renamed_and_changed_between_rounds() {
    let log = Log::default();
    let list = ToolList::new([log.tool("old", Effect::Read)]);
    let new = ["new", "hidden", "unlock"].map(|name| log.tool(name, Effect::Read));
    let changed = list.clone();
    let unlock = Tool::new("my_unlock", "Unlocks.", Effect::Read, json!({}), move |_, _| {
        changed.replace(new.clone());
        async { Ok(()) }
    });
    let set = list.filter(|tool| tool.name != "hidden").map(|tool| {
        let name = format!("my_{}", tool.definition().name);
        tool.name(name)
    });
    let model = Scripted::new([
        call("my_unlock"),
        call("my_new"),
        call("my_old"),
        call("my_hidden"),
        done(),
    ]);
    let (_, run) = drive(Agent::builder(model.clone()).tool(unlock).tool_set(set)).await;

    assert_eq!(model.requests()[0].tools, ["my_unlock", "my_old"]);
    assert_eq!(model.requests()[1].tools, ["my_unlock", "my_new"], "the earlier name wins");
    let causes: Vec<_> = results(&run).iter().map(|result| result.cause).collect();
    assert_eq!(
        causes,
        [None, None, Some(NotRunCause::UnknownTool), Some(NotRunCause::UnknownTool)]
    );
    assert_eq!(log.started(), ["my_new"]);
}

#[tokio::test]
async fn search_wraps_one_set_and_the_gate_sees_through_it() {
    let log = Log::default();
    let search = Search { threshold: 1, ..Search::default() };
    let set = ToolList::new(log.tools()).searchable(search).unwrap();
    let model = Scripted::new([Response::call("call_tool", json!({"name": "destroy"}))]);
    let agent = Agent::builder(model.clone()).tool(echo("plain", json!({}))).tool_set(set);
    let (stop, mut run) = drive(agent).await;

    assert_eq!(model.requests()[0].tools, ["plain", "search_tools", "call_tool"]);
    assert_eq!(stop.reason, StopReason::Waiting);
    assert_eq!(run.pending().next().unwrap().name, "destroy");
    run.cancel();
    assert_eq!(run.messages()[1].calls_and_results().next().unwrap().0.name, "call_tool");
}

enum Guard {
    Stops,
    Taints,
    Asks,
    ReadsReplies,
}

#[async_trait]
impl Hook for Guard {
    async fn before_request(&self, _: &Run, next: &mut NextRequest) {
        match self {
            Self::Stops => next.stop = Some("enough".into()),
            Self::Taints => next.untrusted_source = Some("a web page".into()),
            _ => {}
        }
    }

    async fn after_reply(&self, _: &Run, reply: &Reply) -> Result<(), String> {
        match self {
            Self::ReadsReplies => Err(format!("it called {}", reply.calls[0].name)),
            _ => Ok(()),
        }
    }

    fn reason_to_ask(&self, _: &CheckedCall<'_>) -> Option<String> {
        matches!(self, Self::Asks).then(|| "it is late".into())
    }
}

#[tokio::test]
async fn a_hook_can_stop_taint_ask_and_see_a_reply() {
    let log = Log::default();
    let with = async |guard| drive(log.agent([call("write"), done()]).hook(guard)).await;
    assert_eq!(with(Guard::Stops).await.0.to_string(), "hook: enough");
    for (guard, cause) in [(Guard::Taints, AskCause::UntrustedText), (Guard::Asks, AskCause::Hook)]
    {
        assert_eq!(with(guard).await.1.pending().next().unwrap().cause, Some(cause));
    }
    let (stop, run) = with(Guard::ReadsReplies).await;
    assert_eq!(stop.to_string(), "hook: it called write");
    assert_eq!(outcomes(&run), [Outcome::NotRun]);
    assert!(log.started().is_empty());
}
