//! Ways to damage a request. They work on the JSON, and share nothing with the checker.

use haft::{Value, json};
use haft_testkit::Wire::{self, *};

pub struct Damaged {
    pub body: Value,
    /// The rules of which each must find something.
    pub rules: &'static [&'static str],
}

type Damage = fn(&mut Patient) -> Option<&'static [&'static str]>;

pub const DAMAGES: [(&str, Damage); 12] = [
    ("drop a result", |p| p.remove(&p.result()?).map(|_| &["call-without-result"][..])),
    ("drop a call", |p| p.remove(&p.call()?).map(|_| &["result-without-call"][..])),
    ("change an id", Patient::change_id),
    ("split the results", Patient::split),
    ("put text first", Patient::text_first),
    ("change a role", Patient::change_role),
    ("repeat an id", Patient::repeat_id),
    ("add an empty block", Patient::add_empty),
    ("drop a signature", Patient::unsign),
    ("cut the arguments", |p| {
        p.set_arguments(r#"{"city": "Tok"#.into()).map(|()| &["cut-off-arguments"][..])
    }),
    ("break the schema", Patient::break_schema),
    ("repeat a round", Patient::repeat_round),
];

pub struct Patient {
    wire: Wire,
    body: Value,
    seed: usize,
}

pub fn damage(wire: Wire, body: &Value, seed: usize, damage: Damage) -> Option<Damaged> {
    let mut patient = Patient { wire, body: body.clone(), seed };
    damage(&mut patient).map(|rules| Damaged { body: patient.body, rules })
}

impl Patient {
    fn list(&self) -> &'static str {
        ["/messages", "/messages", "/input", "/contents"][self.wire as usize]
    }

    fn messages(&mut self) -> &mut Vec<Value> {
        let list = self.list();
        self.body.pointer_mut(list).unwrap().as_array_mut().unwrap()
    }

    /// The pointers of the messages and blocks that pass a test.
    fn all(&self, test: impl Fn(&Value) -> bool) -> Vec<String> {
        let mut found = Vec::new();
        for (at, message) in self
            .body
            .pointer(self.list())
            .and_then(Value::as_array)
            .into_iter()
            .flatten()
            .enumerate()
        {
            found.extend(test(message).then(|| format!("{}/{at}", self.list())));
            for key in ["content", "parts", "tool_calls"] {
                let blocks = message[key]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .enumerate()
                    .filter(|(_, block)| test(block));
                found
                    .extend(blocks.map(|(block, _)| format!("{}/{at}/{key}/{block}", self.list())));
            }
        }
        found
    }

    fn pick(&self, all: Vec<String>) -> Option<String> {
        all.get(self.seed.checked_rem(all.len())?).cloned()
    }

    fn calls(&self) -> Vec<String> {
        self.all(|it| {
            it["type"] == "tool_use"
                || it["type"] == "function_call"
                || it.get("functionCall").or(it.get("function")).is_some()
        })
    }

    fn results(&self) -> Vec<String> {
        self.all(|it| {
            it["type"] == "tool_result"
                || it["type"] == "function_call_output"
                || it["role"] == "tool"
                || it.get("functionResponse").is_some()
        })
    }

    fn call(&self) -> Option<String> {
        self.pick(self.calls()).filter(|_| self.is_whole())
    }

    fn result(&self) -> Option<String> {
        self.pick(self.results()).filter(|_| self.is_whole())
    }

    /// Whether the request holds its whole history.
    fn is_whole(&self) -> bool {
        self.body["previous_response_id"].is_null() && self.body["conversation"].is_null()
    }

    fn at(&mut self, pointer: &str) -> &mut Value {
        self.body.pointer_mut(pointer).unwrap()
    }

    fn remove(&mut self, pointer: &str) -> Option<Value> {
        let (parent, at) = pointer.rsplit_once('/')?;
        Some(self.at(parent).as_array_mut()?.remove(at.parse().ok()?))
    }

    fn user(&self, block: Value) -> Value {
        json!({"role": "user", if self.wire == Gemini { "parts" } else { "content" }: [block]})
    }

    fn text(&self, text: &str) -> Value {
        [
            json!({"type": "text", "text": text}),
            json!({"type": "text", "text": text}),
            json!({"type": "input_text", "text": text}),
            json!({"text": text}),
        ][self.wire as usize]
            .clone()
    }

    fn result_id(&self) -> &'static str {
        ["/tool_use_id", "/tool_call_id", "/call_id", "/functionResponse/name"][self.wire as usize]
    }

    fn change_id(&mut self) -> Option<&'static [&'static str]> {
        *self.at(&(self.result()? + self.result_id())) = "other".into();
        Some(&["call-without-result", "result-without-call"])
    }

    fn split(&mut self) -> Option<&'static [&'static str]> {
        let results = self.results();
        let is_beside = |pair: &&[String]| {
            message_of(&pair[1]) - message_of(&pair[0]) == usize::from(self.wire == Chat)
        };
        let second = self
            .pick(results.windows(2).filter(is_beside).map(|pair| pair[1].clone()).collect())
            .filter(|_| self.wire != Responses)?;
        let (at, moved) = (message_of(&second), self.remove(&second)?);
        let (at, messages) = match self.wire {
            Chat => (
                at,
                vec![
                    json!({"role": "assistant", "content": null, "refusal": "No."}),
                    self.user(json!({"type": "file"})),
                    moved,
                ],
            ),
            _ => (at + 1, vec![self.user(moved)]),
        };
        self.messages().splice(at..at, messages);
        Some(&["split-results"])
    }

    fn text_first(&mut self) -> Option<&'static [&'static str]> {
        // Responses takes text there, and only a function's result gets a warning for it.
        let (result, text) = (self.call().and(self.result())?, self.text("Here you are."));
        let (parent, at) = result.rsplit_once('/')?;
        let inserted = if parent == self.list() { self.user(text) } else { text };
        self.at(parent).as_array_mut()?.insert(at.parse().ok()?, inserted);
        Some(&["result-after-text"])
    }

    fn change_role(&mut self) -> Option<&'static [&'static str]> {
        let at = message_of(&self.result().filter(|_| self.wire != Responses)?);
        self.messages()[at]["role"] = ["assistant", "user", "", "model"][self.wire as usize].into();
        Some(&["wrong-role"])
    }

    fn repeat_id(&mut self) -> Option<&'static [&'static str]> {
        let (calls, key) = (self.calls(), if self.wire == Responses { "/call_id" } else { "/id" });
        let id = |call: Option<&String>| {
            self.body
                .pointer(&format!("{}{key}", call?))
                .filter(|id| *id != "")
                .map(Value::to_string)
        };
        let (first, last) = (id(calls.first())?, id(calls.get(1..)?.last())?);
        self.body = serde_json::from_str(&self.body.to_string().replace(&last, &first)).ok()?;
        Some(&["duplicate-id"])
    }

    fn add_empty(&mut self) -> Option<&'static [&'static str]> {
        self.result()?;
        let empty = if self.wire == Gemini {
            json!({"role": "user", "parts": []})
        } else {
            self.user(self.text(" "))
        };
        self.messages().insert(1, empty);
        Some(&["empty-block"])
    }

    fn unsign(&mut self) -> Option<&'static [&'static str]> {
        let key = ["signature", "-", "encrypted_content", "thoughtSignature"][self.wire as usize];
        let signed = self.all(|it| {
            it[key].is_string()
                && it["content"].is_null()
                && (self.wire != Gemini || it.get("functionCall").is_some())
        });
        let signed = signed
            .first()
            .filter(|_| self.wire != Responses || self.body["store"] == false)?
            .clone();
        self.at(&signed).as_object_mut()?.remove(key);
        Some(&["missing-signature"])
    }

    fn set_arguments(&mut self, arguments: Value) -> Option<()> {
        let (call, (parent, key)) = (
            self.call()?,
            [
                ("", "input"),
                ("/function", "arguments"),
                ("", "arguments"),
                ("/functionCall", "args"),
            ][self.wire as usize],
        );
        self.at(&(call + parent))[key] = arguments;
        Some(())
    }

    fn break_schema(&mut self) -> Option<&'static [&'static str]> {
        let call = self.body.pointer(&self.call()?)?;
        let name =
            call.get("function").or(call.get("functionCall")).unwrap_or(call)["name"].as_str()?;
        let (_, schema, _) = self.wire.tools(&self.body).into_iter().find(|tool| tool.0 == name)?;
        schema["required"].get(0)?;
        self.set_arguments(if [Chat, Responses].contains(&self.wire) {
            "{}".into()
        } else {
            json!({})
        })?;
        Some(&["invalid-arguments"])
    }

    fn repeat_round(&mut self) -> Option<&'static [&'static str]> {
        self.call()?;
        let (first, last) = (message_of(self.calls().first()?), message_of(self.results().last()?));
        let again = self.messages()[first..=last].to_vec();
        self.messages().splice(last + 1..last + 1, again);
        Some(&["repeated-call"])
    }
}

fn message_of(pointer: &str) -> usize {
    pointer.split('/').nth(2).unwrap().parse().unwrap()
}
