//! Judging replies, and comparing two subjects.

use haft::{
    Agent, Definition, Effect, Run, Search, Tool, Value, json,
    model::{Finish, Response, Scripted},
};
use haft_diagnose::eval::{
    Call, Case, Report, Subject,
    Verdict::{self, *},
    case_of, read_cases,
};
use haft_testkit::assert_has;

fn case(expect: Value) -> Case {
    read_cases(&json!({"prompt": "Go.", "expect": expect}).to_string(), "").unwrap().remove(0)
}

async fn verdict(expect: Value, script: Vec<Response>, search: Option<Search>) -> Verdict {
    let size = json!({"type": "object", "properties": {"w": {}, "h": {"default": 7}}});
    let schema = json!({"properties": {"n": {"type": "integer"}, "unit": {"default": "kg"}, "tags": {}, "size": size}});
    let tools = ["get", "wipe"]
        .map(|name| Definition::new(name.into(), "".into(), Effect::Destructive, schema.clone()));
    Subject::new(Scripted::new(script), "", &tools, search)
        .unwrap()
        .try_case(&case(expect))
        .await
        .verdict
}

#[tokio::test]
async fn each_kind_of_wrong_call_is_told_apart() {
    let (get, one_or_two) = (
        |n: Value| Response::call("get", json!({"n": n})),
        json!({"name": "get", "arguments": {"n": [1, 2], "unit": [null, "g"]}}),
    );
    for (expect, reply, expected) in [
        (one_or_two.clone(), get(json!(2)), Right),
        (one_or_two.clone(), get(json!("1")), Right),
        (one_or_two.clone(), get(json!(3)), WrongArguments),
        (one_or_two.clone(), get(json!("many")), InvalidArguments),
        (
            json!([one_or_two, {"name": "get", "arguments": {"n": 1}}]),
            get(json!(1)).and_call("get", json!({"n": 2})),
            Right,
        ),
        (
            json!({"name": "get", "arguments": {"tags": ["a", "b"]}}),
            Response::call("get", json!({"tags": ["A", "b"]})),
            Right,
        ),
        (
            json!({"name": "get", "arguments": {"size": {"w": 1}}}),
            Response::call("get", json!({"size": {"w": 1}})),
            Right,
        ),
        (json!("wipe"), get(json!(1)), WrongTool),
        (json!("get"), Response::call("made_up", json!({})), WrongTool),
        (json!(["get", "wipe"]), get(json!(1)), MissingCall),
        (json!("get"), Response::text("No."), MissingCall),
        (json!([]), get(json!(1)), NeedlessCall),
        (json!([]), Response::text("Hello."), Right),
    ] {
        assert_eq!(verdict(expect.clone(), vec![reply], None).await, expected, "{expect}");
    }
    assert_eq!(verdict(json!([]), Vec::new(), None).await, Failed);
    let cut_off = |in_call| vec![Response::default().ending(Finish::CutOff { in_call }); 3];
    assert_eq!(verdict(json!("get"), cut_off(true), None).await, InvalidArguments);
    assert_eq!(verdict(json!("get"), cut_off(false), None).await, Failed);

    let searching = vec![
        Response::call("search_tools", json!({"query": "get"})),
        Response::call("call_tool", json!({"name": "get"})),
    ];
    assert_eq!(
        verdict(json!("get"), searching, Some(Search { threshold: 0, keep: Vec::new() })).await,
        Right
    );
}

#[test]
fn bfcl_is_read_as_it_is() {
    let parameters =
        json!({"type": "dict", "properties": {"type": {"type": "float"}, "at": {"type": "any"}}});
    let question = json!({"id": "a", "question": [[{"role": "user", "content": "Go."}]], "function": [{"name": "f", "description": "", "parameters": parameters}]});
    let answer = json!({"id": "a", "ground_truth": [{"f": {"type": [1], "at": ["", "New York"]}}]});
    let case =
        read_cases(&format!("\u{feff}{question}\r\n\r\n"), &answer.to_string()).unwrap().remove(0);
    assert_eq!(
        case.tools.as_ref().unwrap()[0].parameters,
        json!({"type": "object", "properties": {"type": {"type": "number"}, "at": {}}})
    );
    let judged = |arguments| {
        case.judge(vec![Call { name: "f".into(), arguments, refusal: None }], String::new()).verdict
    };
    let made = [
        json!({"type": 1.0}),
        json!({"type": 1, "at": "new york"}),
        json!({"type": 1, "x": 0}),
        json!({}),
    ];
    assert_eq!(made.map(judged), [Right, Right, WrongArguments, WrongArguments]);

    assert_has!(read_cases(&question.to_string(), "").unwrap_err(), "line 1", "possible_answer");
    assert_has!(read_cases("\n{\"prompt\": \"Go.\"}", "").unwrap_err(), "line 2", "`expect`");
}

#[test]
fn a_difference_is_weighed_by_case_and_failures_stay_out() {
    let compare = |pairs: &[(Verdict, Verdict, usize)], repeats: usize| {
        let mut sides = [("a".to_owned(), Vec::new()), ("b".to_owned(), Vec::new())];
        for (id, (before, after)) in pairs
            .iter()
            .flat_map(|&(before, after, count)| vec![(before, after); count])
            .enumerate()
        {
            for (side, verdict) in sides.iter_mut().zip([before, after]) {
                let mut trial = case(json!([])).judge(Vec::new(), String::new());
                (trial.case, trial.verdict) = (id.to_string(), verdict);
                side.1.extend(vec![trial; repeats]);
            }
        }
        Report::new(String::new(), true, sides.into())
    };
    let p = |pairs, repeats| compare(pairs, repeats).comparison.unwrap().p_value;
    assert!(
        (p(&[(WrongTool, Right, 9), (Right, WrongTool, 1), (Right, Right, 5)], 1) - 22.0 / 1024.0)
            .abs()
            < 1e-12
    );
    assert!((p(&[(WrongTool, Right, 2)], 50) - 0.5).abs() < 1e-12);
    assert!((0.5..0.6).contains(&p(&[(WrongTool, Right, 1015), (Right, WrongTool, 985)], 1)));

    let report = compare(&[(Failed, Right, 9), (Right, Right, 1)], 1);
    assert_eq!((report.sides[0].pass_rate, report.comparison.unwrap().changed.len()), (1.0, 0));
}

fn shop() -> [Tool; 2] {
    let schema = json!({"properties": {"order": {"type": "string"}, "cents": {"type": "integer"}}});
    [("get_order", json!({"cents": 1250})), ("refund", json!("Refunded."))].map(|(name, result)| {
        Tool::new(name, "", Effect::Read, schema.clone(), move |_, _| {
            std::future::ready(Ok(result.clone()))
        })
    })
}

async fn follow(case: &Value, script: Vec<Response>) -> (haft_diagnose::eval::Trial, String) {
    let model = Scripted::new(script);
    let tools = shop();
    let subject =
        Subject::new(model.clone(), "", tools.iter().map(Tool::definition), None).unwrap();
    let case = read_cases(&case.to_string(), "").unwrap().remove(0);
    subject.admit(&case).unwrap();
    let trial = subject.try_case(&case).await;
    (trial, json!(model.requests().last().unwrap().messages).to_string())
}

#[tokio::test]
async fn a_chain_is_followed_with_the_cases_results_to_its_first_fault() {
    let get = |order: &str| Response::call("get_order", json!({"order": order}));
    let refund = |cents: u32| Response::call("refund", json!({"cents": cents}));
    let both = || get("B").and_call("get_order", json!({"order": "A"}));
    let case = json!({
        "messages": [{"role": "user", "content": "I am Ada."}, {"role": "assistant", "content": "Hello."}],
        "prompt": "Refund A or B.",
        "expect": [
            {"name": "get_order", "arguments": {"order": "A"}, "result": {"cents": 700}},
            {"name": "get_order", "arguments": {"order": "B"}, "error": "No such order."},
        ],
        "then": [{"name": "refund", "arguments": {"cents": 700}}],
        "answer": {"contains": ["7", "refunded"], "omits": ["sorry"]},
    });
    let say = Response::text;
    for (script, verdict, earlier) in [
        (vec![both(), refund(700), say("Refunded $7.00.")], Right, 2),
        (vec![get("A"), get("B"), refund(700), say("$7 refunded.")], Right, 3),
        (vec![both(), refund(700), say("Refunded $17.")], WrongAnswer, 2),
        (vec![both(), refund(700), say("Sorry. Refunded $7.")], WrongAnswer, 2),
        (vec![both(), refund(700), refund(700)], NeedlessCall, 2),
        (vec![both(), refund(70)], WrongArguments, 1),
        (vec![both(), say("Refunded $7.")], MissingCall, 1),
        (vec![both().and_call("refund", json!({"cents": 700}))], NeedlessCall, 0),
        (vec![get("A"), get("A")], WrongArguments, 1),
        (vec![both()], Failed, 1),
    ] {
        let (trial, _) = follow(&case, script).await;
        assert_eq!((trial.verdict, trial.earlier.len()), (verdict, earlier), "{trial:?}");
    }
    let (_, sent) = follow(&case, vec![both(), refund(700), say("")]).await;
    let places = ["I am Ada.", "Refund A or B.", "No such order.", r#"{\"cents\":700}"#, "Done."];
    assert!(places.map(|text| sent.find(text).unwrap()).is_sorted(), "{sent}");
}

#[tokio::test]
async fn a_run_becomes_a_case_that_the_same_replies_pass() {
    let replies = |cents: u32, answer: &str| {
        vec![
            Response::call("get_order", json!({"order": "A"})),
            Response::call("refund", json!({"cents": cents})),
            Response::text(answer),
        ]
    };
    let mut script = vec![Response::text("Hello."), Response::call("made_up", json!({}))];
    script.extend(replies(1250, "1250 cents come back in 3 days."));
    let agent = Agent::builder(Scripted::new(script)).tools(shop()).build().unwrap();
    let mut run = Run::default();
    for prompt in ["I am Ada.", "Refund A."] {
        run.prompt(prompt);
        agent.drive(&mut run).await;
    }
    let case = case_of(&run).unwrap();
    assert_eq!(case["answer"], json!({"contains": ["1250"]}));
    let (trial, sent) = follow(&case, replies(1250, "You get 1250 cents.")).await;
    assert_eq!(trial.verdict, Right);
    assert_has!(sent, "I am Ada.");
    assert_eq!(follow(&case, replies(125, "")).await.0.verdict, WrongArguments);
    assert_eq!(follow(&case, replies(1250, "Done.")).await.0.verdict, WrongAnswer);
}

#[test]
fn a_chain_that_cannot_be_followed_is_refused() {
    for (fields, reason) in [
        (json!({"expect": [], "then": ["a"]}), "each round needs a call"),
        (json!({"expect": {"name": "a", "result": 1, "error": "No."}}), "both a `result`"),
        (json!({"expect": "a", "then": [{"nmae": "b"}]}), "in `then`: unknown field `nmae`"),
        (json!({"expect": [], "messages": [{"role": "system", "content": "Hi."}]}), "`system`"),
    ] {
        let mut case = fields;
        case["prompt"] = "Go.".into();
        assert_has!(read_cases(&case.to_string(), "").unwrap_err(), reason);
    }
}
