//! The whole loop with no key and no network: a scripted model makes a wrong call, corrects it,
//! and asks for a refund that waits for approval. Everything but the model is real.

use std::{error::Error, sync::Mutex};

use haft::{
    Agent, Decision, Event, Run, State, ToolError, json,
    model::{Response, Scripted},
};

#[derive(Clone, serde::Serialize)]
struct Order {
    id: &'static str,
    email: &'static str,
    cents: u32,
    refunded: bool,
}

struct Shop(Mutex<Vec<Order>>);

/// Lists what one customer has bought. Returns orders, or an empty list.
#[haft::tool(read)]
async fn search_orders(
    shop: State<Shop>,
    /// The customer's email address.
    #[schemars(email)]
    email: String,
) -> Result<Vec<Order>, ToolError> {
    Ok(shop.0.lock()?.iter().filter(|order| order.email == email).cloned().collect())
}

/// Refunds one order in full. Get its id from `search_orders`. Returns the amount.
#[haft::tool(destructive)]
async fn refund(shop: State<Shop>, id: String) -> Result<String, ToolError> {
    let mut orders = shop.0.lock()?;
    let order = orders.iter_mut().find(|order| order.id == id && !order.refunded);
    let order = order.ok_or_else(|| ToolError::new("There is no such order to refund."))?;
    order.refunded = true;
    Ok(format!("Refunded {} cents.", order.cents))
}

fn show(event: Event) {
    if let Event::CallFinished { id, call, result, .. } = event {
        println!(
            "{id} {} {}\n    {}",
            call.name,
            call.arguments,
            result.text().replace('\n', "\n    ")
        );
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    // For a real model: `haft::Anthropic::from_env("claude-sonnet-5-6")?`.
    let model = Scripted::new([
        Response::call("search_orders", json!({"email": "one"})),
        Response::call("search_orders", json!({"email": "one@example.com"})),
        Response::call("refund", json!({"id": "A-101"})),
        Response::text("Order A-101 is refunded."),
    ]);
    let kettle = Order { id: "A-101", email: "one@example.com", cents: 3900, refunded: false };
    let shop = Shop(Mutex::new(vec![kettle]));
    let agent = Agent::builder(model).tool(search_orders).tool(refund).state(shop).build()?;

    let mut run = Run::default();
    run.prompt("Refund the kettle of one@example.com.");
    println!("{}", agent.drive(&mut run).on_event(show).await);

    // A paused run is plain JSON, so the answer can come from another process or another day.
    let mut run: Run = serde_json::from_str(&serde_json::to_string(&run)?)?;
    let waiting = run.pending().next().ok_or("the refund should be waiting")?.call;
    run.decide(waiting, Decision::Approve)?;
    println!("{}: {}", agent.drive(&mut run).on_event(show).await, run.text());
    Ok(())
}
