//! A wrapper that keeps a line for each call of any tool.

use std::sync::mpsc::{Sender, channel};

use haft::{
    Agent, Tool, json,
    model::{Response, Scripted},
};

/// The tool keeps its name, schema and effect, so the gate treats it as before.
fn audited(tool: Tool, log: Sender<String>) -> Tool {
    tool.wrap(move |inner, arguments, context| {
        let log = log.clone();
        async move {
            let line = format!("{} {arguments}", context.tool().name);
            let output = inner.call(arguments, context).await;
            let outcome = if output.is_ok() { "succeeded" } else { "failed" };
            log.send(format!("{line} {outcome}"))?;
            output
        }
    })
}

/// Counts a product's stock.
#[haft::tool(read)]
async fn stock(product: String) -> usize {
    if product == "kettle" { 3 } else { 0 }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let model = Scripted::new([
        Response::call("stock", json!({"product": "kettle"})),
        Response::text("There are three."),
    ]);
    let (log, lines) = channel();
    let agent = Agent::builder(model).tool(audited(stock(), log)).build()?;
    agent.run("Are there kettles?").await?;

    let line = lines.try_recv()?;
    println!("{line}");
    assert_eq!(line, r#"stock {"product":"kettle"} succeeded"#);
    Ok(())
}

#[test]
fn it_runs() -> Result<(), Box<dyn std::error::Error>> {
    main()
}
