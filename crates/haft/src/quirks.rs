//! The words in which servers and models say things, as data. Nothing here is tied to a vendor:
//! any server may use any of them. Errors and stop reasons are compared in lower case.

// How a reply ends, on Chat Completions. Gateways pass on their upstream's word.

pub const ENDED: &[&str] = &[
    "", "stop", "end_turn", "stop_sequence", "completed", "complete", "finished", "end", "eos",
    "eos_token",
];
pub const ENDED_IN_CALLS: &[&str] =
    &["tool_calls", "tool_call", "tool-calls", "tool_use", "function_call"];
pub const CUT_OFF: &[&str] = &["length", "max_tokens", "max_output_tokens", "max_length"];
pub const RAN_PAST_CONTEXT: &[&str] = &["model_length", "context"];
pub const FILTERED: &[&str] = &[
    "content_filter", "content-filter", "content_filtered", "refusal", "safety", "sensitive",
    "recitation", "prohibited_content", "guardrail_intervened",
];
pub const BROKE_OFF: &[&str] = &["error", "network_error", "abort", "insufficient_system_resource"];

/// The types of events that only keep a connection open.
pub const KEEP_ALIVE: &[&str] = &["ping", "keepalive", "keep_alive", "keep-alive", "heartbeat"];

// What an error is about.

pub const QUOTA: &[&str] = &[
    "insufficient_quota", "billing_error", "credit balance", "credit_balance", "spend limit",
    "spend_limit", "spend cap", "spend_cap", "spending", "usage limits", "perday",
];
pub const AUTHENTICATION: &[&str] = &[
    "authentication_error", "permission_error", "api_key_invalid", "invalid_api_key",
    "incorrect api key",
];
pub const RATE_LIMIT: &[&str] =
    &["rate_limit", "slow_down", "resource_exhausted", "too_many_requests", "throttl"];
pub const TRANSIENT: &[&str] = &[
    "overloaded", "api_error", "server_error", "timeout", "unavailable", "internal", "no_capacity",
];
/// Some servers answer 500 for a mistake that no wait cures.
pub const LASTING: &[&str] = &["requires --", "not supported", "does not support"];

pub const OVERFLOW: &[&str] = &[
    "context_length", "context_size", "context_window", "context length", "context window",
    "context limit", "context size", "prompt is too long", "prompt too long", "input is too long",
    "input too long", "maximum prompt length", "maximum model length", "range of input length",
    "reduce the length", "maximum number of tokens allowed", "request_too_large",
    "exceeds max length", "exceeded model token limit",
];
/// In other words, it is a message about tokens with one of each of these.
pub const OVERFLOW_SUBJECT: &[&str] = &["prompt", "input", "context", "messages", "conversation"];
pub const OVERFLOW_VERB: &[&str] =
    &["exceed", "too long", "too large", "too many", "longer than", "must be <", "must have less"];

// Which part of a request a refusal is about.

pub const FORCED_CHOICE: &[&str] = &[
    "tool_choice", "tool choice", "toolchoice", "forced tool", "forced function", "forces tool",
    "function calling mode", "functioncallingconfig",
];
pub const FORMAT: &[&str] = &["format", "output_config", "schema", "structured output", "mime"];
pub const ATTACHMENTS: &[&str] = &[
    "image", "vision", "multimodal", "multi-modal", "inline_data", "inlinedata", "must be a string",
    "pdf", "document", "file", "content[].type", "content type",
];
/// The server no longer takes its own earlier blocks.
pub const OWN_BLOCKS: &[&str] = &[
    "signature", "thinking", "encrypted", "reasoning", "block", "messages.", "messages[", "input[",
    "contents[",
];

/// What each family of open models writes before a call. Letter case matters.
pub const CALL_MARKERS: &[&str] = &[
    "<tool_call>", "<tool_calls>", "<tool_use>", "<TOOLCALL>", ":tool_call>", "<function=",
    "<function_call>", "<function_calls>", "<invoke name=", "<start_function_call>",
    "<|tool_call|>", "<|tool_call>", "<|tool_call_begin|>", "<|tool_call_start|>",
    "<｜tool▁call▁begin｜>", "invoke name=\"", "<|python_tag|>", "<|python_start|>", "<|action_start|>",
    "<|START_ACTION|>", "[TOOL_CALLS]", "[TOOL_REQUEST]", "functools[", "to=functions.",
    "```tool_code", "```tool_call",
];

/// With these before it, a call in a block of code is a sample.
pub const SAMPLE: &[&str] =
    &["like", "example", "e.g.", "sample", "instance", "format", "would", "could", "you can"];

/// Whether a message holds any of these words.
pub fn mentions(message: &str, words: &[&str]) -> bool {
    let message = message.to_lowercase();
    words.iter().any(|word| message.contains(word))
}
