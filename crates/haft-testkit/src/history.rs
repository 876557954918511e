//! Reads a request's history, and applies the rules that vendors answer 400 for.

use std::collections::VecDeque;

use serde_json::Value;

use crate::{Wire, list, text};

/// A call in a history, with its result.
#[derive(Clone, Debug, PartialEq)]
pub struct Answered {
    pub id: String,
    pub name: String,
    pub arguments: Value,
    pub result: String,
    pub is_error: bool,
}

#[derive(Default)]
struct Pairing {
    open: VecDeque<Answered>,
    answering: bool,
    done: Vec<Answered>,
}

type Checked<T = ()> = Result<T, String>;

fn ensure(holds: bool, otherwise: &str) -> Checked {
    holds.then_some(()).ok_or_else(|| otherwise.to_owned())
}

impl Pairing {
    fn call(&mut self, id: &Value, name: &Value, arguments: &Value) -> Checked {
        let arguments = match arguments {
            Value::String(json) => serde_json::from_str(json).map_err(|error| error.to_string())?,
            object => object.clone(),
        };
        ensure(!self.answering, "a call among results")?;
        ensure(arguments.is_object(), "arguments that are not an object")?;
        ensure(
            id.is_null() || id != "" && self.open.iter().all(|call| *id != call.id),
            "an empty or repeated id",
        )?;
        self.open.push_back(Answered {
            id: text(id),
            name: text(name),
            arguments,
            result: String::new(),
            is_error: false,
        });
        Ok(())
    }

    fn result(&mut self, id: &Value, content: &Value, flagged: bool) -> Checked {
        let call = self.open.pop_front().ok_or("a result without a call")?;
        let result = content.as_str().map_or_else(|| content.to_string(), str::to_owned);
        ensure(call.id == text(id), "a result for another call")?;
        ensure(!result.trim().is_empty(), "an empty result")?;
        self.done.push(Answered {
            is_error: flagged || result.starts_with("Error: "),
            result,
            ..call
        });
        self.answering = !self.open.is_empty();
        Ok(())
    }

    fn closed(&self) -> Checked {
        ensure(self.open.is_empty(), "a call without a result")
    }

    /// A message of Anthropic's or Gemini's, which holds either all calls or all their results.
    fn turn(
        &mut self,
        is_user: bool,
        blocks: &[Value],
        read: impl Fn(&mut Self, &Value) -> Checked,
    ) -> Checked {
        ensure(!blocks.is_empty(), "an empty message")?;
        if !is_user {
            self.closed()?;
        }
        blocks.iter().try_for_each(|block| read(self, block))?;
        if is_user { self.closed() } else { Ok(()) }
    }

    fn anthropic(&mut self, message: &Value) -> Checked {
        if message["content"].is_string() {
            return ensure(!text(&message["content"]).trim().is_empty(), "blank text")
                .and(self.closed());
        }
        self.turn(
            message["role"] == "user",
            list(&message["content"]),
            |pairing, block| match text(&block["type"]).as_str() {
                "tool_use" => {
                    let plain = text(&block["id"])
                        .chars()
                        .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
                    ensure(plain, "an id with an odd character")?;
                    pairing.call(&block["id"], &block["name"], &block["input"])
                }
                "tool_result" => pairing.result(
                    &block["tool_use_id"],
                    &block["content"],
                    block["is_error"] == true,
                ),
                "text" => ensure(!text(&block["text"]).trim().is_empty(), "blank text"),
                _ => Ok(()),
            },
        )
    }

    fn gemini(&mut self, content: &Value) -> Checked {
        self.turn(content["role"] == "user", list(&content["parts"]), |pairing, part| {
            match (part.get("functionCall"), part.get("functionResponse")) {
                (Some(call), _) => pairing.call(
                    &call["id"],
                    &call["name"],
                    call.get("args").unwrap_or(&"{}".into()),
                ),
                (_, Some(answer)) => {
                    ensure(
                        pairing.open.front().is_some_and(|call| answer["name"] == call.name),
                        "a result for another tool",
                    )?;
                    let error = answer["response"].get("error");
                    pairing.result(
                        &answer["id"],
                        error.unwrap_or(&answer["response"]["output"]),
                        error.is_some(),
                    )
                }
                _ => Ok(()),
            }
        })
    }

    fn chat(&mut self, message: &Value) -> Checked {
        if message["role"] == "tool" {
            ensure(message["content"].is_string(), "a result that is not text")?;
            return self.result(&message["tool_call_id"], &message["content"], false);
        }
        self.closed()?;
        let mut calls = list(&message["tool_calls"]).iter();
        calls.try_for_each(|call| {
            self.call(&call["id"], &call["function"]["name"], &call["function"]["arguments"])
        })
    }

    fn responses(&mut self, item: &Value) -> Checked {
        match text(&item["type"]).as_str() {
            "function_call" => self.call(&item["call_id"], &item["name"], &item["arguments"]),
            "function_call_output" => self.result(&item["call_id"], &item["output"], false),
            _ if item["role"] == "user" => self.closed(),
            _ => Ok(()),
        }
    }
}

impl Wire {
    /// The items of a request's history.
    pub fn messages(self, body: &Value) -> &[Value] {
        list(&body[["messages", "messages", "input", "contents"][self as usize]])
    }

    /// Every call with its result, or why the vendor would refuse the history.
    pub fn history(self, body: &Value) -> Result<Vec<Answered>, String> {
        let read =
            [Pairing::anthropic, Pairing::chat, Pairing::responses, Pairing::gemini][self as usize];
        let mut pairing = Pairing::default();
        ensure(!self.messages(body).is_empty(), "no messages")?;
        self.messages(body).iter().try_for_each(|message| read(&mut pairing, message))?;
        pairing.closed().map(|()| pairing.done)
    }

    /// The name, schema and strict flag of each tool in a request.
    pub fn tools(self, body: &Value) -> Vec<(String, Value, bool)> {
        let tools = if self == Self::Gemini {
            &body["tools"][0]["functionDeclarations"]
        } else {
            &body["tools"]
        };
        let schema =
            ["input_schema", "parameters", "parameters", "parametersJsonSchema"][self as usize];
        let tools = list(tools).iter().map(|tool| tool.get("function").unwrap_or(tool));
        tools
            .map(|tool| (text(&tool["name"]), tool[schema].clone(), tool["strict"] == true))
            .collect()
    }
}
