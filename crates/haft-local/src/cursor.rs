//! A sequence of tokens that the model reads only when a choice depends on it, and only from
//! where its cache differs. So the cache also carries over from one round to the next.

use tokio::sync::mpsc::UnboundedSender;

use crate::{Error, job::Piece, transformer::Transformer};

/// Tokens read at once. Cancellation is noticed between batches.
const BATCH: usize = 128;

pub enum Interrupt {
    OutOfTokens,
    OutOfContext,
    Cancelled,
    Failed(Error),
}

impl<E: Into<Error>> From<E> for Interrupt {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

pub struct Cursor<'a> {
    transformer: &'a mut Transformer,
    listener: &'a UnboundedSender<Piece>,
    tokens: Vec<u32>,
    prompt_length: usize,
    max_tokens: usize,
    /// The scores of the next token, once they are known.
    logits: Option<Vec<f32>>,
    /// How much of the prompt was in the cache.
    pub cached: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(
        transformer: &'a mut Transformer,
        tokens: Vec<u32>,
        max_tokens: usize,
        listener: &'a UnboundedSender<Piece>,
    ) -> Result<Self, Error> {
        let context = transformer.shape.context;
        if tokens.is_empty() || tokens.len() >= context {
            return Err(Error::ContextFull { tokens: tokens.len(), context });
        }
        let cached = shared_length(&transformer.tokens, &tokens);
        Ok(Self {
            transformer,
            listener,
            prompt_length: tokens.len(),
            tokens,
            max_tokens,
            logits: None,
            cached,
        })
    }

    pub fn written(&self) -> &[u32] {
        &self.tokens[self.prompt_length..]
    }

    pub fn push(&mut self, tokens: &[u32]) -> Result<(), Interrupt> {
        if self.written().len() + tokens.len() > self.max_tokens {
            return Err(Interrupt::OutOfTokens);
        }
        if self.tokens.len() + tokens.len() > self.transformer.shape.context {
            return Err(Interrupt::OutOfContext);
        }
        self.tokens.extend(tokens);
        self.logits = None;
        Ok(())
    }

    /// Takes back all that was written.
    pub fn rewind(&mut self) {
        self.tokens.truncate(self.prompt_length);
        self.logits = None;
    }

    /// The likeliest of the allowed tokens.
    pub fn best(&mut self, allowed: impl Fn(u32) -> bool) -> Result<u32, Interrupt> {
        let logits = match self.logits.take() {
            Some(logits) => logits,
            None => self.catch_up()?,
        };
        let mut best = None;
        for (&score, token) in self.logits.insert(logits).iter().zip(0..) {
            if best.is_none_or(|(top, _)| score > top) && allowed(token) {
                best = Some((score, token));
            }
        }
        Ok(best.ok_or_else(|| Error::failed("no token is allowed"))?.1)
    }

    /// Reads what the cache lacks, and returns the scores of the next token.
    fn catch_up(&mut self) -> Result<Vec<f32>, Interrupt> {
        let known =
            shared_length(&self.transformer.tokens, &self.tokens).min(self.tokens.len() - 1);
        self.transformer.tokens.truncate(known);
        let mut last = None;
        for batch in self.tokens[known..].chunks(BATCH) {
            if self.listener.is_closed() {
                return Err(Interrupt::Cancelled);
            }
            last = Some(self.transformer.read(batch)?);
        }
        Ok(self.transformer.logits(&last.ok_or(Interrupt::Cancelled)?)?)
    }
}

fn shared_length(a: &[u32], b: &[u32]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}
