//! A run as the body of a request.

use std::sync::Arc;

use haft::{
    Definition, Run, ToolChoice, Value,
    model::{Offer, Request},
    provider::Api,
};

use crate::Error;

/// The dialect that a run last spoke.
pub fn dialect_of(run: &Run) -> Option<Api> {
    if let Some(attempt) = run.attempts().next_back() {
        return attempt.sent()?.model.api();
    }
    let mut replies = run.entries().iter().rev().filter_map(|entry| entry.record.reply());
    replies.find_map(|reply| reply.native.as_ref()?.origin.split_once('@')?.0.parse().ok())
}

/// The body of the request that would continue a run, with the model, system prompt, tools and
/// settings of its latest one. `model` and `tools` serve a run that has recorded none.
pub fn request_of(
    run: &Run,
    dialect: Api,
    model: &str,
    tools: &[Arc<Definition>],
) -> Result<String, Error> {
    let failed = |error: haft::model::ModelError| Error::Setting(error.to_string());
    let Some(mut attempt) = run.attempts().next_back().and_then(|attempt| attempt.sent()) else {
        let mut request = Request::new(run.messages());
        request.tools = Offer::new(tools.to_vec()).into();
        return dialect.request_body(model, &request).map_err(failed);
    };
    attempt.request.messages = run.visible_messages().into();
    attempt.request.options.tool_choice = ToolChoice::Auto;
    attempt.request.options.stream = false;
    if attempt.continues {
        attempt.encoding = None;
    }
    // A server goes on from each of its replies only once.
    if let Some(Value::Object(encoding)) = &mut attempt.encoding {
        encoding.shift_remove("previous");
    }
    if attempt.model.api() == Some(dialect)
        && let Some(body) = attempt.body()
    {
        return Ok(body);
    }
    dialect.request_body(&attempt.model.name, &attempt.request).map_err(failed)
}
