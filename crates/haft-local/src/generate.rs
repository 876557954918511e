//! Makes one reply: text, or calls that a grammar holds to their schemas.

use std::sync::Arc;

use haft::{
    Definition, Reply, ToolCall, Usage,
    model::{Finish, Response},
};
use llguidance::Matcher;
use serde_json::Value;
use tokio::sync::mpsc::UnboundedSender;

use crate::{
    Error,
    cursor::{Cursor, Interrupt},
    dialogue::Dialogue,
    grammar::{Syntax, read_call, value_grammar},
    job::{Job, Piece},
    template::Template,
    transformer::Transformer,
    vocabulary::Vocabulary,
};

pub struct Engine {
    transformer: Transformer,
    vocabulary: Vocabulary,
    template: Template,
    syntax: &'static Syntax,
}

impl Engine {
    pub fn new(transformer: Transformer, vocabulary: Vocabulary, template: Template) -> Self {
        let width = transformer.shape.heads * transformer.shape.head_size;
        Self {
            syntax: Syntax::of_model(&template.source, width),
            transformer,
            vocabulary,
            template,
        }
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

type Interruptible<T = ()> = Result<T, Interrupt>;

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
    fn write(&mut self) -> Interruptible {
        if self.job.choice.is_forced() {
            return self.write_calls();
        }
        let opener = self.vocabulary.encode(&self.syntax.beginning())[0];
        if !self.tools.is_empty() && self.best_free_token(None)? == opener {
            self.write_calls()?;
            if !self.reply.calls.is_empty() {
                return Ok(());
            }
            self.cursor.rewind();
        }
        match &self.job.format {
            Some(schema) => self.write_value(schema),
            None => self.write_text(opener),
        }
    }

    fn best_free_token(&mut self, banned: Option<u32>) -> Interruptible<u32> {
        let Vocabulary { ends, .. } = self.vocabulary;
        self.cursor.best(|token| {
            Some(token) != banned
                && (!self.vocabulary.bytes(token).is_empty() || ends.contains(&token))
        })
    }

    fn write_text(&mut self, opener: u32) -> Interruptible {
        // Only a tag with a token of its own can be trusted to begin a call after some text.
        let can_call = !self.tools.is_empty() && self.vocabulary.bytes(opener).ends_with(b">");
        let knows_tools = !self.job.tools.definitions().is_empty();
        let mut unsaid = Vec::new();
        loop {
            let avoids_opener = !can_call && knows_tools && self.cursor.written().is_empty();
            let token = self.best_free_token(avoids_opener.then_some(opener))?;
            if self.vocabulary.ends.contains(&token) {
                return Ok(());
            }
            if can_call && token == opener {
                return self.write_calls();
            }
            self.cursor.push(&[token])?;
            unsaid.extend_from_slice(self.vocabulary.bytes(token));
            let ends_inside_character =
                str::from_utf8(&unsaid).is_err_and(|error| error.error_len().is_none());
            if !ends_inside_character {
                self.say(&std::mem::take(&mut unsaid));
            }
        }
    }

    fn write_value(&mut self, schema: &Value) -> Interruptible {
        let mut matcher = self.vocabulary.matcher(value_grammar(schema))?;
        let mut text = Vec::new();
        while self.advance(&mut matcher, &mut text)? {}
        self.say(&text);
        Ok(())
    }

    fn say(&mut self, text: &[u8]) {
        let text = String::from_utf8_lossy(text).into_owned();
        self.reply.text.push_str(&text);
        let _ = self.pieces.send(Piece::Text(text));
    }

    fn write_calls(&mut self) -> Interruptible {
        let compile = |exact| {
            self.vocabulary.matcher(self.syntax.grammar(
                &self.tools,
                self.job.parallel_calls,
                exact,
            ))
        };
        let mut matcher = compile(true).or_else(|_| compile(false))?;
        let mut text = Vec::new();
        self.in_call = true;
        while self.advance(&mut matcher, &mut text)? {
            let Some((call, end)) = read_call(&text) else { continue };
            text.drain(..end);
            if self.is_repeat(&call) {
                break;
            }
            let call = Arc::new(call);
            let _ = self.pieces.send(Piece::Call(call.clone()));
            self.reply.calls.push(call);
        }
        self.in_call = false;
        Ok(())
    }

    /// A model that was not trained on results makes its calls again, so a repeat ends them.
    fn is_repeat(&self, call: &ToolCall) -> bool {
        if self.syntax.is_native() {
            return false;
        }
        self.reply.calls.iter().any(|made| **made == *call)
            || !self.job.choice.is_forced() && self.job.recent_calls().any(|made| made == call)
    }

    /// Writes the next tokens that the grammar allows, and adds them to `text`. Returns false at
    /// the grammar's end. Forced tokens are never sampled: they are read in one batch with the next.
    fn advance(&mut self, matcher: &mut Matcher, text: &mut Vec<u8>) -> Interruptible<bool> {
        if matcher.is_stopped() {
            return Ok(false);
        }
        let mut tokens = matcher.compute_ff_tokens();
        if tokens.is_empty() {
            let mask = matcher.compute_mask_or_eos().map_err(Error::failed)?;
            let can_end = matcher.is_accepting().map_err(Error::failed)?;
            let ends = &self.vocabulary.ends;
            let token = self.cursor.best(|token| {
                (token as usize) < mask.len() && mask.is_allowed(token)
                    || can_end && ends.contains(&token)
            })?;
            if ends.contains(&token) {
                return Ok(false);
            }
            tokens.push(token);
        }
        matcher.consume_tokens(&tokens).map_err(Error::failed)?;
        self.cursor.push(&tokens)?;
        text.extend(tokens.iter().flat_map(|token| self.vocabulary.bytes(*token)));
        Ok(true)
    }
}
