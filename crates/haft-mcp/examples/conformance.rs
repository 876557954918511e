//! What the official conformance suite talks to. With no argument it serves the tools that the
//! suite asks for, and prints its address. With an address it is a client of that server.

#![expect(deprecated, reason = "the suite tests sampling for the older revisions")]

use std::{error::Error, time::Duration};

use haft::{
    Caller, Content, Effect, Image, Output, Payload, Progress, Session, State, Tool, ToolCall,
    ToolError, Toolbox, Value, json,
};
use haft_mcp::{Access, Client, Peer, Server};

const PIXEL: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==";
const SILENCE: &str = "UklGRiQAAABXQVZFZm10IBAAAAABAAEAQB8AAEAfAAABAAgAZGF0YQAAAAA=";

fn fixed(name: &str, outcome: Result<Output, ToolError>) -> Tool {
    let answer = move |_, _| std::future::ready(outcome.clone());
    Tool::new(name, "Gives a fixed result.", Effect::Read, json!({"properties": {}}), answer)
}

fn blocks(name: &str, blocks: Vec<Value>) -> Tool {
    fixed(name, Ok(Output::from("Media.").with_payload(Payload { structured: None, blocks })))
}

fn taking(name: &str, parameters: Value) -> Tool {
    let echo = |arguments, _| async { Ok(arguments) };
    Tool::new(name, "Repeats its arguments.", Effect::Read, parameters, echo)
}

/// Reports three steps.
#[haft::tool(read)]
async fn test_tool_with_progress(context: haft::Context) -> &'static str {
    for done in [0.0, 50.0, 100.0] {
        context.report(Progress { done, total: Some(100.0), message: Some("Working.".into()) });
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    "Done."
}

/// Asks the client's own model.
#[haft::tool(read)]
async fn test_sampling(client: State<Peer>, prompt: String) -> Result<Value, ToolError> {
    let message = json!({"role": "user", "content": {"type": "text", "text": prompt}});
    let request = serde_json::from_value(json!({"messages": [message], "maxTokens": 100}))?;
    Ok(json!(client.create_message(request).await?))
}

fn tools() -> Vec<Tool> {
    let image = Image { media_type: "image/png".into(), base64: PIXEL.into() };
    let resource = json!({"type": "resource", "resource": {"uri": "test://note", "mimeType": "text/plain", "text": "A note."}});
    let mixed = vec![
        json!({"type": "text", "text": "Three kinds:"}),
        json!({"type": "image", "data": PIXEL, "mimeType": "image/png"}),
        resource.clone(),
    ];
    let text = json!({"type": "string"});
    let rich = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$defs": {"address": {"$anchor": "addressDef", "type": "object", "properties": {"street": text, "city": text}}},
        "properties": {"name": text, "address": {"$ref": "#/$defs/address"}, "contactMethod": text, "phone": text, "email": text},
        "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
        "if": {"properties": {"contactMethod": {"const": "phone"}}, "required": ["contactMethod"]},
        "then": {"required": ["phone"]},
        "else": {"required": ["email"]},
        "additionalProperties": false,
    });
    let needing_approval = ["elicitation", "request_state", "tampered_state"].map(|name| {
        fixed(&format!("test_input_required_result_{name}"), Ok("Approved.".into()))
            .effect(Effect::Destructive)
    });
    let mut tools = vec![
        fixed("test_simple_text", Ok("Some text.".into())),
        fixed("test_error_handling", Err(ToolError::new("This tool always fails."))),
        fixed("test_image_content", Ok(vec![Content::Image(image)].into())),
        blocks(
            "test_audio_content",
            vec![json!({"type": "audio", "data": SILENCE, "mimeType": "audio/wav"})],
        ),
        blocks("test_embedded_resource", vec![resource]),
        blocks("test_multiple_content_types", mixed),
        test_tool_with_progress(),
        test_tool_with_progress().name("test_tool_with_logging"),
        test_tool_with_progress().name("test_logging_tool"),
        test_sampling(),
        taking("test_elicitation", json!({"properties": {"message": text}}))
            .effect(Effect::Destructive),
        taking("test_streaming_elicitation", json!({})).effect(Effect::Destructive),
        taking("json_schema_2020_12_tool", rich),
        taking(
            "test_headers",
            json!({"properties": {"region": {"type": "string", "x-mcp-header": "Region"}}}),
        ),
    ];
    tools.extend(needing_approval);
    tools
}

async fn serve() -> Result<(), Box<dyn Error>> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    println!("http://{}/mcp", listener.local_addr()?);
    let server = Server::new(Toolbox::builder().tools(tools()).build()?);
    Ok(server.http(listener, Access::default().without_token(Caller::default())).await?)
}

/// Makes the calls that the scenario lists, or else calls each tool with made-up arguments.
async fn call_everything(url: &str) -> Result<(), Box<dyn Error>> {
    let connected = Client::http("suite", url, [("", ""); 0])?.connect().await?;
    connected.set_aside.iter().for_each(|tool| eprintln!("{tool}"));
    let toolbox = Toolbox::builder().tools(connected.tools).allow("*").build()?;
    let context: Value =
        serde_json::from_str(&std::env::var("MCP_CONFORMANCE_CONTEXT").unwrap_or("{}".into()))?;
    let first_schema = toolbox.definitions().next().map(|tool| tool.parameters.clone());
    let make_up = |(name, field): (&str, &Value)| match field["type"].as_str() {
        _ if name == "schema" => (name.to_owned(), json!(first_schema)),
        Some("number" | "integer") => (name.to_owned(), json!(2)),
        _ => (name.to_owned(), json!("text")),
    };
    let calls: Vec<_> = match context["toolCalls"].as_array() {
        Some(listed) => listed
            .iter()
            .map(|call| {
                ToolCall::new(
                    format!("suite_{}", call["name"].as_str().unwrap_or_default()),
                    call["arguments"].clone(),
                )
            })
            .collect(),
        None => toolbox
            .definitions()
            .map(|tool| {
                ToolCall::new(
                    &tool.name,
                    haft::schema::fields(&tool.parameters).map(make_up).collect(),
                )
            })
            .collect(),
    };
    for call in calls {
        println!("{}", toolbox.execute([call], &mut Session::default()).await[0].text());
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    match std::env::args().nth(1) {
        Some(url) => call_everything(&url).await,
        None => serve().await,
    }
}
