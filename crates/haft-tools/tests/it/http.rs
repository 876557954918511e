use haft::{Effect, Outcome, json};
use haft_testkit::{Answer, Server, Step, assert_has};
use haft_tools::Http;
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};

use crate::*;

fn tool(http: Http, effect: Effect) -> Result<Tool, haft_tools::Error> {
    http.into_tool("t", "Fetches.", effect, json!({"properties": {"id": {}, "a": {}, "b": {}}}))
}

async fn get(answer: Answer, effect: Effect) -> ToolResult {
    let server = Server::script([answer]);
    call_tool(&tool(Http::new("post", &server.url), effect).unwrap(), json!({})).await
}

#[tokio::test]
async fn arguments_are_encoded_for_their_place() {
    let server = Server::new(|_| Answer::new(200, "{}"));
    let sent = async |http: Http, arguments| {
        success(call_tool(&tool(http, Effect::Write).unwrap(), arguments).await);
        server.take_requests().remove(0)
    };
    let at = |method, path: &str| Http::new(method, format!("{}{path}", server.url));
    let request = sent(
        at("GET", "/u/{caller.id}/o/{id}?k=1&b={b}").header("x-id", "id {id}"),
        json!({"id": "a/b?c#d", "a": ["x&y", 2]}),
    )
    .await;
    assert_eq!(
        (request.target.as_str(), request.headers["x-id"].as_str()),
        ("/u/alex/o/a%2Fb%3Fc%23d?k=1&a=x%26y&a=2", "id a/b?c#d")
    );
    assert_eq!(sent(at("GET", "/?a={caller.id}"), json!({"a": "root"})).await.target, "/?a=alex");
    assert_eq!(
        sent(at("GET", "/").query("q s", "is: {a}"), json!({"a": 1, "b": 2})).await.target,
        "/?q%20s=is%3A%201"
    );
    assert_eq!(sent(at("POST", "/{id}"), json!({"id": 1, "a": [2]})).await.body, json!({"a": [2]}));
    let body = json!({"list": ["{a}", "{b}", 0], "text": "is {id}", "by": "{caller.id}"});
    assert_eq!(
        sent(at("PUT", "/").body(body), json!({"id": "\",\"by\":\"x", "a": 2})).await.body,
        json!({"list": [2, 0], "text": "is \",\"by\":\"x", "by": "alex"})
    );

    let tool = tool(at("GET", "/o/{id}").header("x-a", "{a}"), Effect::Read).unwrap();
    for arguments in [
        json!({"id": ".."}),
        json!({"id": "../admin"}),
        json!({"id": ""}),
        json!({}),
        json!({"id": 1, "a": "x\r\nhost: y"}),
    ] {
        failure(call_tool(&tool, arguments).await);
    }
    assert!(server.requests().is_empty());
}

#[test]
fn the_model_cannot_be_given_the_host() {
    for url in [
        "https://{id}/a",
        "https://example.com{id}",
        "https://{id}.example.com/",
        "https://example.com:{id}/",
        "{id}",
        "file:///a",
    ] {
        assert!(tool(Http::new("GET", url), Effect::Read).is_err(), "{url}");
    }
    assert!(tool(Http::new("DELETE", "http://127.0.0.1/"), Effect::Read).is_err());
}

#[tokio::test]
async fn redirects_stay_on_the_origin() {
    let other = Server::new(|_| Answer::new(200, "elsewhere"));
    let server = Server::script([
        Answer::new(302, "").header("location", "/next"),
        Answer::new(302, "").header("location", &other.url),
    ]);
    assert_has!(
        failure(
            call_tool(&tool(Http::new("GET", &server.url), Effect::Read).unwrap(), json!({})).await
        ),
        "not followed"
    );
    assert_eq!((server.requests().len(), other.requests().len()), (2, 0));
}

#[tokio::test]
async fn a_write_is_reported_only_as_what_the_server_said_of_it() {
    for (status, then, outcome, methods) in [
        (301, 200, Outcome::Unknown, "POST"),
        (302, 200, Outcome::Unknown, "POST"),
        (303, 200, Outcome::Succeeded, "POST GET"),
        (303, 404, Outcome::Unknown, "POST GET"),
        (307, 200, Outcome::Succeeded, "POST POST"),
        (308, 200, Outcome::Succeeded, "POST POST"),
        (500, 200, Outcome::Unknown, "POST"),
        (503, 200, Outcome::Unknown, "POST"),
        (409, 200, Outcome::Failed, "POST"),
        (429, 200, Outcome::Failed, "POST"),
    ] {
        let first = Answer::new(status, "").header("location", "/next");
        let server = Server::script([first, Answer::new(then, "{}")]);
        let order = tool(Http::new("POST", &server.url), Effect::Write).unwrap();
        assert_eq!(call_tool(&order, json!({})).await.outcome, outcome, "{status}");
        let seen: Vec<_> = server.requests().iter().map(|request| request.method.clone()).collect();
        assert_eq!(seen.join(" "), methods);
    }
}

#[tokio::test]
async fn failures_and_pages_are_error_results_with_the_useful_part() {
    let page =
        "<!DOCTYPE html><html><style>p{}</style><title>Sign in</title><p>Your session ended.</p>";
    assert_eq!(
        failure(get(Answer::new(404, r#"{"error": "no order"}"#), Effect::Read).await),
        "HTTP 404 Not Found\n{\"error\": \"no order\"}"
    );
    assert_has!(
        failure(get(Answer::new(200, page), Effect::Read).await),
        "JSON was expected",
        "\nSign in Your session ended."
    );
    assert!(failure(get(Answer::new(500, "x".repeat(99_999)), Effect::Read).await).len() < 2100);
    assert_has!(
        failure(get(Answer::new(200, "x".repeat(17 << 20)), Effect::Read).await),
        "larger than 16 MiB"
    );
    assert_eq!(
        get(Answer::new(200, "{}").interrupt(0, Step::Break), Effect::Write).await.outcome,
        Outcome::Unknown
    );
    assert_has!(success(get(Answer::new(200, ""), Effect::Write).await), "no output");

    let server = Server::script([Answer::new(200, page)]);
    let wants_pages =
        tool(Http::new("GET", &server.url).header("Accept", "text/html"), Effect::Read).unwrap();
    assert_eq!(success(call_tool(&wants_pages, json!({})).await), page);
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_value_changes_the_shape_of_the_path(id in "[./\\\\%2eEf?#@:{} \t]{0,6}", a in "[.]{0,2}") {
        let server = Server::new(|_| Answer::new(200, "{}"));
        let tool = tool(Http::new("GET", format!("{}/orders/{{id}}{{a}}/items", server.url)), Effect::Read).unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let result = runtime.block_on(call_tool(&tool, json!({"id": id, "a": a})));
        prop_assert_eq!(server.requests().len(), usize::from(!result.is_error()));
        for request in server.requests() {
            let steps: Vec<_> = request.target.split(['/', '?']).collect();
            prop_assert!(matches!(steps[..], ["", "orders", step, "items"] if !["", ".", ".."].contains(&step)));
        }
    }
}

#[tokio::test]
async fn a_body_is_written_as_its_content_type_says() {
    let parameters = json!({"properties": {"to": {}, "more": {}}});
    let arguments = json!({"to": "a&b <c>", "more": {"tags": ["x", "y"]}});
    let form = "application/x-www-form-urlencoded";
    for (content_type, body, expected) in [
        (form, None, "to=a%26b%20%3Cc%3E&more%5Btags%5D=x&more%5Btags%5D=y"),
        (form, Some("To={to}&n=1"), "To=a%26b%20%3Cc%3E&n=1"),
        (
            "application/soap+xml; charset=utf-8",
            Some("<to>{to}</to>"),
            "<to>a&amp;b &lt;c&gt;</to>",
        ),
        ("text/plain", Some("{to}"), "a&b <c>"),
        ("multipart/form-data", None, "name=\"to\"\r\n\r\na&b <c>\r\n"),
        ("application/vnd.api+json", None, r#"{"to":"a&b <c>""#),
    ] {
        let server = Server::new(|_| Answer::new(200, "{}"));
        let mut http = Http::new("POST", &server.url).header("Content-Type", content_type);
        if let Some(body) = body {
            http = http.body(body.into());
        }
        let tool = http.into_tool("t", "Sends.", Effect::Write, parameters.clone()).unwrap();
        success(call_tool(&tool, arguments.clone()).await);
        assert_has!(server.requests()[0].text, expected);
        assert!(server.requests()[0].headers["content-type"].starts_with(content_type));
    }
    let no_body = Http::new("POST", "http://127.0.0.1").header("content-type", "text/xml");
    assert!(no_body.into_tool("t", "Sends.", Effect::Write, parameters).is_err());
}

#[tokio::test]
async fn a_reply_is_unpacked_and_decoded_and_shows_where_its_next_page_is() {
    use std::io::{Read, Write};

    // "caf\xe9", packed by gzip.
    let packed = b"\x1f\x8b\x08\0\0\0\0\0\0\x03\x4b\x4e\x4c\x7b\x09\0\x1b\xb0\xb3\xab\x04\0\0\0";
    let head = "HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: 24\r\n\
        Content-Type: text/plain; charset=latin1; format=flowed\r\n\
        Link: </2>; rel=\"next\"\r\nSet-Cookie: private\r\n\r\n";
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let mut stream = listener.accept().unwrap().0;
        assert!(stream.read(&mut [0; 4096]).unwrap() > 0);
        stream.write_all(&[head.as_bytes(), packed].concat()).unwrap();
    });
    let tool = Http::new("GET", url).into_tool("t", "Gets.", Effect::Read, json!({})).unwrap();
    assert_eq!(success(call_tool(&tool, json!({})).await), "café\n[link: </2>; rel=\"next\"]");
}
