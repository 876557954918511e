//! Spans named by the OpenTelemetry GenAI conventions. They hold no prompt, argument or result.

use tracing::{Span, field::Empty, info_span};

use crate::{
    CallId, Definition, Model, Outcome, Run, Stop, StopReason, Usage,
    model::{Finish, ModelError, Response},
};

pub fn agent(run: &Run, model: &dyn Model) -> Span {
    info_span!(
        "invoke_agent",
        gen_ai.operation.name = "invoke_agent",
        gen_ai.provider.name = model.provider(),
        gen_ai.request.model = model.name(),
        gen_ai.conversation.id = run.id(),
        haft.stop = Empty,
        otel.status_code = Empty,
        "error.type" = Empty,
    )
}

pub fn agent_ended(span: &Span, stop: &Stop) {
    span.record("haft.stop", tracing::field::display(stop.reason));
    if !matches!(stop.reason, StopReason::Answered | StopReason::Waiting) {
        fail(span, &stop.reason);
    }
}

pub fn request(run: &Run, model: &dyn Model, max_tokens: Option<u32>) -> Span {
    info_span!(
        "chat",
        otel.name = format!("chat {}", model.name()),
        otel.kind = "client",
        gen_ai.operation.name = "chat",
        gen_ai.provider.name = model.provider(),
        gen_ai.request.model = model.name(),
        gen_ai.request.max_tokens = max_tokens.map(i64::from),
        gen_ai.conversation.id = run.id(),
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
        gen_ai.usage.cache_read.input_tokens = Empty,
        gen_ai.usage.cache_write.input_tokens = Empty,
        otel.status_code = Empty,
        "error.type" = Empty,
    )
}

pub fn request_ended(span: &Span, response: &Result<Response, ModelError>) {
    let usage = response.as_ref().map_or_else(|error| error.usage, |response| response.usage);
    let Usage { input_tokens, output_tokens, cached_tokens, cache_write_tokens } = usage;
    for (field, tokens) in [
        ("gen_ai.usage.input_tokens", input_tokens),
        ("gen_ai.usage.output_tokens", output_tokens),
        ("gen_ai.usage.cache_read.input_tokens", cached_tokens),
        ("gen_ai.usage.cache_write.input_tokens", cache_write_tokens),
    ] {
        // OpenTelemetry has no unsigned integers.
        span.record(field, i64::try_from(tokens).unwrap_or(i64::MAX));
    }
    match response {
        Err(error) => fail(span, &format_args!("{:?}", error.kind)),
        Ok(Response { finish: Finish::Failed(_), .. }) => fail(span, &"Failed"),
        Ok(_) => {}
    }
}

pub fn tool(id: CallId, tool: &Definition) -> Span {
    info_span!(
        "execute_tool",
        otel.name = format!("execute_tool {}", tool.name),
        gen_ai.operation.name = "execute_tool",
        gen_ai.tool.name = tool.name,
        gen_ai.tool.call.id = %id,
        "gen_ai.tool.type" = "function",
        haft.effect = %tool.effect,
        otel.status_code = Empty,
        "error.type" = Empty,
    )
}

pub fn tool_ended(span: &Span, outcome: Outcome) {
    if outcome != Outcome::Succeeded {
        fail(span, &format_args!("{outcome:?}"));
    }
}

fn fail(span: &Span, kind: &dyn std::fmt::Display) {
    span.record("otel.status_code", "error").record("error.type", tracing::field::display(kind));
}
