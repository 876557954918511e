//! Runs the example `web`.

use haft::Value;
use haft_testkit::{Says, Server, Wire};

use super::{Error, Manifest, app};

#[tokio::test]
async fn the_handler_streams_calls_of_both_kinds_of_tool() -> Result<(), Error> {
    let calls = Says::call("celsius", "{}").and("to_fahrenheit", r#"{"celsius": 10}"#);
    let model = Server::script([calls, Says::text("Mild.")].map(|it| Wire::Chat.answer(&it, true)));
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("haft.toml");
    let tool =
        "[tools.celsius]\ndescription = 'Measures.'\neffect = 'read'\ncommand = ['echo', '10']";
    std::fs::write(&path, format!("model = 'openai-chat:m'\nbase_url = '{}'\n{tool}", model.url))?;
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?).parse()?;
    tokio::spawn(axum::serve(listener, app(Manifest::read(path)?).await?).into_future());

    let client = haft::http::client_for(&url).build()?;
    let body = client.post(url).body("How warm is it?").send().await?.text().await?;
    let events: Vec<Value> = body.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
    let finished = events.iter().filter(|event| event["type"] == "call_finished");
    let mut results: Vec<_> =
        finished.map(|it| it["result"]["content"][0]["text"].as_str()).collect();
    results.sort();
    assert_eq!(results, [Some("10"), Some("50.0")]);
    assert_eq!(events[events.len() - 1]["reason"], "answered");
    Ok(())
}
