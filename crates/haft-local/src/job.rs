//! What the model's thread is given, and what it hands back as it goes.

use std::sync::Arc;

use haft::{
    Definition, Message, ToolCall, ToolChoice,
    model::{Offer, Request},
};
use serde_json::Value;

/// A request, in a form that another thread can own.
pub struct Job {
    pub system: Option<Arc<str>>,
    pub messages: Vec<Message>,
    pub tools: Arc<Offer>,
    pub format: Option<Value>,
    pub choice: ToolChoice,
    pub parallel_calls: bool,
    pub max_tokens: usize,
}

pub enum Piece {
    Text(String),
    Call(Arc<ToolCall>),
}

impl Job {
    pub fn new(request: &Request, default_max_tokens: u32) -> Self {
        Self {
            system: request.system.clone(),
            messages: request.messages.to_vec(),
            tools: request.tools.clone(),
            format: request.options.format.as_deref().cloned(),
            choice: request.options.tool_choice.clone(),
            parallel_calls: request.options.parallel_calls,
            max_tokens: request.options.max_tokens.unwrap_or(default_max_tokens) as usize,
        }
    }

    pub fn callable(&self) -> Vec<&Definition> {
        self.tools
            .definitions()
            .iter()
            .map(|tool| &**tool)
            .filter(|tool| self.choice.permits(&tool.name))
            .collect()
    }

    /// The calls since the user last spoke.
    pub fn recent_calls(&self) -> impl Iterator<Item = &ToolCall> {
        let turn =
            self.messages.iter().rev().take_while(|message| !matches!(message, Message::User(_)));
        turn.flat_map(Message::calls_and_results).map(|(call, _)| call)
    }
}
