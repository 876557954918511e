//! A scripted run to learn on. The model and the tools are pretended, and all between them is real.

use std::time::Duration;

use haft::{
    Agent, Decision, Model, Pending, Run, Value, async_trait, json,
    model::{Delta, ModelError, Observer, Request, Response},
};
use tokio::time::sleep;

const SYSTEM: &str = "You answer questions about the shop.";

/// Looks up one order. Use it to track a purchase. Returns its item and status.
#[haft::tool(read, cache = Duration::from_secs(60))]
async fn get_order(
    /// The order's number, such as A-101.
    #[schemars(pattern(r"^[A-Z]-\d+$"))]
    order: String,
) -> Value {
    sleep(Duration::from_millis(45)).await;
    json!({"order": order, "item": "kettle", "paid": 39, "status": "arrived broken"})
}

/// Counts a product's stock. Use it before you promise a replacement. Returns a number.
#[haft::tool(read)]
async fn check_stock(
    /// The product's name.
    product: String,
) -> Value {
    sleep(Duration::from_millis(30)).await;
    json!({"product": product, "in_stock": 0})
}

/// Pays an order back. Use it when an item cannot be replaced. Returns a confirmation.
#[haft::tool(write)]
async fn refund_order(
    /// The order's number.
    order: String,
) -> String {
    sleep(Duration::from_millis(20)).await;
    format!("Refunded 39.00 for {order}.")
}

struct Script;

#[async_trait]
impl Model for Script {
    fn name(&self) -> &str {
        "scripted"
    }

    async fn respond(
        &self,
        request: Request,
        observe: Observer<'_>,
    ) -> Result<Response, ModelError> {
        let order = |number| json!({"order": number});
        let turn = request.messages.len() as u64;
        let mut response = match turn {
            1 => Response::text("Let me look.")
                .and_call("get_order", order("A-101"))
                .and_call("check_stock", json!({"product": "kettle"})),
            2 => Response::call("get_order", order("101")).and_call("get_order", order("A-101")),
            3 => Response::text("There is none to replace it with.")
                .and_call("refund_order", order("A-101")),
            _ => Response::text(
                "We have no kettle in stock, so I have refunded the 39.00 that you paid.",
            ),
        };
        (response.usage.input_tokens, response.usage.output_tokens) =
            (310 + 95 * turn, 24 + 21 * response.reply.calls.len() as u64);
        for call in &response.reply.calls {
            sleep(Duration::from_millis(15)).await;
            observe(Delta::Call(call));
        }
        sleep(Duration::from_millis(25)).await;
        Ok(response)
    }
}

pub async fn play() -> Result<Run, Box<dyn std::error::Error + Send + Sync>> {
    let agent = Agent::builder(Script)
        .tool(get_order)
        .tool(check_stock)
        .tool(refund_order)
        .system(SYSTEM)
        .build()?;
    let mut run = Run::default();
    run.prompt("My kettle from order A-101 arrived broken. Can you replace it?");
    agent.drive(&mut run).await;
    sleep(Duration::from_millis(40)).await;
    let waiting: Vec<_> = run.pending().map(|Pending { call, .. }| *call).collect();
    waiting.into_iter().try_for_each(|call| run.decide(call, Decision::Approve))?;
    agent.drive(&mut run).await;
    Ok(run)
}
