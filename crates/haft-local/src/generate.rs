//! Makes one reply: text, or calls that a grammar holds to their schemas.

use std::sync::Arc;

use haft::{
    Definition, Message, Reply, ToolCall, ToolChoice, Usage,
    model::{Finish, Offer, Request, Response},
};
use llguidance::Matcher;
use serde_json::Value;
use tokio::sync::mpsc::UnboundedSender;

use crate::{
    Error,
    cursor::{Cursor, Interrupt},
    dialogue::Dialogue,
    grammar::{Syntax, value_grammar},
    template::Template,
    transformer::Transformer,
    vocabulary::Vocabulary,
};

/// With more tools than this, scoring each name would take longer than the call.
const MAX_SCORED: usize = 8;

pub struct Engine {
    transformer: Transformer,
    vocabulary: Vocabulary,
    template: Template,
    syntax: &'static Syntax,
}

/// A request, in a form that another thread can own.
pub struct Job {
    pub system: Option<Arc<str>>,
    pub messages: Vec<Message>,
    pub tools: Arc<Offer>,
    pub format: Option<Value>,
    choice: ToolChoice,
    parallel_calls: bool,
    max_tokens: usize,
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

    fn callable(&self) -> Vec<&Definition> {
        self.tools
            .definitions()
            .iter()
            .map(|tool| &**tool)
            .filter(|tool| self.choice.permits(&tool.name))
            .collect()
    }

    /// The calls since the user last spoke.
    fn recent_calls(&self) -> impl Iterator<Item = &ToolCall> {
        let turn =
            self.messages.iter().rev().take_while(|message| !matches!(message, Message::User(_)));
        turn.flat_map(Message::calls_and_results).map(|(call, _)| call)
    }
}

impl Engine {
    pub fn new(transformer: Transformer, vocabulary: Vocabulary, template: Template) -> Self {
        Self { syntax: Syntax::of_template(&template.source), transformer, vocabulary, template }
    }

    pub fn generate(
        &mut self,
        job: &Job,
        pieces: &UnboundedSender<Piece>,
    ) -> Result<Response, Error> {
        let Self { transformer, vocabulary, template, syntax } = self;
        let dialogue = Dialogue { syntax, vocabulary };
        let prompt = vocabulary
            .encode(&template.render(&dialogue.messages(job), dialogue.tools(job).as_deref())?);
        let input_tokens = prompt.len() as u64;
        let cursor = Cursor::new(transformer, prompt, job.max_tokens, pieces)?;
        let cached_tokens = cursor.cached as u64;

        let mut writer = Writer {
            cursor,
            vocabulary,
            syntax,
            job,
            pieces,
            tools: job.callable(),
            reply: Reply::default(),
            in_call: false,
        };
        let finish = match writer.write() {
            Ok(()) => Finish::Complete,
            Err(Interrupt::OutOfTokens | Interrupt::Cancelled) => {
                Finish::CutOff { in_call: writer.in_call }
            }
            Err(Interrupt::OutOfContext) => Finish::ContextFull,
            Err(Interrupt::Failed(error)) => return Err(error),
        };
        let usage = Usage {
            input_tokens,
            cached_tokens,
            output_tokens: writer.cursor.written().len() as u64,
            ..Usage::default()
        };
        Ok(Response { reply: writer.reply, finish, usage })
    }
}

type Step<T = ()> = Result<T, Interrupt>;

struct Writer<'a> {
    cursor: Cursor<'a>,
    vocabulary: &'a Vocabulary,
    syntax: &'a Syntax,
    job: &'a Job,
    pieces: &'a UnboundedSender<Piece>,
    tools: Vec<&'a Definition>,
    reply: Reply,
    in_call: bool,
}

impl Writer<'_> {
    fn write(&mut self) -> Step {
        if self.job.choice.is_forced() {
            return self.write_calls();
        }
        let opener = self.vocabulary.encode(self.syntax.open)[0];
        if !self.tools.is_empty() && self.best_free_token(None)? == opener {
            self.write_calls()?;
            if !self.reply.calls.is_empty() {
                return Ok(());
            }
        }
        match &self.job.format {
            Some(schema) => {
                let text =
                    self.write_constrained(self.vocabulary.matcher(value_grammar(schema))?)?;
                self.say(text);
                Ok(())
            }
            None => self.write_text(opener),
        }
    }

    fn best_free_token(&mut self, banned: Option<u32>) -> Step<u32> {
        let Vocabulary { ends, .. } = self.vocabulary;
        self.cursor.best(|token| {
            Some(token) != banned
                && (!self.vocabulary.bytes(token).is_empty() || ends.contains(&token))
        })
    }

    fn write_text(&mut self, opener: u32) -> Step {
        let mut unsaid = Vec::new();
        loop {
            // Without a tag, JSON in an answer is only ever text.
            let can_call = self.syntax.is_tagged && !self.tools.is_empty();
            let avoids_opener = !can_call
                && !self.job.tools.definitions().is_empty()
                && self.cursor.written().is_empty();
            let token = self.best_free_token(avoids_opener.then_some(opener))?;
            if self.vocabulary.ends.contains(&token) {
                return Ok(());
            }
            if can_call && token == opener && self.vocabulary.bytes(opener).ends_with(b">") {
                return self.write_calls();
            }
            self.cursor.push(&[token])?;
            // A token may end inside a character.
            unsaid.extend_from_slice(self.vocabulary.bytes(token));
            if str::from_utf8(&unsaid).map_or_else(|error| error.error_len().is_some(), |_| true) {
                self.say(String::from_utf8_lossy(&std::mem::take(&mut unsaid)).into_owned());
            }
        }
    }

    fn say(&mut self, text: String) {
        self.reply.text.push_str(&text);
        let _ = self.pieces.send(Piece::Text(text));
    }

    /// A small model repeats itself, so a call that it has already made ends the calls. Across
    /// rounds that holds only where it knows no tools, since a better model may be polling.
    fn write_calls(&mut self) -> Step {
        loop {
            let start = self.cursor.written().len();
            let call = self.write_call()?;
            let earlier = self
                .job
                .recent_calls()
                .filter(|_| !self.syntax.is_native && !self.job.choice.is_forced());
            if earlier.chain(self.reply.calls.iter().map(|call| &**call)).any(|made| *made == call)
            {
                self.cursor.rewind(start);
                return Ok(());
            }
            self.reply.calls.push(call.into());
            let _ = self.reply.calls.last().map(|call| self.pieces.send(Piece::Call(call.clone())));

            let Some(between) = self.syntax.between.filter(|_| self.job.parallel_calls) else {
                return Ok(());
            };
            let between = self.vocabulary.encode(between);
            if self
                .cursor
                .best(|token| token == between[0] || self.vocabulary.ends.contains(&token))?
                != between[0]
            {
                return Ok(());
            }
            self.cursor.push(&between)?;
        }
    }

    fn write_call(&mut self) -> Step<ToolCall> {
        self.in_call = true;
        let tools = if (2..=MAX_SCORED).contains(&self.tools.len()) {
            vec![self.likeliest_tool()?]
        } else {
            self.tools.clone()
        };
        let compile = |exact| self.vocabulary.matcher(self.syntax.grammar(&tools, exact));
        let text = self.write_constrained(compile(true).or_else(|_| compile(false))?)?;
        self.in_call = false;
        Ok(self
            .syntax
            .read(&text, &tools)
            .ok_or_else(|| Error::failed("the grammar allowed something that is not a call"))?)
    }

    /// Compares whole names. Token by token, the first syllable would decide.
    fn likeliest_tool<'t>(&mut self) -> Step<&'t Definition>
    where
        Self: 't,
    {
        let heads: Vec<_> = self
            .tools
            .iter()
            .map(|tool| self.vocabulary.encode(&self.syntax.head(&tool.name)))
            .collect();
        let shared = (0..heads[0].len())
            .take_while(|&at| heads.iter().all(|head| head.get(at) == heads[0].get(at)))
            .count();
        let (start, mut best) = (self.cursor.written().len(), (f32::NEG_INFINITY, 0));
        self.cursor.push(&heads[0][..shared])?;
        for (index, head) in heads.iter().enumerate() {
            let score = self.cursor.log_probability(&head[shared..])?;
            best = if score > best.0 { (score, index) } else { best };
        }
        self.cursor.rewind(start);
        Ok(self.tools[best.1])
    }

    /// Tokens that the grammar forces are never sampled: they are read in one batch with the next.
    fn write_constrained(&mut self, mut matcher: Matcher) -> Step<String> {
        let start = self.cursor.written().len();
        while !matcher.is_stopped() {
            let mut tokens = matcher.compute_ff_tokens();
            if tokens.is_empty() {
                let mask = matcher.compute_mask_or_eos().map_err(Error::failed)?;
                let token = self
                    .cursor
                    .best(|token| (token as usize) < mask.len() && mask.is_allowed(token))?;
                if self.vocabulary.ends.contains(&token) {
                    break;
                }
                tokens.push(token);
            }
            matcher.consume_tokens(&tokens).map_err(Error::failed)?;
            self.cursor.push(&tokens)?;
        }
        let bytes =
            self.cursor.written()[start..].iter().flat_map(|token| self.vocabulary.bytes(*token));
        Ok(String::from_utf8_lossy(&bytes.copied().collect::<Vec<_>>()).into_owned())
    }
}
