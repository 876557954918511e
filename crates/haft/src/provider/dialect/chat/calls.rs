//! Chat Completions: puts calls together from their fragments.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::provider::{
    assembly::{Assembly, Replay},
    dialect::{Decoded, Text, parse},
    json::Json,
};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Fragment<'a> {
    index: Option<i64>,
    id: Text<'a>,
    #[serde(borrow)]
    function: Option<Function<'a>>,
    /// A free-text tool's call. Haft offers none, so the model will be told that.
    custom: Option<Function<'a>>,
    extra_content: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Function<'a> {
    name: Text<'a>,
    /// A string of JSON or, from some servers, the JSON itself.
    #[serde(borrow)]
    arguments: Option<&'a RawValue>,
}

impl Function<'_> {
    /// Some servers fill every field that they do not use with empty strings.
    pub fn is_blank(&self) -> bool {
        self.name.is_empty() && self.arguments.is_none_or(|arguments| arguments.get() == r#""""#)
    }
}

impl<'a> From<Function<'a>> for Fragment<'a> {
    fn from(function: Function<'a>) -> Self {
        Self { function: Some(function), ..Self::default() }
    }
}

#[derive(Default)]
pub struct Calls {
    calls: Vec<Call>,
    /// How many of them the assembly has.
    reported: usize,
}

#[derive(Default)]
struct Call {
    index: Option<i64>,
    id: String,
    name: String,
    arguments: String,
    extra_content: Option<Box<RawValue>>,
    nesting: Nesting,
    /// Once it is reported: its id, how long its arguments were, and what to send back.
    reported: Option<(String, usize, Replay)>,
}

impl Calls {
    pub fn is_empty(&self) -> bool {
        self.calls.is_empty()
    }

    /// Takes a fragment of a stream or, if `whole`, a call of a finished message.
    pub fn push(&mut self, fragment: Fragment, whole: bool, out: &mut Assembly) -> Decoded {
        let Fragment { index, id, function, custom, extra_content } = fragment;
        let Function { name, arguments } = function.or(custom).unwrap_or_default();
        let arguments: Cow<str> = match arguments.map(RawValue::get) {
            Some(string) if string.starts_with('"') => parse::<Text>(string)?.0,
            other => other.unwrap_or_default().into(),
        };
        let repeats = |call: &Call| {
            (&*call.id, &*call.name, &*call.arguments) == (&*id, &*name, &*arguments)
                && call.nesting.is_closed()
        };
        // Some servers end a stream by sending its calls again, whole.
        if !id.is_empty() && self.calls.iter().any(repeats) {
            return Ok(());
        }
        let continued = if whole { None } else { self.continued(index, &id, &name, &arguments) };
        let at = continued.unwrap_or_else(|| {
            self.calls.push(Call { index, ..Call::default() });
            self.calls.len() - 1
        });
        let call = &mut self.calls[at];
        for (kept, new) in [(&mut call.id, &id), (&mut call.name, &name)] {
            if kept.is_empty() {
                kept.push_str(new);
            }
        }
        if let Some(extra) = extra_content {
            call.extra_content = Some(extra.to_owned());
        }
        call.arguments.push_str(&arguments);
        if !whole {
            call.nesting.scan(&arguments);
            self.report_while(|call| call.nesting.is_closed() && !call.name.is_empty(), out);
        }
        Ok(())
    }

    /// The call that a fragment belongs to. Servers omit the index, reuse it, and repeat the id.
    fn continued(
        &self,
        index: Option<i64>,
        id: &str,
        name: &str,
        arguments: &str,
    ) -> Option<usize> {
        let at = match index {
            Some(_) => self.calls.iter().rposition(|call| call.index == index),
            None if id.is_empty() => self.calls.len().checked_sub(1),
            None => self.calls.iter().rposition(|call| call.id == id),
        }?;
        let call = &self.calls[at];
        let differs = |kept: &str, new: &str| !kept.is_empty() && !new.is_empty() && kept != new;
        let starts_again = call.nesting.is_closed() && !arguments.trim().is_empty();
        let is_new = !name.is_empty()
            && (differs(&call.id, id) || differs(&call.name, name) || starts_again);
        (!is_new).then_some(at)
    }

    fn report_while(&mut self, is_ready: impl Fn(&Call) -> bool, out: &mut Assembly) {
        while let Some(call) = self.calls.get_mut(self.reported).filter(|call| is_ready(call)) {
            let id = out.unique_id(&call.id);
            let replay = out.call(id.clone(), &call.name, &call.arguments);
            call.reported = Some((id, call.arguments.trim_end().len(), replay));
            self.reported += 1;
        }
    }

    /// Reports the remaining calls, and writes all of them as items of `tool_calls`.
    pub fn finish(&mut self, native: &mut Json, out: &mut Assembly) {
        self.report_while(|_| true, out);
        for (at, call) in self.calls.iter_mut().enumerate() {
            let Some((id, length, mut replay)) = call.reported.take() else { continue };
            if call.arguments.trim_end().len() != length {
                replay = out.amend_call(at, id.clone(), &call.name, &call.arguments);
            }
            let extra_content = call.extra_content.as_deref().map(RawValue::get);
            super::write_call(native, &id, &call.name, replay.or(&call.arguments), extra_content);
        }
    }
}

/// Finds where a JSON object closes without parsing it, since no event marks the end of a call.
#[derive(Default)]
struct Nesting {
    depth: usize,
    opened: bool,
    in_string: bool,
    escaped: bool,
}

impl Nesting {
    fn scan(&mut self, text: &str) {
        for byte in text.bytes() {
            match byte {
                _ if self.escaped => self.escaped = false,
                b'\\' => self.escaped = true,
                b'"' => self.in_string = !self.in_string,
                b'{' if !self.in_string => (self.depth, self.opened) = (self.depth + 1, true),
                b'}' if !self.in_string => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
        }
    }

    fn is_closed(&self) -> bool {
        self.opened && self.depth == 0
    }
}
