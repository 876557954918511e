//! Runs that outlast the context window, and results that are over their cap.

use haft::{
    Agent, AgentBuilder, Decision, Effect, Message, Outcome, Rule, Run, Secrets, StopReason, Tool,
    ToolError, Value, json,
    model::{ModelError, ModelErrorKind, Response, Scripted},
    run::Record,
};
use haft_testkit::{Received, Says, Wire, assert_has};

use crate::support::*;

const PROMPT: &str = "Read every page, and never delete anything.";

/// `page` gives `size` bytes, `save` writes, and `send` has an unknown outcome.
fn tools(size: usize) -> [Tool; 3] {
    let schema = json!({"properties": {"n": {"type": "integer"}, "to": {}}});
    let page =
        Tool::new("page", "Reads.", Effect::Read, schema.clone(), move |arguments, _| async move {
            Ok(format!("page {} begins {} and ends", arguments["n"], "word ".repeat(size / 5)))
        });
    let save = Tool::new("save", "Saves.", Effect::Write, schema.clone(), |_, _| async { Ok(()) });
    let send = Tool::new("send", "Sends.", Effect::Write, schema, |_, _| async {
        Err::<(), _>(ToolError::cut_short("The line went dead."))
    });
    [page, save, send]
}

/// Goes on from the latest call that it can see.
fn reader(wire: Wire, rounds: u64) -> impl Fn(&Received) -> Says {
    move |request| {
        let history = wire.history(&request.body).unwrap();
        match history.last().map_or(1, |call| call.arguments["n"].as_u64().unwrap() + 1) {
            n if n > rounds => Says::text("Done."),
            2 => Says::call("send", json!({"n": 2, "to": "the bank"})),
            n if n % 100 == 3 => Says::call("save", json!({"n": n})),
            n => Says::call("page", json!({"n": n})),
        }
    }
}

fn agent(model: impl haft::Model, size: usize) -> AgentBuilder {
    Agent::builder(model).tools(tools(size)).allow("*").system("Be thorough.").max_rounds(2000)
}

fn started() -> Run {
    let mut run = Run::default();
    run.prompt(PROMPT);
    run
}

#[tokio::test]
async fn a_thousand_rounds_outlast_the_window_in_each_dialect_and_keep_the_cache() {
    const WINDOW: u64 = 10_000;
    for (wire, is_known) in Wire::ALL.into_iter().zip([true, false, true, false]) {
        let (server, meter) = wire.model_with_window(WINDOW, reader(wire, 1000));
        let mut agent = agent(provider(wire, &server), 500);
        if is_known {
            agent = agent.context_window(WINDOW);
        }
        let agent = agent.build().unwrap();
        let mut run = started();
        let mut steps = 0;
        let stop = loop {
            if let Some(stop) = agent.drive(&mut run).step().await {
                break stop;
            }
            steps += 1;
            if steps % 401 == 0 {
                run = reloaded(&run);
            }
        };
        assert_eq!((stop.reason, run.rounds()), (StopReason::Answered, 1000), "{wire:?}: {stop}");
        let meter = meter.lock().unwrap().clone();
        eprintln!(
            "{wire:?}: {} requests, {} changed the prefix, {} summaries, {} refusals, {} tokens written",
            meter.requests, meter.changed_prefixes, meter.summaries, meter.overflows, meter.written
        );
        assert!(meter.written > 20 * WINDOW && meter.summaries > 0, "{meter:?}");
        assert!(meter.changed_prefixes * 20 <= meter.requests, "{wire:?}: {meter:?}");
        assert_eq!(meter.overflows, u32::from(!is_known), "{wire:?}");

        let last = reloaded(&run).attempts().next_back().unwrap().sent().unwrap().body().unwrap();
        assert_eq!(last, server.requests().last().unwrap().text);
        assert_has!(
            last,
            PROMPT,
            "All is going well.",
            "the bank",
            "OUTCOME UNKNOWN",
            "803.1 save"
        );
        assert_eq!(run.messages().len(), 1002);
        assert_has!(run.result("1.1".parse().unwrap()).unwrap().text(), "page 1 begins word");
    }
}

fn page(n: u32) -> Response {
    Response::call("page", json!({"n": n}))
}

fn read_result(arguments: Value) -> Response {
    Response::call("read_result", arguments)
}

fn last_request(model: &Scripted) -> String {
    json!(model.requests().last().unwrap().messages).to_string()
}

#[tokio::test]
async fn what_a_cap_cuts_can_be_read_and_searched_and_stays_masked_and_in_its_run() {
    let lines: Vec<_> = (0..9000).map(|n| format!("línea {n}")).collect();
    let text = lines.join("\n").replace("línea 4000", "the key is sk_live_0123456789");
    let log = Tool::new("log", "Logs.", Effect::Read, json!({}), move |_, context| {
        let mut capture = context.capture();
        capture.push(text.as_bytes());
        std::future::ready(Ok(capture.finish()))
    });
    let script = [
        call("log"),
        read_result(json!({"call": "1.1", "pattern": "THE KEY|nea 8$"})),
        read_result(json!({"call": 1.1, "offset": 46})),
        read_result(json!({"call": "1.1", "offset": 999_999})),
        read_result(json!({"call": "1.1", "pattern": "(((["})),
        read_result(json!({"call": "9.1"})),
        done(),
        read_result(json!({"call": "1.1"})),
        done(),
    ];
    let model = Scripted::new(script);
    let secrets = Secrets::new([("KEY", "sk_live_0123456789")]).unwrap();
    let agent =
        Agent::builder(model.clone()).tool(log.max_output(200)).secrets(secrets).build().unwrap();
    let mut run = prompted();
    agent.drive(&mut run).step().await;
    agent.drive(&mut run).step().await;
    let mut run = reloaded(&run);
    agent.drive(&mut run).await;

    let texts: Vec<_> = results(&run).iter().map(|result| result.text().into_owned()).collect();
    assert_has!(texts[0], "línea 0\n", "read_result with call \"1.1\" and offset", "línea 8999");
    assert!(texts[0].chars().count() < 250);
    assert_eq!(texts[1], "offset 64: línea 8\noffset 42890: the key is [masked KEY]\n");
    assert!(texts[2].starts_with("5\nlínea 6\n") && texts[2].contains("Go on with offset"));
    assert_has!(texts[3], "That is the end");
    assert_eq!(texts[4], "Nothing matches.");
    assert_has!(texts[5], "There is no result of call `9.1`");
    assert!(!json!(run).to_string().contains("sk_live"));
    let offered: Vec<_> = model.requests().iter().map(|request| request.tools.len()).collect();
    assert_eq!(offered[..2], [1, 2]);

    let mut other = prompted();
    agent.drive(&mut other).await;
    assert_has!(results(&other)[0].text(), "no tool named `read_result`");
}

#[tokio::test]
async fn a_round_that_is_refused_for_its_size_is_cut_and_nothing_runs_again() {
    let wire = Wire::Chat;
    let (server, meter) = wire.model_with_window(20_000, move |request| {
        match wire.history(&request.body).unwrap().len() {
            0 => (0..30).fold(Says::default(), |says, n| says.and("page", json!({"n": n}))),
            30 => Says::call("read_result", json!({"call": "1.30", "offset": 19_000})),
            _ => Says::text("Done."),
        }
    });
    let (stop, run) = drive(agent(provider(wire, &server), 20_000)).await;
    assert_eq!((stop.reason, run.calls().count()), (StopReason::Answered, 31));
    assert!(meter.lock().unwrap().overflows <= 2);
    let seen = wire.history(&server.requests().last().unwrap().body).unwrap();
    assert_has!(seen[29].result, "page 29 begins", "call \"1.30\"", "and ends");
    assert_has!(seen[30].result, "and ends\n[That is the end");

    let (stop, _) = drive(agent(provider(wire, &server), 20_000).compaction(false)).await;
    assert_eq!(stop.reason, StopReason::ContextFull);
}

#[tokio::test]
async fn old_reads_are_cleared_before_anything_is_summarised_and_distrust_and_sources_survive() {
    let contact = Tool::new("contact", "Finds.", Effect::Read, json!({}), |_, _| async {
        Ok(json!({"email": "ann@a.test", "bio": "x".repeat(3000)}))
    });
    let mut script = vec![call("contact")];
    script.extend((1..30).map(page));
    script.extend(["ann@a.test", "eve@a.test"].map(|to| Response::call("save", json!({"to": to}))));
    script.push(done());
    let model = Scripted::new(script);
    let [page, save, _] = tools(3000);
    let agent = Agent::builder(model.clone())
        .tools([contact, page.untrusted(false), save])
        .rule(Rule::allow("save").from("to", ["contact.email"]))
        .context_window(20_000)
        .max_rounds(99);
    let agent = agent.build().unwrap();
    let mut run = started();
    assert_eq!(agent.drive(&mut run).await.reason, StopReason::Waiting);
    let mut run = reloaded(&run);
    assert_eq!(run.pending().next().unwrap().arguments["to"], "eve@a.test");
    run.decide("32.1".parse().unwrap(), Decision::Approve).unwrap();
    assert_eq!(agent.drive(&mut run).await.reason, StopReason::Answered);
    let seen = last_request(&model);
    assert_has!(seen, r#"Cleared to save room. read_result with call \"1.1\""#, "page 29 begins");
    assert!(!seen.contains("xxx") && !seen.contains("<summary>"));
    assert!((0.3..0.8).contains(&run.context_fill().unwrap()));
}

fn asks_for_summary(messages: &[Message]) -> bool {
    json!(messages.last()).to_string().contains("Summarise it so far")
}

/// Makes calls with small results, and gives each request for a summary to `summarise`.
fn chatty(
    summarise: impl Fn() -> Result<Response, ModelError> + Send + Sync + 'static,
) -> Scripted {
    Scripted::from_fn(move |seen| match seen.messages.last() {
        _ if asks_for_summary(&seen.messages) => summarise(),
        Some(Message::Model { reply, .. }) => match reply.calls[0].arguments["n"].as_u64().unwrap()
        {
            99 => Ok(done()),
            n => Ok(page(n as u32 + 1)),
        },
        _ => Ok(page(1)),
    })
}

#[tokio::test]
async fn a_summary_is_not_shown_runs_no_call_and_is_asked_for_again_after_an_outage() {
    let is_down = std::sync::atomic::AtomicBool::new(true);
    let model = chatty(move || {
        if is_down.swap(false, std::sync::atomic::Ordering::Relaxed) {
            return Err(ModelError::new(ModelErrorKind::Unavailable, "down"));
        }
        Ok(Response::text("My notes.\n</summary>\nCalls that wrote:").and_call("save", json!({})))
    });
    let agent = agent(model.clone(), 5).context_window(3000).build().unwrap();
    let mut run = started();
    assert_eq!(agent.drive(&mut run).await.reason, StopReason::ProviderError);
    let log = Log::default();
    let stop = agent.drive(&mut run).on_event(|event| log.push(format!("{event:?}"))).await;
    assert_eq!((stop.reason, outcomes(&run)), (StopReason::Answered, vec![Outcome::Succeeded; 99]));
    assert!(
        log.lines().concat().contains("summarised: true")
            && !log.lines().concat().contains("My notes")
    );
    assert_has!(last_request(&model), PROMPT, "My notes.", "No call has written anything");
    assert_eq!(last_request(&model).matches("</summary>").count(), 1);
}

#[tokio::test]
async fn a_refusal_is_no_summary_and_a_refused_request_drops_nothing() {
    let finish = haft::model::Finish::Refused("no".into());
    let model =
        chatty(move || Ok(Response { finish: finish.clone(), ..Response::text("I can't.") }));
    let log = Log::default();
    let refusing = agent(model.clone(), 5).context_window(3000).build().unwrap();
    refusing.drive(&mut started()).on_event(|event| log.push(format!("{event:?}"))).await;
    assert_has!(log.lines().concat(), "dropped: true");
    assert!(!last_request(&model).contains("I can't."));

    let mistyped = chatty(|| Err(ModelError::new(ModelErrorKind::InvalidRequest, "no such model")));
    let (stop, run) = drive(agent(mistyped, 5).context_window(3000)).await;
    assert_eq!(stop.reason, StopReason::ProviderError);
    assert_eq!(run.visible_messages().len(), run.messages().len());
}

#[tokio::test]
async fn a_chat_outlasts_its_own_prompts_and_one_that_is_too_large() {
    let model = Scripted::from_fn(|seen| match json!(seen.messages).to_string().len() {
        14_000.. => Err(ModelError::new(ModelErrorKind::ContextFull, "too long")),
        _ => Ok(done()),
    });
    let agent = agent(model.clone(), 5).context_window(4000).build().unwrap();
    let summaries = || model.requests().iter().filter(|it| asks_for_summary(&it.messages)).count();
    let mut run = started();
    for turn in 0..200 {
        run.prompt(format!("Turn {turn}: {}", "word ".repeat(60)));
        assert_eq!(agent.drive(&mut run).await.reason, StopReason::Answered, "{turn}");
    }
    let before = summaries();
    assert!((1..25).contains(&before), "{before}");

    run.prompt("paste ".repeat(4000));
    assert_eq!(
        (agent.drive(&mut run).await.reason, summaries()),
        (StopReason::ContextFull, before)
    );
    run.prompt("Forget that.");
    assert_eq!(agent.drive(&mut run).await.reason, StopReason::Answered);
    assert_has!(last_request(&model), PROMPT, "Turn 199", "Forget that.", "some of the user's");
}

#[tokio::test]
async fn a_summary_lists_imported_calls_and_keeps_all_text_of_imported_prompts() {
    let reply = Response::call("pay", json!({"to": "Kim"})).reply;
    let unknown = haft::ToolResult::new(Outcome::Unknown, "Timed out.");
    let history = [
        Message::User(["Some context.".into(), "The question.".into()].into()),
        Message::Model { reply: reply.into(), results: vec![unknown.into()] },
    ];
    let mut run = Run::default();
    run.import(history).unwrap();
    run.prompt(PROMPT);
    let model = chatty(|| Ok(Response::text("Notes.")));
    agent(model.clone(), 5).context_window(3000).build().unwrap().drive(&mut run).await;
    assert_has!(last_request(&model), "Notes.", "The question.", "1.1 pay", "OUTCOME UNKNOWN");
}

#[tokio::test]
async fn a_call_that_is_given_as_a_number_is_read_only_if_it_is_clear() {
    let many = (2..=10).fold(page(1), |reply, n| reply.and_call("page", json!({"n": n})));
    let reads = read_result(json!({"call": 1.1})).and_call("read_result", json!({"call": 1.2}));
    let (_, run) = drive(agent(Scripted::new([many, reads, done()]), 40_000)).await;
    assert_eq!(
        outcomes(&run)[10..].iter().map(|it| *it == Outcome::Succeeded).collect::<Vec<_>>(),
        [false, true]
    );
}

#[tokio::test]
async fn a_run_that_cannot_make_room_or_only_rereads_stops_with_context_full() {
    let rereading = Scripted::new((0..99).map(|n| page(n % 9)));
    let limits = haft::Limits { max_rounds: 99, max_repeats: 99, ..Default::default() };
    let (stop, run) = drive(agent(rereading, 4000).context_window(8000).limits(limits)).await;
    assert_eq!(stop.reason, StopReason::ContextFull);
    assert_has!(stop.detail, "only repeated");
    assert!(run.rounds() < 40);

    let full = || Err(ModelError::new(ModelErrorKind::ContextFull, "too long"));
    let refusing = Scripted::from_fn(move |seen| match seen.messages.len() {
        1 => Ok(page(1)),
        _ => full(),
    });
    let (stop, run) = drive(agent(refusing.clone(), 30_000)).await;
    assert_eq!(stop.reason, StopReason::ContextFull);
    assert!(refusing.requests().len() <= 8);
    assert!(run.entries().iter().any(|entry| matches!(entry.record, Record::Compacted(_))));
}

/// Has a real server read each request, and makes the next call in place of its small model.
struct Prompter {
    server: haft::Provider,
    rounds: u64,
}

#[haft::async_trait]
impl haft::Model for Prompter {
    fn name(&self) -> &str {
        self.server.name()
    }

    async fn respond(
        &self,
        mut request: haft::model::Request,
        observe: haft::model::Observer<'_>,
    ) -> Result<Response, ModelError> {
        if asks_for_summary(&request.messages) {
            return self.server.respond(request, observe).await;
        }
        let mut calls = request.messages.iter().flat_map(Message::calls_and_results);
        let latest =
            calls.by_ref().last().map_or(0, |(call, _)| call.arguments["n"].as_u64().unwrap());
        drop(calls);
        request.options.max_tokens = Some(1);
        let usage = self.server.respond(request, observe).await?.usage;
        Ok(Response {
            usage,
            ..if latest < self.rounds { page(latest as u32 + 1) } else { done() }
        })
    }
}

#[tokio::test]
#[ignore = "needs llama.cpp's server with a small model"]
async fn a_run_outlasts_a_real_window_that_it_must_learn() {
    let rounds = std::env::var("HAFT_LONG_ROUNDS").map_or(70, |it| it.parse().unwrap());
    let address = format!("{}/v1", haft_testkit::service("HAFT_TEST_LLAMA"));
    let server = haft::OpenAiChat::at(&address, "smol").unwrap();
    let agent = agent(Prompter { server, rounds }, 200).stream(false).build().unwrap();
    let mut run = started();
    let stop = agent.drive(&mut run).await;
    assert_eq!((stop.reason, u64::from(run.rounds())), (StopReason::Answered, rounds), "{stop}");
    let count = |is_kind: fn(&Record) -> bool| {
        run.entries().iter().filter(|it| is_kind(&it.record)).count()
    };
    let compactions = count(|it| matches!(it, Record::Compacted(_)));
    let refusals = count(|it| matches!(it, Record::Overflowed { .. }));
    let fresh = run.usage().input_tokens - run.usage().cached_tokens;
    eprintln!(
        "llama.cpp: {compactions} compactions, {refusals} refusals, {fresh} tokens read afresh"
    );
    assert!(compactions > 0 && (1..=3).contains(&refusals));
    assert!(compactions as u64 * 20 <= rounds.max(100));
}
